"""Polynomials as their coefficients, with the highest power first."""

import functools
from typing import Any

import numpy

from .calculus import convolve
from .core import Array
from .creation import asarray, together, zeros
from .host import through_host
from .joining import concatenate, trim_zeros
from .ranges import ranged
from .shapes import atleast_1d

poly, polyfit, roots = (functools.partial(through_host, one) for one in (numpy.poly, numpy.polyfit, numpy.roots))


def polyval(p: Any, x: Any) -> Array:
    coefficients, at = together(p, x)
    result = zeros(at.shape, at.dtype, device=at.device)
    for coefficient in coefficients:
        result = result * at + coefficient
    return result


def _aligned(a1: Any, a2: Any) -> list[Array]:
    both = atleast_1d(a1, a2)
    longest = max(map(len, both))
    return [concatenate([zeros(longest - len(one), one.dtype, device=one.device), one]) for one in both]


def polyadd(a1: Any, a2: Any) -> Array:
    first, second = _aligned(a1, a2)
    return first + second


def polysub(a1: Any, a2: Any) -> Array:
    first, second = _aligned(a1, a2)
    return first - second


def polymul(a1: Any, a2: Any) -> Array:
    """As in NumPy, leading zeros are dropped first, for which it waits."""
    first, second = (trim_zeros(one, "f") if one.any() else one[:1] for one in atleast_1d(a1, a2))
    return convolve(first, second)


def polyder(p: Any, m: int = 1) -> Array:
    result = asarray(p)
    for _ in range(m):
        result = result[:-1] * ranged(max(len(result) - 1, 0), result.device, start=len(result) - 1, step=-1)
    return result
