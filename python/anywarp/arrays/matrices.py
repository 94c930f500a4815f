"""Matrices with a pattern."""

# ruff: noqa: N803  NumPy names these arguments so

import operator
from typing import Any

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules
from .core import Array, empty
from .creation import asarray, zeros
from .devices import DeviceLike, as_device
from .dtypes import DTypeLike
from .elementwise import multiply
from .picking import where
from .ranges import ranged
from .shapes import diagonal


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
) -> Array:
    """Ones on the diagonal that lies `k` above the main one."""
    result = zeros((N, N if M is None else M), dtype, order, device=device)
    diagonal(result, operator.index(k)).fill(1)
    return result


def identity(n: int, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    return eye(n, dtype=dtype, device=device)


def diag(v: Any, k: int = 0) -> Array:
    """The diagonal of a matrix, or the matrix with that diagonal."""
    given = asarray(v)
    if given.ndim not in (1, 2):
        raise InvalidArgumentError(f"diag takes 1 or 2 axes, not {given.ndim}.")
    if given.ndim == 2:
        return diagonal(given, k)
    result = zeros((given.size + abs(k),) * 2, given.dtype, device=given.device)
    copying.assign(diagonal(result, k), given)
    return result


def diagflat(v: Any, k: int = 0) -> Array:
    return diag(copying.flat(asarray(v)), k)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = None, *, device: DeviceLike | None = None
) -> Array:
    """Ones on and below the diagonal that lies `k` above the main one."""
    place = as_device(device)
    rows, cols = (ranged(max(operator.index(size), 0), place) for size in (N, N if M is None else M))
    return asarray(cols - rows[:, None] <= k, dtypes.as_dtype(dtype))


def _lower_part(m: Any, k: int) -> tuple[Array, Array]:
    given = asarray(m)
    if not given.ndim:
        raise rules.refusal(TypeError, "An array with no axes has no triangle.")
    return given, tri(*(given.shape * 2)[-2:], k, bool, device=given.device)  # type: ignore[call-arg,misc]


def tril(m: Any, /, k: int = 0) -> Array:
    given, mask = _lower_part(m, k)
    return where(mask, given, False)


def triu(m: Any, /, k: int = 0) -> Array:
    given, mask = _lower_part(m, k - 1)
    return where(mask, False, given)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    given = asarray(x)
    if given.ndim != 1:
        raise InvalidArgumentError(f"vander takes 1 axis, not {given.ndim}.")
    factors = empty((len(given), len(given) if N is None else N), dtypes.result_type(given, int), device=given.device)
    factors[:, :1], factors[:, 1:] = 1, given[:, None]
    powers = multiply.accumulate(factors, 1)
    return powers if increasing else powers[:, ::-1].copy()
