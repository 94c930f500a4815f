"""Histograms."""

import math
import operator
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules
from .core import Array
from .creation import asarray, together, zeros
from .elementwise import add
from .host import array_from_host, through_host
from .joining import stack
from .ordering import searchsorted
from .picking import where
from .ranges import ranged

_SPREAD_COUNTERS = 1 << 15  # a card keeps several copies of fewer bins, so that fewer threads add to one at once


def _counts(bins: Array, weights: Array | None, length: int) -> Array:
    """`bins` are below `length`."""
    if bins.on_host and (weights is None or weights.dtype == dtypes.float64):
        return array_from_host(numpy.bincount, copying.converted(bins, dtypes.int64), weights, length)
    copies = 1 if bins.on_host else max(min(_SPREAD_COUNTERS, bins.size // 64) // max(length, 1), 1)
    counted = dtypes.uint32 if bins.size < 2**32 else dtypes.uint64
    totals = zeros(copies * length, counted if weights is None else weights.dtype, device=bins.device)
    places = bins if copies == 1 else ranged(bins.size, bins.device) % copies * length + asarray(bins, dtypes.int64)
    add.at(totals, places, 1 if weights is None else weights)
    return totals.reshape(copies, length).sum(0, dtypes.int64 if weights is None else weights.dtype)


def bincount(x: Any, /, weights: Any = None, minlength: int | None = 0) -> Array:
    values = asarray(x)
    if values.dtype.kind not in "biu" and (values.size or hasattr(x, "dtype")):
        raise rules.refusal(TypeError, f"bincount counts integers, not {values.dtype}.")
    values = values if values.dtype.kind in "iu" else asarray(values, dtypes.int64)
    if values.ndim != 1 or operator.index(minlength or 0) < 0:
        raise InvalidArgumentError("bincount takes an array of one axis, and a `minlength` that is not negative.")
    if weights is not None:
        weights = asarray(weights, device=values.device)
        dtypes.require_cast(weights.dtype, dtypes.float64, "safe", "`weights`")
        if weights.shape != values.shape:
            raise InvalidArgumentError(f"The weights have the shape {weights.shape}, but the values {values.shape}.")
        weights = asarray(weights, dtypes.float64)
    least, most = stack([values.min(), values.max()]).tolist() if values.size else (0, -1)
    if least < 0:
        raise InvalidArgumentError(f"bincount counts no negative values, such as {least}.")
    return _counts(values, weights, max(most + 1, minlength or 0))


def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    values, edges = together(x, bins)
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise rules.refusal(TypeError, "digitize takes no complex numbers.")
    if edges.ndim != 1:
        raise InvalidArgumentError(f"The bins have {edges.ndim} axes, but need 1.")
    known = edges.get()
    rules.calling(numpy.digitize, 0, known)  # which refuses bins that both rise and fall
    others, side = known[1:][known[1:] != known[:1]], "left" if right else "right"
    if not others.size or known[0] < others[0]:
        return searchsorted(edges, values, side)
    return edges.size - searchsorted(edges[::-1], values, side)


def _extremes(values: Array, bins: Any, range: Any) -> Array:
    """All that NumPy needs of the values to find the edges, unless `bins` is a rule such as "auto"."""
    if values.dtype.kind == "c":
        raise rules.refusal(TypeError, "A histogram takes no complex numbers.")
    values = asarray(values, dtypes.uint8) if values.dtype.kind == "b" else values
    if isinstance(bins, str):
        return values
    needs_ends = range is None and values.size and not numpy.ndim(bins)
    return stack([values.min(), values.max()]) if needs_ends else copying.flat(values)[:0]


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: None = None) -> Array:
    return array_from_host(numpy.histogram_bin_edges, _extremes(asarray(a), bins, range), bins, range)


def _bin_numbers(values: Array, edges: Array) -> Array:
    """0 below the first edge, and len(edges) above the last, which itself belongs to the last bin."""
    return where(values == edges[-1], edges.size - 1, searchsorted(edges, values, "right"))


def _flat_weights(weights: Any, values: Array) -> Array | None:
    if weights is None:
        return None
    given = asarray(weights, device=values.device)
    if given.shape != values.shape:
        raise InvalidArgumentError(f"The weights have the shape {given.shape}, but the values {values.shape}.")
    return copying.flat(given)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = False, weights: Any = None
) -> tuple[Array, Array]:
    values, edges = asarray(a), histogram_bin_edges(a, bins, range)
    factors = _flat_weights(weights, values)
    wide = None
    if factors is not None:
        wide = asarray(factors, {"f": dtypes.float64, "c": dtypes.complex128}.get(factors.dtype.kind, dtypes.int64))
    counts = _counts(_bin_numbers(copying.flat(values), edges), wide, edges.size + 1)[1:-1]
    counts = asarray(counts, None if factors is None else factors.dtype, copy=True)
    if density:
        counts = counts / asarray(edges[1:] - edges[:-1], dtypes.float64) / counts.sum()
    return counts, edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = False, weights: Any = None
) -> tuple[Array, list[Array]]:
    """`sample` is [points, dimensions], or a list with an array for each dimension."""
    if hasattr(sample, "shape"):
        points = asarray(sample)
        columns = [points] if points.ndim == 1 else [*points.T]
    else:
        columns = together(*sample)
    each = [bins] * len(columns) if not hasattr(bins, "__len__") else bins
    ranges = [None] * len(columns) if range is None else range
    if not len(each) == len(ranges) == len(columns) or len({one.shape for one in columns}) > 1:
        raise InvalidArgumentError(f"Each of {len(columns)} dimensions needs as many values, and its bins and range.")
    edges = [
        through_host(numpy.histogramdd, [_extremes(column, own, ends)], [own], [ends])[1][0]
        for column, own, ends in zip(columns, each, ranges, strict=True)
    ]
    shape, numbers = [one.size + 1 for one in edges], 0
    for column, own in zip(columns, edges, strict=True):
        numbers = numbers * (own.size + 1) + _bin_numbers(column, own)
    factors = _flat_weights(weights, columns[0])
    counts = _counts(asarray(numbers), None if factors is None else asarray(factors, dtypes.float64), math.prod(shape))
    counts = counts.reshape(shape)[(slice(1, -1),) * len(shape)].astype(dtypes.float64, order="C")
    if density:
        counts = counts / counts.sum()
        for axis, own in enumerate(edges):
            counts = counts / (own[1:] - own[:-1]).reshape(-1, *[1] * (len(edges) - axis - 1))
    return counts, edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, Array, Array]:
    is_shared = hasattr(bins, "__len__") and len(bins) != 2
    counts, edges = histogramdd([x, y], [bins, bins] if is_shared else bins, range, density, weights)
    return counts, edges[0], edges[1]
