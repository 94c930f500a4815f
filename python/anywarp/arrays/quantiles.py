"""Quantiles and medians, by sorting."""

import math
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules, views
from .applying import delivered
from .core import Array, Axes
from .creation import asarray
from .elementwise import isnan, maximum, minimum
from .joining import concatenate
from .ordering import sort
from .picking import take, take_along_axis, where
from .reductions import Out, with_kept_axes

# The alpha and beta of Hyndman and Fan, "Sample quantiles in statistical packages" (1996).
_PLOTTING = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def _sorted_lines(a: Array, axes: views.Shape) -> Array:
    """With those axes as one, which is last."""
    kept = [axis for axis in range(a.ndim) if axis not in axes]
    shape = (*(a.shape[axis] for axis in kept), math.prod(a.shape[axis] for axis in axes))
    return sort(copying.with_shape(views.permuted(a, [*kept, *axes]), shape))


def _positions(q: Any, count: int, method: str) -> Any:
    """Where each quantile lies among `count` sorted elements. A fraction is between two."""
    linear, rank = (count - 1) * q, count * q - 1
    if method in _PLOTTING:
        alpha, beta = _PLOTTING[method]
        return count * q + (alpha + q * (1 - alpha - beta)) - 1
    return {
        "linear": linear,
        "lower": numpy.floor(linear),
        "higher": numpy.ceil(linear),
        "nearest": numpy.around(linear),
        "midpoint": (numpy.floor(linear) + numpy.ceil(linear)) / 2,
        "inverted_cdf": numpy.ceil(rank),
        "averaged_inverted_cdf": numpy.ceil(rank) + (rank % 1 == 0) / 2,
        "closest_observation": numpy.around(count * q) - 1,
    }[method]


def _between(low: Array, high: Array, share: Array) -> Array:
    """From the nearer end, so that both ends are exact."""
    return where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))


def _quantiles(name: str, a: Any, q: Any, axis: Axes, out: Out, method: str, keepdims: bool) -> Array:
    """`name` is that of NumPy's function, which checks the arguments and tells the type."""
    given, asked = asarray(a), q.get() if isinstance(q, Array) else q
    stand_in = numpy.zeros(2, dtypes.computed(given.dtype) if given.dtype is dtypes.bfloat16 else given.dtype)
    dtype = rules.calling(getattr(numpy, name.removeprefix("nan")), stand_in, asked, method=method).dtype
    shares = numpy.asarray(numpy.true_divide(asked, 100 if name.endswith("percentile") else 1))
    axes = views.checked_axes(axis, given.ndim)
    lines = views.moved(_sorted_lines(given, axes), -1, 0)
    count, column = len(lines), (shares.size, *[1] * (lines.ndim - 1))
    if not count:
        result = copying.filled((shares.size, *lines.shape[1:]), math.nan, dtypes.inexact(dtype), given.device)
    elif name.startswith("nan") and given.dtype.kind == "f":
        if method != "linear":
            raise InvalidArgumentError(f"{name} has only the method 'linear', not {method!r}.")
        last = maximum(count - 1 - isnan(lines).sum(0), 0)
        position = last * asarray(shares.reshape(column), device=given.device)
        below = position.astype(dtypes.int64)
        low, high = (take_along_axis(lines, one, 0) for one in (below, minimum(below + 1, last)))
        result = _between(low, high, position - below)
    else:
        position = numpy.clip(_positions(shares.ravel(), count, method), 0, count - 1)
        below = position.astype(numpy.int64)
        result = take(lines, below, 0)
        if (position != below).any():
            share = asarray((position - below).reshape(column), dtypes.computed(dtype), device=given.device)
            high = take(lines, numpy.minimum(below + 1, count - 1), 0)
            real = dtypes.inexact(given.dtype)
            result = _between(asarray(result, real), asarray(high, real), share)
        if given.dtype.kind == "f":
            result = where(isnan(lines[-1]), math.nan, result)
    kept = [1 if at in axes else size for at, size in enumerate(given.shape) if keepdims or at not in axes]
    return delivered(asarray(result, dtype if count else None).reshape((*shares.shape, *kept)), out)


def _quantile_function(name: str) -> Any:
    def function(
        a: Any,
        q: Any,
        axis: Axes = None,
        out: Out = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Array:
        return _quantiles(name, a, q, axis, out, method, keepdims)

    function.__name__ = function.__qualname__ = name
    return function


quantile, percentile = _quantile_function("quantile"), _quantile_function("percentile")
nanquantile, nanpercentile = _quantile_function("nanquantile"), _quantile_function("nanpercentile")


def median(a: Any, axis: Axes = None, out: Out = None, overwrite_input: bool = False, keepdims: bool = False) -> Array:
    given = asarray(a)
    axes = views.checked_axes(axis, given.ndim)
    lines = _sorted_lines(given, axes)
    count = lines.shape[-1]
    result = lines[..., max(count - 1, 0) // 2 : count // 2 + 1].mean(-1)
    if count and given.dtype.kind in "fc":
        result = where(isnan(lines[..., -1]), lines[..., -1], result)
    return delivered(with_kept_axes(result, given.shape, axes, keepdims), out)


def nanmedian(
    a: Any, axis: Axes = None, out: Out = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    given = asarray(a)
    if given.dtype.kind not in "fc" or not given.size:
        return median(given, axis, out, keepdims=keepdims)
    axes = views.checked_axes(axis, given.ndim)
    lines = _sorted_lines(given, axes)
    count = lines.shape[-1] - isnan(lines).sum(-1, keepdims=True)
    result = take_along_axis(lines, concatenate([maximum(count - 1, 0) // 2, count // 2], -1), -1).mean(-1)
    return delivered(with_kept_axes(result, given.shape, axes, keepdims), out)
