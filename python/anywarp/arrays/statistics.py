"""Order statistics, weighted means, correlations, and the reductions that leave NaNs out."""

import math
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, reductions, rules, views
from .applying import delivered
from .core import Array, Axes
from .creation import array, asarray, together
from .dtypes import DTypeLike
from .elementwise import fmax, fmin, isnan, maximum, minimum, sqrt
from .joining import concatenate
from .ordering import sort
from .picking import take, take_along_axis, where
from .reductions import Out, with_kept_axes

# ---- Order statistics ----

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


# ---- Weights and correlations ----


def average(a: Any, axis: Axes = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    """With weights it waits, to refuse those whose sum is zero."""
    given = asarray(a)
    if weights is None:
        result = given.mean(axis, keepdims=keepdims)
        total = copying.filled(result.shape, given.size / max(result.size, 1), result.dtype, given.device)
        return (result, total) if returned else result
    factors = asarray(weights, device=given.device)
    if factors.shape != given.shape:
        if axis is None:
            raise rules.refusal(TypeError, "Weights of another shape than the array's need `axis`.")
        axes = views.checked_axes(axis, given.ndim)
        if factors.shape != tuple(given.shape[at] for at in axes):
            raise InvalidArgumentError(f"Weights of the shape {factors.shape} do not fit those axes of {given.shape}.")
        factors = factors.transpose(numpy.argsort(axes).tolist())
        factors = factors.reshape([size if at in axes else 1 for at, size in enumerate(given.shape)])
    factors = asarray(factors, dtypes.result_type(dtypes.inexact(given.dtype), factors))
    total = factors.sum(axis, keepdims=keepdims)
    if not total.all():
        raise ZeroDivisionError("The weights add up to zero.")
    result = (given * factors).sum(axis, keepdims=keepdims) / total
    return (result, views.spread(total, result.shape).copy()) if returned else result


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: DTypeLike = None,
) -> Array:
    given = together(m, *[y] * (y is not None))
    if any(one.ndim > 2 for one in given) or (ddof is not None and ddof != int(ddof)):
        raise InvalidArgumentError("cov takes arrays of at most 2 axes, and a whole number as `ddof`.")
    chosen = dtypes.result_type(*given, dtypes.float64) if dtype is None else dtype
    parts = [array(one, chosen, None, ndmin=2) for one in given]
    rows = concatenate(
        [
            part if rowvar or (len(part) == 1 and (one.ndim < 2 or one is not given[0])) else part.T
            for one, part in zip(given, parts, strict=True)
        ]
    )
    if not len(rows):
        return copying.filled((0, 0), 0, dtypes.float64, rows.device)
    lost, weights = int(not bias) if ddof is None else ddof, None
    for one in (fweights, aweights):
        if one is not None:
            factors = asarray(one, dtypes.float64, device=rows.device)
            if factors.shape != rows.shape[1:] or (factors < 0).any():
                raise InvalidArgumentError(f"The weights must be {rows.shape[1]} numbers, and none negative.")
            if one is fweights and (factors % 1).any():
                raise rules.refusal(TypeError, "`fweights` must be whole numbers.")
            weights = factors if weights is None else weights * factors
    rows -= average(rows, 1, weights, keepdims=True)
    if weights is None:
        return asarray(
            (rows @ rows.T.conj() * (1 / (rows.shape[1] - lost) if rows.shape[1] > lost else math.inf)).squeeze()
        )
    each = 1 if aweights is None else asarray(aweights, device=rows.device)
    freedom = maximum(weights.sum() - lost * (weights * each).sum() / weights.sum(), 0)
    return asarray((rows @ (rows * weights).T.conj() / freedom).squeeze())


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike = None) -> Array:
    result = cov(x, y, rowvar, dtype=dtype)
    if not result.ndim:
        return result / result
    spread = sqrt(result.diagonal().real)
    result = result / spread[:, None] / spread
    for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
        part.clip(-1, 1, out=part)
    return result


# ---- Without NaNs ----


def _without_nans(a: Any, value: float) -> Array:
    given = asarray(a)
    return where(isnan(given), value, given) if given.dtype.kind in "fc" else given


def _numbers(a: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options of a reduction, with a `where` that leaves NaNs out."""
    given = asarray(a)
    return options | {"where": ~isnan(given) & options.get("where", True)} if given.dtype.kind in "fc" else options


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


def nanvar(a: Any, *arguments: Any, **options: Any) -> Array:
    return reductions.var(a, *arguments, **_numbers(a, options))


def nanstd(a: Any, *arguments: Any, **options: Any) -> Array:
    return reductions.std(a, *arguments, **_numbers(a, options))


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
