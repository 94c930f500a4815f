"""The arithmetic of sparse matrices, on their plain arrays. A line is a row of CSR, or a column of CSC."""

from typing import Any, NamedTuple

import numpy

from .. import arrays as xp
from ..arrays import dtypes
from ..arrays.core import Array
from ..arrays.host import needs_host, through_host
from ..arrays.launching import THREADS, Kernel, c_type

_MOST_BLOCKS = 1 << 22  # HIP counts a grid in threads, with 32 bits
_HOST_TERMS = 1 << 22  # products that the host holds at once


class Triplets(NamedTuple):
    data: Array
    row: Array
    col: Array


class Lines(NamedTuple):
    data: Array
    indices: Array
    indptr: Array


def index_type(*sizes: int) -> Any:
    return dtypes.int32 if max(sizes) < 2**31 else dtypes.int64


def line_of_each(indptr: Array, count: int) -> Array:
    """For each of the `count` elements."""
    places = xp.arange(count, dtype=indptr.dtype, device=indptr.device)
    return xp.searchsorted(indptr[1:], places, side="right").astype(indptr.dtype)


def ordered(given: Triplets, columns: int, summed: bool) -> Triplets:
    """By rows and then columns. With `summed`, elements in one place become one, and the call waits."""
    keys = given.row.astype(dtypes.int64) * columns + given.col
    order = xp.argsort(keys, kind="stable")
    data = given.data[order]
    if summed and keys.size > 1:
        keys = keys[order]
        firsts = xp.flatnonzero(xp.concatenate([xp.ones(1, bool, device=keys.device), keys[1:] != keys[:-1]]))
        if firsts.size < keys.size:
            data, order = xp.add.reduceat(data, firsts, dtype=data.dtype), order[firsts]
    return Triplets(data, given.row[order], given.col[order])


def compressed(given: Triplets, shape: tuple[int, int], summed: bool = True) -> Lines:
    data, row, col = ordered(given, shape[1], summed)
    kind = index_type(*shape, data.size)
    indptr = xp.searchsorted(row.astype(kind, copy=False), xp.arange(shape[0] + 1, dtype=kind, device=data.device))
    return Lines(data, col.astype(kind, copy=False), indptr.astype(kind))


def elements_of(a: Lines, lines: Array) -> tuple[Array, Array]:
    """For each element of the chosen lines in turn: the place in `lines` of its line, and its own place in `a`."""
    starts = a.indptr[lines].astype(dtypes.int64)
    bounds = xp.concatenate([xp.zeros(1, dtypes.int64, device=starts.device), xp.cumsum(a.indptr[lines + 1] - starts)])
    owners = line_of_each(bounds, int(bounds[-1]))
    return owners, xp.arange(owners.size, device=owners.device) + (starts - bounds[:-1])[owners]


def sparse_product(a: Triplets, b: Lines) -> Triplets:
    """Every product of two elements, not yet summed."""
    owners, places = elements_of(b, a.col)
    return Triplets(a.data[owners] * b.data[places], a.row[owners], b.indices[places])


def _product_on_host(data: Any, indices: Any, indptr: Any, x: Any) -> Any:
    y = numpy.zeros((len(indptr) - 1, x.shape[1]), x.dtype)
    filled = numpy.flatnonzero(numpy.diff(indptr))
    step = max(_HOST_TERMS // len(data), 1)
    for first in range(0, x.shape[1], step):
        terms = x[:, first : first + step].take(indices, axis=0)
        terms *= data[:, None]
        y[filled, first : first + step] = numpy.add.reduceat(terms, indptr[filled], dtype=x.dtype)
    return y


def dense_product(a: Lines, x: Array) -> Array:
    """Of compressed rows and a dense matrix."""
    result = dtypes.result_type(a.data, x)
    dtype, rows, width = dtypes.computed(result), a.indptr.size - 1, x.shape[1]
    if 0 in (a.data.size, width):
        return xp.zeros((rows, width), result, device=x.device)
    data, x = (one.astype(dtype, order="C", copy=False) for one in (a.data, x))
    if needs_host(x.device, dtype):
        y: Array = through_host(_product_on_host, data, a.indices, a.indptr, x)
        return y.astype(result, copy=False)
    indices, indptr = (one.astype(dtypes.result_type(*a[1:]), order="C", copy=False) for one in a[1:])
    # Threads share a row only if there are too few columns of x to read side by side. Each takes about four terms.
    team = max(min(1 << (data.size // (4 * rows)).bit_length(), 32 >> (width - 1).bit_length()), 1)
    y = xp.empty((rows, width), dtype, device=x.device)
    kernel = Kernel("arrays/sparse/array_csr_product", T=c_type(dtype), Place=c_type(indices.dtype))
    kernel(x.device, min(-(-y.size * team // THREADS), _MOST_BLOCKS), y, data, indices, indptr, x, rows, width, team)
    return y.astype(result, copy=False)
