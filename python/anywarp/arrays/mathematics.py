"""Elementwise functions that are no ufuncs, such as `clip` and `round`."""

import math
import operator
from typing import Any

import numpy

from . import copying, dtypes, rules
from . import elementwise as e
from .applying import delivered
from .builtin import EVERY, builtin, loops
from .core import Array, as_value, new_array
from .creation import asarray, operands
from .picking import copyto, where
from .quieting import quietly
from .reductions import Out
from .ufuncs import ufunc

_clip = ufunc.of(builtin("clip", loops(EVERY, "TTT->T"), "kClip", "smaller_of(larger_of(in0, in1), in2)"))


def clip(
    a: Any, /, min: Any = None, max: Any = None, out: Out = None, *, a_min: Any = None, a_max: Any = None
) -> Array:
    x, low, high = operands(asarray(a), a_min if min is None else min, a_max if max is None else max)
    if x.dtype.kind in "iu":  # a Python integer beyond the type is no limit
        limits = numpy.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None:
        return e.minimum(x, x if high is None else high, out=out)
    return e.maximum(x, low, out=out) if high is None else _clip(x, low, high, out=out)


def round(a: Any, /, decimals: int = 0, out: Out = None) -> Array:
    """To the nearest multiple of 10**-decimals. Ties go to the even one."""
    x, places = asarray(a), operator.index(decimals)
    if x.dtype.kind in "iu" and places >= 0:
        return delivered(x.copy(), out)
    if not places:
        return e.rint(x, out=out)
    if x.dtype.kind == "c":
        result = new_array(x.shape, x.dtype, x.device)
        result.real[...], result.imag[...] = round(x.real, places), round(x.imag, places)
        return delivered(result, out)
    if x.dtype.kind == "b":
        raise rules.refusal(TypeError, "Bools have no decimals to round.")
    scale = float(quietly(numpy.power, 10.0, abs(places)))
    result = e.rint(x * scale) / scale if places > 0 else e.rint(x / scale) * scale
    return delivered(copying.converted(result, x.dtype), out)


around = round


def fix(x: Any, out: Out = None) -> Array:
    return e.trunc(asarray(x), out=out)


def angle(z: Any, deg: bool = False) -> Array:
    x = asarray(z)
    result = e.arctan2(x.imag, x.real) if x.dtype.kind == "c" else e.arctan2(0, x)
    return result * (180 / math.pi) if deg else result


def sinc(x: Any) -> Array:
    turned = math.pi * asarray(x)
    return where(turned == 0, 1, e.sin(turned) / turned)


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    result = asarray(x, order="K", copy=True if copy else None)
    if result.dtype.kind not in "fc":
        return result
    largest = dtypes.finfo(result).max
    values = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
        for value, mask in zip(values, (e.isnan(part), part == math.inf, part == -math.inf), strict=True):
            copyto(part, value, where=mask)
    return as_value(result)


def real_if_close(a: Any, tol: float = 100) -> Array:
    x = asarray(a)
    if x.dtype.kind != "c":
        return x
    return x.real if (abs(x.imag) < (dtypes.finfo(x).eps * tol if tol > 1 else tol)).all() else x
