"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, views
from ._native import made_by, native
from .applying import delivered
from .core import Array, adopt, as_integers, as_value, new_array, require_one_device
from .creation import asarray, together
from .dtypes import AnyDType, DTypeLike
from .elementwise import conjugate, multiply, negative
from .host import array_from_host
from .joining import stack
from .memory import MOST_AXES
from .shapes import diagonal, moveaxis

_LONG_SUM = 8192


def conjugated(array: Array) -> Array:
    return conjugate(array) if array.dtype.kind == "c" else array


def _complex_product(a: Array, b: Array, shape: views.Shape, dtype: AnyDType) -> Array:
    """One real product: a's rows are pairs, and each element of b becomes the matrix [[re, im], [-im, re]]."""
    real = dtypes.real_of(dtype)
    b = b if b.ndim > 1 else b[:, None]
    *batch, depth, cols = b.shape
    blocks = new_array((*batch, depth, 2, cols), dtype, b.device)
    blocks[..., 0, :] = b
    copying.assign(blocks[..., 1, :].imag, b.real)
    negative(asarray(b.imag, real), out=blocks[..., 1, :].real)
    left = asarray(a, dtype, "C")
    pairs = matmul(
        views.as_pairs(left).reshape(*left.shape[:-1], 2 * depth),
        views.as_pairs(blocks).reshape(*batch, 2 * depth, 2 * cols),
    )
    return pairs.reshape(-1).view(dtype).reshape(shape)


def _product_in_pieces(a: Array, b: Array, shape: views.Shape, dtype: AnyDType) -> Array:
    """A few long sums, as a batch of shorter ones that fills a card."""
    a, b = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    span = max(math.isqrt(len(b)), math.prod(shape) // 8)
    whole = len(b) // span * span
    pieces = _product(a[:, :whole].reshape(len(a), -1, span).swapaxes(0, 1), b[:whole].reshape(-1, span, b.shape[1]))
    return (pieces.sum(0, dtype) + _product(a[:, whole:], b[whole:])).reshape(shape)


def _product(a: Array, b: Array) -> Array:
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise InvalidArgumentError(
            f"Cannot multiply matrices of the shapes {[*a.shape]} and {[*b.shape]}. The last size of the first must be "
            "the last but one of the second."
        )
    require_one_device(a.device, b)
    batch, dtype = views.common_shape(a.shape[:-2], b.shape[:-2]), dtypes.result_type(a, b)
    shape = (*batch, *a.shape[-2:-1], *b.shape[-1:][: b.ndim - 1])
    if a.on_host and dtypes.computed(dtype) is dtype:  # the library is faster at 16-bit floats
        return array_from_host(numpy.matmul, asarray(a, dtype), asarray(b, dtype), order="C")
    if not a.size or not b.size:
        return copying.filled(shape, 0, dtype, a.device)
    if dtype.kind == "c":
        return _complex_product(a, b, shape, dtype)
    has_no_blas = not a.on_host and (dtype.kind in "iu" or dtype is dtypes.float64)
    if has_no_blas and not batch and 4 < math.prod(shape) <= _LONG_SUM <= a.shape[-1]:
        return _product_in_pieces(a, b, shape, dtype)
    if len(batch) + 2 > MOST_AXES:
        a, b = (
            one if one.ndim <= 2 else views.spread(one, batch + one.shape[-2:]).reshape(-1, *one.shape[-2:])
            for one in (a, b)
        )
        return _product(a, b).reshape(shape)
    return adopt(made_by(native.aw_array_matmul, a._handle, b._handle), a.device, shape, dtype)


def matmul(
    x1: Any,
    x2: Any,
    /,
    out: Array | None = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
    axes: Sequence[Any] | None = None,
) -> Array:
    """Batched and broadcast. `axes` says where the matrices of each operand and of the result lie, if not last."""
    a, b = together(x1, x2)
    if dtype is not None:
        a, b = (one.astype(dtype, casting=casting, copy=False) for one in (a, b))
    if axes is None:
        result = _product(a, b)
    else:
        last = [range(-len(as_integers(one)), 0) for one in axes]
        result = moveaxis(_product(moveaxis(a, axes[0], last[0]), moveaxis(b, axes[1], last[1])), last[2], axes[2])
    if isinstance(out, Array) and out.ndim > result.ndim:
        result = views.spread(result, out.shape)
    return delivered(result, out, casting)


def tensordot(a: Any, b: Any, /, axes: Any = 2) -> Array:
    a, b = together(a, b)
    axes = axes.tolist() if isinstance(axes, numpy.ndarray) else axes
    if not isinstance(axes, Sequence):
        axes = range(-axes, 0), range(axes)
    if len(axes) != 2:
        raise InvalidArgumentError("`axes` is a number, or a list of axes for each of the two arrays.")
    summed = [views.checked_axes(as_integers(given), one.ndim) for one, given in zip((a, b), axes, strict=True)]
    if [a.shape[axis] for axis in summed[0]] != [b.shape[axis] for axis in summed[1]]:
        raise InvalidArgumentError(f"The axes {summed[0]} of {a.shape} do not match the axes {summed[1]} of {b.shape}.")
    kept = [[axis for axis in range(one.ndim) if axis not in gone] for one, gone in zip((a, b), summed, strict=True)]
    rows, cols = [a.shape[axis] for axis in kept[0]], [b.shape[axis] for axis in kept[1]]
    depth = math.prod(a.shape[axis] for axis in summed[0])
    left = views.permuted(a, [*kept[0], *summed[0]]).reshape(math.prod(rows), depth)
    right = views.permuted(b, [*summed[1], *kept[1]]).reshape(depth, math.prod(cols))
    return as_value(_product(left, right).reshape((*rows, *cols)))


def dot(a: Any, b: Any, out: Array | None = None) -> Array:
    a, b = together(a, b)
    result = a * b if not (a.ndim and b.ndim) else _product(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))
    if isinstance(out, Array) and (out.dtype != result.dtype or not out.is_contiguous):
        raise InvalidArgumentError(f"The `out` of dot must be a contiguous array of {result.dtype}.")
    return delivered(result, out)


def vdot(a: Any, b: Any, /) -> Array:
    a, b = together(a, b)
    return matmul(conjugated(copying.flat(a)), copying.flat(b))


def inner(a: Any, b: Any, /) -> Array:
    a, b = together(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def outer(a: Any, b: Any, out: Array | None = None) -> Array:
    return multiply.outer(*map(copying.flat, together(a, b)), out=out)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    a, b = (moveaxis(one, axis, -1) for one in together(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise InvalidArgumentError(f"The vectors have {a.shape[-1]} and {b.shape[-1]} elements.")
    dtype = dtypes.result_type(a, b)
    return as_value(
        asarray(multiply(conjugated(a), b, dtype=dtypes.computed(dtype)).sum(-1, dtypes.computed(dtype)), dtype)
    )


def matvec(x1: Any, x2: Any, /) -> Array:
    a, b = together(x1, x2)
    return matmul(a, b[..., None])[..., 0]


def vecmat(x1: Any, x2: Any, /) -> Array:
    a, b = together(x1, x2)
    return matmul(conjugated(a)[..., None, :], b)[..., 0, :]


def kron(a: Any, b: Any) -> Array:
    a, b = together(a, b)
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - one.ndim) + one.shape for one in (a, b))
    product = a.reshape([n for size in left for n in (size, 1)]) * b.reshape([n for size in right for n in (1, size)])
    return asarray(product.reshape([m * n for m, n in zip(left, right, strict=True)]))


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (moveaxis(one, at, 0) for one, at in zip(together(a, b), (axisa, axisb), strict=True))
    if not {len(a), len(b)} <= {2, 3}:
        raise InvalidArgumentError(f"A cross product takes vectors of 2 or 3 elements, not {len(a)} and {len(b)}.")
    zero = copying.filled((), 0, dtypes.result_type(a, b), a.device)
    u, v = ([one[at, ...] if at < len(one) else zero for at in range(3)] for one in (a, b))
    if len(a) == len(b) == 2:
        return u[0] * v[1] - u[1] * v[0]
    parts = [u[at - 2] * v[at - 1] - u[at - 1] * v[at - 2] for at in range(3)]
    shape = views.common_shape(*(one.shape for one in parts))
    return moveaxis(stack([views.spread(one, shape) for one in parts], -1), -1, axisc)


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None, out: Array | None = None
) -> Array:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)
