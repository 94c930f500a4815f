"""Rearranging an array's axes. These give views where they can."""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, rules, views
from .core import Array, Axes, ShapeLike, as_integers, as_shape, checked_order, derived, new_array, require_aligned
from .creation import asarray, together, zeros_like
from .dtypes import DTypeLike, as_dtype
from .memory import byte_bounds_of


def _by_numpy(function: Callable[..., Any], a: Any, *arguments: Any) -> Array:
    """A function of NumPy's that only makes a view, and so reads no element."""
    array = asarray(a)
    return derived(array, rules.calling(function, array._view, *arguments))


def shape(a: Any) -> tuple[int, ...]:
    return a._view.shape if isinstance(a, Array) else numpy.shape(a)


def ndim(a: Any) -> int:
    return len(shape(a))


def size(a: Any, axis: Axes = None) -> int:
    sizes = shape(a)
    return math.prod(sizes[at] for at in views.checked_axes(axis, len(sizes)))


def reshape(a: Any, /, shape: ShapeLike, order: str | None = "C", *, copy: bool | None = None) -> Array:
    """A view where strides can express the shape, and otherwise a copy. One size may be -1."""
    array = asarray(a)
    sizes = views.resolved_shape(shape, array._view.size)
    if order != "C" and views.order_like(array._view, checked_order(order, "CFA")) == "F":
        return transpose(reshape(transpose(array), sizes[::-1], copy=copy))
    if copy is None:
        return copying.with_shape(array, sizes)
    made = views.reshaped(copying.copy_of(array) if copy else array, sizes)
    if made is None:
        raise InvalidArgumentError(
            f"An array of shape {array.shape} and strides {array.strides} has no view of shape {sizes}. Copy it first."
        )
    return made


def _in_order(array: Array, order: str | None) -> Array:
    """With its axes so that row-major order is the one named."""
    layout = views.order_like(array._view, checked_order(order))
    if isinstance(layout, str):
        return array if layout == "C" else transpose(array)
    # As NumPy's iterator: an axis passes those of larger strides, and one that is broadcast follows no rule.
    strides = [abs(stride) * (size > 1) for size, stride in zip(array.shape, array.strides, strict=True)]
    axes: list[int] = []  # the fastest first
    for axis in reversed(range(array.ndim)):
        slower = (at for at, other in enumerate(axes) if strides[other] > strides[axis] > 0)
        axes.insert(next(slower, len(axes)), axis)
    return transpose(array, axes[::-1])


def ravel(a: Any, order: str | None = "C") -> Array:
    array = _in_order(asarray(a), order)
    return copying.with_shape(array, (array.size,)) if array.is_contiguous else flatten(array)


def flatten(a: Array, order: str | None = "C") -> Array:
    """Always a copy."""
    array = _in_order(a, order)
    made = new_array((array.size,), array.dtype, array.device)
    copying.assign(copying.with_shape(made, array.shape), array)
    return made


def transpose(a: Any, /, axes: Axes = None) -> Array:
    array = asarray(a)
    if axes is None:
        return derived(array, array._view.T)
    order = [views.checked_axis(axis, array.ndim) for axis in as_integers(axes)]
    if sorted(order) != [*range(array.ndim)]:
        raise InvalidArgumentError(f"{axes} is no order of {array.ndim} axes.")
    return views.permuted(array, order)


permute_dims = transpose


def matrix_transpose(x: Any, /) -> Array:
    """With the last two axes exchanged."""
    if ndim(x) < 2:
        raise InvalidArgumentError(f"A matrix has at least 2 axes, not {ndim(x)}.")
    return swapaxes(x, -1, -2)


def swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    return _by_numpy(numpy.ndarray.swapaxes, a, axis1, axis2)


def moveaxis(a: Any, source: ShapeLike, destination: ShapeLike) -> Array:
    return _by_numpy(numpy.moveaxis, a, source, destination)


def rollaxis(a: Any, axis: int, start: int = 0) -> Array:
    return _by_numpy(numpy.rollaxis, a, axis, start)


def expand_dims(a: Any, /, axis: ShapeLike = 0) -> Array:
    array = asarray(a)
    rank = array.ndim + len(as_integers(axis))
    added = views.checked_axes(axis, rank)
    return array[(*(None if at in added else slice(None) for at in range(rank)), ...)]


def squeeze(a: Any, /, axis: Axes = None) -> Array:
    return _by_numpy(numpy.ndarray.squeeze, a, axis)


def flip(m: Any, /, axis: Axes = None) -> Array:
    array = asarray(m)
    flipped = views.checked_axes(axis, array.ndim)
    key = (slice(None, None, -1 if at in flipped else 1) for at in range(array.ndim))
    return array[(*key, ...)]


def fliplr(m: Any) -> Array:
    return _by_numpy(numpy.fliplr, m)


def flipud(m: Any) -> Array:
    return _by_numpy(numpy.flipud, m)


def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    return _by_numpy(numpy.rot90, m, k, axes)


def _at_least(keys: Sequence[Any]) -> Callable[..., Any]:
    """keys[n] widens an array of n axes."""

    def widen(*arys: Any) -> Any:
        arrays = together(*arys)
        made = tuple(derived(one, one._view[keys[one.ndim]]) if one.ndim < len(keys) else one for one in arrays)
        return made[0] if len(made) == 1 else made

    return widen


atleast_1d = _at_least([None])
atleast_2d = _at_least([(None, None), None])
atleast_3d = _at_least([(None, None, None), (None, ..., None), (..., None)])


def broadcast_shapes(*shapes: ShapeLike) -> tuple[int, ...]:
    return views.common_shape(*map(as_shape, shapes))


def broadcast_to(array: Any, /, shape: ShapeLike) -> Array:
    """The result repeats elements, so it cannot be written to."""
    given = asarray(array)
    return views.spread(derived(given, given._view[...]), as_shape(shape))


def broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    arrays = together(*args)
    sizes = views.common_shape(*(one.shape for one in arrays))
    return tuple(views.spread(one, sizes) for one in arrays)


class broadcast:  # noqa: N801
    """The arrays as `values`, all of one `shape`."""

    def __init__(self, *arrays: Any) -> None:
        self.values = broadcast_arrays(*arrays)
        self.shape = self.values[0].shape if arrays else ()
        self.size, self.numiter = math.prod(self.shape), len(arrays)
        self.ndim = self.nd = len(self.shape)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A view that may be written to."""
    array = asarray(a)
    if array.ndim < 2:
        raise InvalidArgumentError(f"A diagonal needs at least 2 axes, not {array.ndim}.")
    planes = moveaxis(array, views.checked_axes((axis1, axis2), array.ndim), (-2, -1))
    corner = derived(array, planes._view[..., max(-offset, 0) :, max(offset, 0) :])
    sizes, strides = corner.shape, corner.strides
    return views.restrided(corner, (*sizes[:-2], min(sizes[-2:])), (*strides[:-2], sum(strides[-2:])))


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    array = asarray(x)
    axis = views.checked_axis(axis, array.ndim)
    return tuple(views.along(array, axis, at) for at in range(array.shape[axis]))


def _splitting(function: Callable[..., Any]) -> Callable[..., list[Array]]:
    def cut(ary: Any, indices_or_sections: Any, *axis: int, **named: int) -> list[Array]:
        cuts = indices_or_sections.tolist() if isinstance(indices_or_sections, Array) else indices_or_sections
        array = asarray(ary)
        return [derived(array, one) for one in rules.calling(function, array._view, cuts, *axis, **named)]

    return cut


split, array_split = _splitting(numpy.split), _splitting(numpy.array_split)
hsplit, vsplit, dsplit = _splitting(numpy.hsplit), _splitting(numpy.vsplit), _splitting(numpy.dsplit)


def view(a: Array, dtype: DTypeLike = None, type: type[Array] | None = None) -> Array:
    """The same bytes as another type. If its size differs, that of the last axis changes."""
    if inspect.isclass(dtype) and issubclass(dtype, Array):
        dtype, type = None, dtype
    chosen = a.dtype if dtype is None else as_dtype(dtype)
    made = _by_numpy(numpy.ndarray.view, a, numpy.dtype(chosen))
    require_aligned(made)
    if type is None:
        return made
    typed = object.__new__(type)
    typed._view, typed._memory, typed._base = made._view, made._memory, made._base
    return typed


def real(val: Any) -> Array:
    array = asarray(val)
    return derived(array, array._view.real) if array.dtype.kind == "c" else array


def imag(val: Any) -> Array:
    array = asarray(val)
    return derived(array, array._view.imag) if array.dtype.kind == "c" else zeros_like(array, order="K")


def byte_bounds(a: Array) -> tuple[int, int]:
    """The first address of the array, and the one after its last."""
    return byte_bounds_of(a.data_ptr, a.shape, a.strides, a.itemsize)


def as_strided(x: Any, shape: ShapeLike | None = None, strides: ShapeLike | None = None) -> Array:
    """Any view that starts at the array's first element, and stays within its memory."""
    array = asarray(x)
    sizes = array.shape if shape is None else as_shape(shape)
    steps = array.strides if strides is None else as_integers(strides)
    if len(sizes) != len(steps):
        raise InvalidArgumentError(f"The shape {sizes} and the strides {steps} differ in length.")
    memory = array._whole_memory
    first, end = byte_bounds_of(array.data_ptr, sizes, steps, array.itemsize)
    if first < end and (first < memory.ptr or end > memory.ptr + memory.size):
        raise InvalidArgumentError(f"A view with the shape {sizes} and the strides {steps} leaves its array's memory.")
    made = views.restrided(array, sizes, steps)
    require_aligned(made)
    return made


def sliding_window_view(x: Any, window_shape: ShapeLike, axis: Axes = None, *, writeable: bool = False) -> Array:
    array, windows = asarray(x), as_shape(window_shape)
    axes = range(array.ndim) if axis is None else [views.checked_axis(one, array.ndim) for one in as_integers(axis)]
    if len(axes) != len(windows):
        raise InvalidArgumentError(f"The window {windows} needs a size for each of {len(axes)} axes.")
    sizes = [*array.shape]
    for at, window in zip(axes, windows, strict=True):
        if window > sizes[at]:
            raise InvalidArgumentError(f"The window {windows} is larger than the array of {array.shape}.")
        sizes[at] -= window - 1
    made = views.restrided(array, (*sizes, *windows), (*array.strides, *(array.strides[at] for at in axes)))
    made._view.flags.writeable = writeable and array._view.flags.writeable
    return made


def may_share_memory(a: Any, b: Any, max_work: None = None) -> bool:
    return isinstance(a, Array) and isinstance(b, Array) and views.overlaps(a, b)


def shares_memory(a: Any, b: Any, max_work: int | None = None) -> bool:
    """NumPy answers from the addresses alone."""
    effort = {} if max_work is None else {"max_work": operator.index(max_work)}
    return may_share_memory(a, b) and bool(numpy.shares_memory(a._view, b._view, **effort))  # type: ignore[arg-type]


def isfortran(a: Any) -> bool:
    return bool(a.flags.fnc)


def iscomplexobj(x: Any) -> bool:
    return bool(x.dtype.kind == "c" if isinstance(x, Array) else numpy.iscomplexobj(x))


def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)
