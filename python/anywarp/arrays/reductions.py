"""Sums, extremes, means and running totals."""

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, folding, views
from .applying import delivered
from .builtin import FLOATS, INTEGERS
from .core import Array, Axes, as_number, new_array
from .creation import asarray
from .dtypes import AnyDType, DTypeLike, as_dtype
from .elementwise import add, divide, isnan, logical_and, logical_or, maximum, minimum, multiply, sqrt, subtract
from .host import from_host, host_view, needs_host
from .mapping import is_large
from .memory import MOST_AXES, NUMPYS
from .quieting import quiet
from .ufuncs import as_mask, ufunc

Out = Array | None
_new, _asarray, _ndarray = object.__new__, numpy.asarray, numpy.ndarray
_NUMPYS = {b"sum": numpy.add.reduce, b"max": numpy.maximum.reduce, b"min": numpy.minimum.reduce}


def _of_all(a: Any, name: bytes, letters: str = INTEGERS + FLOATS) -> Array | None:
    """The commonest reductions, by the shortest way, for the types of `letters`, which the result keeps. Else None."""
    if type(a) is not Array or (view := a._view).dtype.char not in letters or not view.size:
        return None
    if type(view) is _ndarray:
        result = _new(Array)  # `over`, written out
        result._view, result._memory, result._base = _asarray(quiet().run(_NUMPYS[name], view, None)), NUMPYS, None
    elif view.ndim <= MOST_AXES:
        result = folding.reduced_natively(name, a, tuple(range(view.ndim)), view.dtype)
    else:
        return None
    result._is_value = True
    return result


def sum(
    a: Any, /, axis: Axes = None, dtype: DTypeLike = None, out: Out = None, keepdims: bool = False, **options: Any
) -> Array:
    """Like the other reductions, it also takes `initial` and `where`."""
    if axis is dtype is out is None and not (keepdims or options) and (total := _of_all(a, b"sum", "fdl")) is not None:
        return total
    return add.reduce(a, axis, dtype, out, keepdims, **options)


def prod(
    a: Any, /, axis: Axes = None, dtype: DTypeLike = None, out: Out = None, keepdims: bool = False, **options: Any
) -> Array:
    return multiply.reduce(a, axis, dtype, out, keepdims, **options)


def max(a: Any, /, axis: Axes = None, out: Out = None, keepdims: bool = False, **options: Any) -> Array:
    if axis is None and out is None and not (keepdims or options) and (extreme := _of_all(a, b"max")) is not None:
        return extreme
    return maximum.reduce(a, axis, None, out, keepdims, **options)


def min(a: Any, /, axis: Axes = None, out: Out = None, keepdims: bool = False, **options: Any) -> Array:
    if axis is None and out is None and not (keepdims or options) and (extreme := _of_all(a, b"min")) is not None:
        return extreme
    return minimum.reduce(a, axis, None, out, keepdims, **options)


amax, amin = max, min


def any(a: Any, /, axis: Axes = None, out: Out = None, keepdims: bool = False, *, where: Any = True) -> Array:
    return logical_or.reduce(a, axis, None, out, keepdims, where=where)


def all(a: Any, /, axis: Axes = None, out: Out = None, keepdims: bool = False, *, where: Any = True) -> Array:
    return logical_and.reduce(a, axis, None, out, keepdims, where=where)


def ptp(a: Any, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Array:
    return delivered(subtract(max(a, axis, None, keepdims), min(a, axis, None, keepdims)), out)


def count_nonzero(a: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return sum(asarray(a, bool), axis, keepdims=keepdims)


def with_kept_axes(result: Array, shape: views.Shape, axes: views.Shape, keepdims: bool) -> Array:
    """The result of reducing those axes of an array of `shape`."""
    if not keepdims:
        return result
    return copying.with_shape(result, tuple(1 if axis in axes else size for axis, size in enumerate(shape)))


def _place_of_extreme(name: str, a: Any, axis: int | None, out: Out, keepdims: bool, dtype: DTypeLike) -> Array:
    array = asarray(a)
    axis = None if not array.ndim and axis in (0, -1) else axis
    shape, axes = array.shape, views.checked_axes(None if axis is None else (axis,), array.ndim)
    if not math.prod(shape[at] for at in axes):
        raise InvalidArgumentError(f"There is no {name} of no elements.")
    if needs_host(array.device, array.dtype):
        result = from_host(numpy.asarray(getattr(host_view(array), name)(axis), order="C"), array.device)
    else:
        if array.dtype.kind == "c":
            extreme = (max if name == "argmax" else min)(array, axes, keepdims=True)
            name, array = "argmax", (array == extreme) | isnan(array)
        kept = tuple(size for at, size in enumerate(shape) if at not in axes)
        folded = axes
        if array.ndim > MOST_AXES:
            array = array if axis is None else views.moved(array, axes[0], -1)
            array, folded = copying.with_shape(array, (math.prod(kept), math.prod(shape[at] for at in axes))), (1,)
        result = copying.with_shape(folding.reduced_natively(name.encode(), array, folded, dtypes.int64), kept)
    return delivered(with_kept_axes(asarray(result, dtype), shape, axes, keepdims), out)


def argmax(
    a: Any, /, axis: int | None = None, out: Out = None, *, keepdims: bool = False, dtype: DTypeLike = None
) -> Array:
    """The place of the first largest element. A NaN beats any number."""
    return _place_of_extreme("argmax", a, axis, out, keepdims, dtype)


def argmin(
    a: Any, /, axis: int | None = None, out: Out = None, *, keepdims: bool = False, dtype: DTypeLike = None
) -> Array:
    return _place_of_extreme("argmin", a, axis, out, keepdims, dtype)


def _count(array: Array, axis: Axes, keepdims: bool, where: Any) -> Any:
    """How many elements each result has: a number, or with a mask an array."""
    if where is True:
        return math.prod(array.shape[at] for at in views.checked_axes(axis, array.ndim))
    return sum(views.spread(as_mask(where, array), array.shape), axis, keepdims=keepdims)


def _quotient(total: Array, count: Any, dtype: AnyDType) -> Array:
    is_exact = total.dtype.kind in "fc" and isinstance(count, Array)
    return copying.converted(divide(total, asarray(count, total.dtype) if is_exact else count), dtype)


def mean(
    a: Any, /, axis: Axes = None, dtype: DTypeLike = None, out: Out = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    array = asarray(a)
    chosen = dtypes.inexact(array.dtype) if dtype is None else as_dtype(dtype)
    if not array.on_host and dtype is None and where is True and chosen.kind == "f" and array.ndim <= MOST_AXES:
        axes = views.checked_axes(axis, array.ndim)
        result = folding.reduced_natively(b"mean", array, axes, chosen)
        return delivered(with_kept_axes(result, array.shape, axes, keepdims), out)
    total = sum(array, axis, dtypes.computed(chosen), None, keepdims, where=where)
    return delivered(_quotient(total, _count(array, axis, keepdims, where), chosen), out)


def _squared_size(array: Array) -> Array:
    """It may overwrite the array."""
    if array.dtype.kind == "c":
        return array.real * array.real + array.imag * array.imag
    return multiply(array, array, out=array)


def _spread_function(name: str, finish: Callable[[Array], Array]) -> Callable[..., Array]:
    average = mean

    def function(
        a: Any,
        /,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: Out = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float = 0,
    ) -> Array:
        """`correction` is the array API's name for `ddof`."""
        if ddof and correction:
            raise InvalidArgumentError("ddof and correction are two names of one setting. Give only one.")
        array = asarray(a)
        chosen = dtypes.real_of(dtypes.inexact(array.dtype)) if dtype is None else as_dtype(dtype)
        work = dtypes.computed(dtypes.result_type(dtypes.inexact(array.dtype), dtypes.inexact(chosen)))
        middle = average(array, axis, work, None, True, where=where) if mean is None else mean
        has_kernel = not needs_host(array.device, work, array.dtype) and is_large(array.size, array.device)
        if has_kernel and mean is None and where is True:
            axes = views.checked_axes(axis, array.ndim)
            total = with_kept_axes(folding.squared_distances(array, axes, middle), array.shape, axes, keepdims)
        else:
            total = sum(_squared_size(subtract(array, middle, dtype=work)), axis, None, None, keepdims, where=where)
        count = _count(array, axis, keepdims, where) - as_number(ddof or correction)
        variance = _quotient(total, builtins.max(count, 0) if where is True else maximum(count, 0), total.dtype)
        return delivered(copying.converted(finish(variance), chosen), out)

    function.__name__ = function.__qualname__ = name
    return function


var, std = _spread_function("var", asarray), _spread_function("std", sqrt)


def _running(function: ufunc, a: Any, axis: int | None, dtype: DTypeLike, out: Out) -> Array:
    array = asarray(a)
    array = copying.flat(array) if axis is None or not array.ndim else array
    return function.accumulate(array, axis or 0, dtype, out)


def cumsum(a: Any, axis: int | None = None, dtype: DTypeLike = None, out: Out = None) -> Array:
    return _running(add, a, axis, dtype, out)


def cumprod(a: Any, axis: int | None = None, dtype: DTypeLike = None, out: Out = None) -> Array:
    return _running(multiply, a, axis, dtype, out)


def _cumulative(function: ufunc, x: Any, axis: int | None, dtype: DTypeLike, out: Out, include_initial: bool) -> Array:
    if axis is None and asarray(x).ndim > 1:
        raise InvalidArgumentError("An array of several axes needs `axis` here.")
    totals = _running(function, x, axis, dtype, None)
    if not include_initial:
        return delivered(totals, out)
    at = views.checked_axis(axis or 0, totals.ndim)
    shape = tuple(size + (place == at) for place, size in enumerate(totals.shape))
    result = new_array(shape, totals.dtype, totals.device)
    copying.fill(views.along(result, at, 0), function.identity)
    copying.assign(views.along(result, at, slice(1, None)), totals)
    return delivered(result, out)


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: DTypeLike = None, out: Out = None, include_initial: bool = False
) -> Array:
    return _cumulative(add, x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: DTypeLike = None, out: Out = None, include_initial: bool = False
) -> Array:
    return _cumulative(multiply, x, axis, dtype, out, include_initial)
