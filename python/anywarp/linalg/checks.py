"""What linear algebra asks of its arguments, and what happens if a matrix has no factor."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from typing import Any

import numpy
from numpy.linalg import LinAlgError

from .. import arrays as xp
from ..arrays import dtypes, rules
from ..arrays.core import Array
from ..arrays.dtypes import AnyDType
from ..arrays.host import through_host

_raises: contextvars.ContextVar[bool | None] = contextvars.ContextVar("raises", default=None)


def raises() -> bool:
    """Whether a singular or indefinite matrix is an error, as in NumPy. As CuPy, its result is only not finite."""
    chosen = _raises.get()
    return not rules.as_cupy if chosen is None else chosen


@contextlib.contextmanager
def checking(enabled: bool) -> Iterator[None]:
    """To check, `solve`, `inv` and `cholesky` wait for the card. Without, a faulty matrix gives infinities or NaN."""
    token = _raises.set(enabled)
    try:
        yield
    finally:
        _raises.reset(token)


def matrices(a: Any, square: bool = False) -> Array:
    x = xp.asarray(a)
    if x.ndim < 2:
        raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be at least two-dimensional.")
    if square and x.shape[-1] != x.shape[-2]:
        raise LinAlgError(f"Last 2 dimensions of the array must be square, but its shape is {x.shape}.")
    return x


def types_of(*operands: Array) -> tuple[AnyDType, AnyDType]:
    """The type to compute in, and that of the result."""
    result = dtypes.result_type(*(dtypes.inexact(one.dtype) for one in operands))
    return dtypes.computed(result), result


def narrowed(x: Array, result: AnyDType) -> Array:
    """Only a result of 16 bits differs from what was computed."""
    return x.astype(result) if result.itemsize == 2 and x.dtype.kind == "f" else x


def by_numpy(function: Any, shape: tuple[int, ...], *operands: Array) -> Array:
    """NumPy's function, except that without `raises` a faulty matrix gives NaN and spoils no other."""
    result: Array = through_host(function if raises() else functools.partial(_leniently, function, shape), *operands)
    return result


def _leniently(function: Any, shape: tuple[int, ...], *operands: Any) -> Any:
    with contextlib.suppress(LinAlgError):
        return function(*operands)
    result = numpy.full(shape, numpy.nan, operands[0].dtype)
    for index in numpy.ndindex(shape[:-2]):
        with contextlib.suppress(LinAlgError):
            result[index] = function(*(numpy.broadcast_to(one, shape[:-2] + one.shape[-2:])[index] for one in operands))
    return result
