"""Norms of vectors and matrices, and condition numbers."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.linalg import LinAlgError

from .. import arrays as xp
from ..arrays import dtypes
from ..arrays.core import Array, as_value
from ..arrays.views import checked_axes
from ..errors import InvalidArgumentError
from .checks import checking, matrices, narrowed, types_of
from .direct import inv
from .spectral import svdvals

Order = float | str | None


def _largest(sizes: Array, axes: tuple[int, ...]) -> Array:
    """Of no elements it is 0."""
    return sizes.max(axes, keepdims=True) if sizes.size else sizes.sum(axes, keepdims=True)


def _of_vectors(x: Array, order: Order, axes: tuple[int, ...]) -> Array:
    if isinstance(order, str):
        raise InvalidArgumentError(f"Invalid norm order {order!r} for vectors. Give a number.")
    if order in (None, 2):
        squares = xp.square(x.real) + xp.square(x.imag) if x.dtype.kind == "c" else xp.square(x)
        return xp.sqrt(squares.sum(axes, keepdims=True))
    sizes = abs(x)
    if order == math.inf:
        return _largest(sizes, axes)
    if order == -math.inf:
        return sizes.min(axes, keepdims=True)
    if order in (0, 1):
        return (sizes if order else sizes != 0).sum(axes, sizes.dtype, keepdims=True)
    return (sizes ** float(order)).sum(axes, keepdims=True) ** (1 / float(order))


def _of_matrices(x: Array, order: Order, rows: int, columns: int) -> Array:
    if order in (None, "fro", "f"):
        return _of_vectors(x, 2, (rows, columns))
    if order in (2, -2, "nuc"):
        values = svdvals(xp.moveaxis(x, (rows, columns), (-2, -1)))
        found = _of_vectors(values, 1 if order == "nuc" else float(order) * math.inf, (values.ndim - 1,))
        return found.reshape([1 if axis in (rows, columns) else size for axis, size in enumerate(x.shape)])
    if order not in (1, -1, math.inf, -math.inf):
        raise InvalidArgumentError(f'Invalid norm order {order!r} for matrices. Use "fro", "nuc", or ±1, ±2 or ±inf.')
    summed, compared = (rows, columns) if order in (1, -1) else (columns, rows)
    return _of_vectors(_of_vectors(x, 1, (summed,)), float(order) * math.inf, (compared,))


def _norm(x: Array, order: Order, axes: tuple[int, ...], keepdims: bool, of_matrices: bool) -> Array:
    dtype, result = types_of(x)
    wide = x.astype(dtype, order="K", copy=False)
    found = _of_matrices(wide, order, *axes) if of_matrices else _of_vectors(wide, order, axes)
    return as_value(narrowed(found if keepdims else found.squeeze(axes), result))


def norm(x: Any, ord: Order = None, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """Of vectors along one axis, or of matrices in two. With neither `ord` nor `axis`, of all elements."""
    x = xp.asarray(x)
    axes = checked_axes(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord, axis) != (None, None):
        raise InvalidArgumentError(f"Improper number of dimensions to norm: {len(axes)}. Give one or two axes.")
    return _norm(x, ord, axes, keepdims, of_matrices=len(axes) == 2)


def vector_norm(x: Any, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False, ord: float = 2) -> Array:
    x = xp.asarray(x)
    return _norm(x, ord, checked_axes(axis, x.ndim), keepdims, of_matrices=False)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Order = "fro") -> Array:
    return norm(matrices(x), ord, (-2, -1), keepdims)


def cond(x: Any, p: Order = None) -> Array:
    """In the norm `p`. It is infinite for a singular matrix."""
    x = matrices(x, square=p not in (None, 2, -2))
    if 0 in x.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        values = svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        with checking(False):
            ratio = matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    is_singular = xp.isnan(ratio) & ~xp.isnan(x.astype(dtypes.inexact(x.dtype), copy=False)).any((-2, -1))
    return xp.where(is_singular, math.inf, ratio)
