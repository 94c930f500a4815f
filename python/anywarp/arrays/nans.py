"""The reductions and running totals that leave NaNs out."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from ..errors import InvalidArgumentError
from . import reductions, views
from .core import Array, Axes
from .creation import asarray
from .elementwise import fmax, fmin, isnan
from .picking import copyto, where
from .reductions import Out
from .ufuncs import as_mask


def _without_nans(a: Any, value: float) -> Array:
    given = asarray(a)
    return where(isnan(given), value, given) if given.dtype.kind in "fc" else given


def _numbers(a: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options of a reduction, with a `where` that leaves NaNs out."""
    given = asarray(a)
    if given.dtype.kind not in "fc":
        return options
    return options | {
        "where": ~isnan(given) & as_mask(options["where"], given) if "where" in options else ~isnan(given)
    }


def nansum(a: Any, *arguments: Any, **options: Any) -> Array:
    """Each of these takes the arguments of the function that it is named after."""
    return reductions.sum(_without_nans(a, 0), *arguments, **options)


def nanprod(a: Any, *arguments: Any, **options: Any) -> Array:
    return reductions.prod(_without_nans(a, 1), *arguments, **options)


def nancumsum(a: Any, *arguments: Any, **options: Any) -> Array:
    return reductions.cumsum(_without_nans(a, 0), *arguments, **options)


def nancumprod(a: Any, *arguments: Any, **options: Any) -> Array:
    return reductions.cumprod(_without_nans(a, 1), *arguments, **options)


def nanmean(a: Any, *arguments: Any, **options: Any) -> Array:
    return reductions.mean(a, *arguments, **_numbers(a, options))


def _spread(function: Callable[..., Array], a: Any, *arguments: Any, **options: Any) -> Array:
    """Unlike `var` and `std`, these give NaN and not infinity for a line with no degree of freedom."""
    given, options = asarray(a), _numbers(a, options)
    result = function(given, *arguments, **options)
    named = inspect.signature(function).bind(given, *arguments, **options).arguments
    lost = named.get("ddof") or named.get("correction")
    if lost and given.dtype.kind in "fc":
        counts = views.spread(options["where"], given.shape).sum(named.get("axis")).reshape(result.shape)
        copyto(result, math.nan, where=counts <= lost)
    return result


def nanvar(a: Any, *arguments: Any, **options: Any) -> Array:
    return _spread(reductions.var, a, *arguments, **options)


def nanstd(a: Any, *arguments: Any, **options: Any) -> Array:
    return _spread(reductions.std, a, *arguments, **options)


def nanmax(a: Any, axis: Axes = None, out: Out = None, keepdims: bool = False, **options: Any) -> Array:
    return fmax.reduce(a, axis, None, out, keepdims, **options)


def nanmin(a: Any, axis: Axes = None, out: Out = None, keepdims: bool = False, **options: Any) -> Array:
    return fmin.reduce(a, axis, None, out, keepdims, **options)


def _with_numbers(a: Any, axis: int | None, value: float) -> Array:
    given = asarray(a)
    if given.size and given.dtype.kind in "fc" and isnan(given).all(axis).any():
        raise InvalidArgumentError("A line holds only NaNs, so it has no largest or least element.")
    return _without_nans(given, value)


def nanargmax(a: Any, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> Array:
    return reductions.argmax(_with_numbers(a, axis, -math.inf), axis, out, keepdims=keepdims)


def nanargmin(a: Any, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> Array:
    return reductions.argmin(_with_numbers(a, axis, math.inf), axis, out, keepdims=keepdims)
