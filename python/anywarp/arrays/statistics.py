"""Weighted means, covariances and correlations."""

import math
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules, views
from .core import Array, Axes
from .creation import array, asarray, together
from .dtypes import DTypeLike
from .elementwise import maximum, sqrt
from .joining import concatenate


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
