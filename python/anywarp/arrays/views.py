"""The arithmetic of shapes and strides, and the views that it gives. Nothing here touches an element."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy
from numpy.lib.stride_tricks import as_strided

from ..errors import InvalidArgumentError
from . import dtypes, rules
from .core import Array, Axes, ShapeLike, as_integers, derived
from .dtypes import AnyDType
from .memory import MOST_AXES

Shape = tuple[int, ...]


def checked_axis(axis: Any, rank: int) -> int:
    place = operator.index(axis)
    if not -rank <= place < rank:
        raise rules.BadAxisError(f"There is no axis {place} in an array with {rank} of them.")
    return place % rank


def checked_axes(given: Axes, rank: int) -> Shape:
    """None means all."""
    if given is None:
        return tuple(range(rank))
    axes = tuple(checked_axis(axis, rank) for axis in as_integers(given))
    if len(set(axes)) < len(axes):
        raise InvalidArgumentError(f"The axes {given} name one twice.")
    return axes


@functools.lru_cache(1024)
def common_shape(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                listed = " and ".join(str([*one]) for one in shapes)
                raise InvalidArgumentError(
                    f"The shapes {listed} do not broadcast. Counted from the last, sizes must be equal or 1."
                )
            result[axis] = size if size != 1 else result[axis]
    return tuple(result)


def restrided(array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """From the array's first element. The caller keeps it within the memory."""
    view = array._view
    if array.on_host:
        return derived(array, as_strided(view, shape, strides))
    made = array._memory.layout(array.data_ptr, shape, view.dtype, strides)
    made.flags.writeable = view.flags.writeable
    return derived(array, made)


def first(array: Array) -> Array:
    """A view of the first element, with no axes."""
    return restrided(array, (), ())


def spread_strides(own: Shape, strides: Sequence[int], shape: Shape) -> Shape:
    """The strides with which an array of the shape `own` is broadcast to `shape`."""
    added = len(shape) - len(own)
    if added < 0 or any(size not in (1, wanted) for size, wanted in zip(own, shape[added:], strict=True)):
        raise InvalidArgumentError(f"The shape {[*own]} does not broadcast to {[*shape]}.")
    kept = (stride if size == wanted else 0 for size, stride, wanted in zip(own, strides, shape[added:], strict=True))
    return (*[0] * added, *kept)


def spread(array: Array, shape: Shape) -> Array:
    """Broadcast to `shape`. It is the array itself if that has the shape."""
    if array._view.shape == shape:
        return array
    made = restrided(array, shape, spread_strides(array._view.shape, array.strides, shape))
    if made.size > array.size:
        made._view.flags.writeable = False
    return made


def permuted(array: Array, axes: Sequence[int]) -> Array:
    return derived(array, array._view.transpose(axes))


def moved(array: Array, source: int, destination: int) -> Array:
    """With one axis in another place."""
    axes = [*range(array.ndim)]
    axis = axes.pop(source)
    axes.insert(destination % array.ndim, axis)
    return permuted(array, axes)


def along(array: Array, axis: int, key: Any) -> Array:
    """A slice or an integer of one axis, which is not negative."""
    return derived(array, array._view[(*[slice(None)] * axis, key, ...)])


def as_type(array: Array, dtype: AnyDType) -> Array:
    """The same bits, as another type of their size."""
    return derived(array, array._view.view(dtype))


def as_bits(array: Array) -> Array:
    """So that one kernel moves every type of a size."""
    return as_type(array, dtypes.bits_of(array.dtype))


def as_pairs(array: Array) -> Array:
    """A complex array as a real one with a last axis of 2."""
    real = derived(array, array._view.real)
    return restrided(real, (*real._view.shape, 2), (*real.strides, real.itemsize))


def merged_axes(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> tuple[list[int], list[list[int]]]:
    """The fewest axes that walk several arrays of one shape in row-major order, and each array's strides."""
    sizes: list[int] = []
    steps: list[list[int]] = [[] for _ in strides]
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        merges = bool(sizes) and all(kept[-1] == own[axis] * size for kept, own in zip(steps, strides, strict=True))
        sizes.append(size * (sizes.pop() if merges else 1))
        for kept, own in zip(steps, strides, strict=True):
            kept[len(kept) - merges :] = [own[axis]]
    return sizes, steps


def in_few_axes(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """Parts of the arrays, broadcast to the first, that each have no more axes than the library takes."""
    shape = arrays[0]._view.shape
    sizes, steps = merged_axes(shape, [spread_strides(one._view.shape, one.strides, shape) for one in arrays])
    merged = [restrided(one, sizes, own) for one, own in zip(arrays, steps, strict=True)]
    for place in numpy.ndindex(*sizes[:-MOST_AXES]):
        yield [derived(one, one._view[(*place, ...)]) for one in merged]


def resolved_shape(given: ShapeLike, count: int) -> Shape:
    """With its one negative size worked out."""
    shape = as_integers(given)
    known = math.prod(size for size in shape if size >= 0)
    unknown = sum(size < 0 for size in shape)
    if unknown > 1 or (known == 0 or count % known if unknown else known != count):
        raise InvalidArgumentError(f"{count} elements cannot take the shape {[*shape]}.")
    return tuple(count // known if size < 0 else size for size in shape) if unknown else shape


def reshaped(array: Array, shape: Shape) -> Array | None:
    """In row-major order, if strides can express that. Each merged axis must split into whole axes of `shape`."""
    view = array._view
    if view.flags.c_contiguous:
        return derived(array, view.reshape(shape))
    sizes, (steps,) = merged_axes(view.shape, [view.strides])
    strides, taken = [], 1
    for size in reversed(shape):
        if taken == sizes[-1] and len(sizes) > 1:
            del sizes[-1], steps[-1]
            taken = 1
        strides.append(steps[-1] * taken)
        taken *= size
        if sizes[-1] % taken:
            return None
    return restrided(array, shape, strides[::-1])


def order_like(view: Any, order: str) -> str | list[int]:
    """What `order` means for a copy of a NumPy array or a Layout, in the form that dense_strides takes."""
    if order in "CF":
        return order
    if view.flags.c_contiguous or view.flags.f_contiguous or order == "A":
        return "F" if view.flags.fnc else "C"
    return sorted(range(view.ndim), key=lambda axis: -abs(view.strides[axis]))


def has_order(array: Array, order: str) -> bool:
    flags = array._view.flags
    return {"C": flags.c_contiguous, "F": flags.f_contiguous, "A": flags.forc, "K": True}[order]


def overlaps(a: Array, b: Array) -> bool:
    """Whether the ranges of their addresses do."""
    return a.device is b.device and bool(numpy.may_share_memory(a._view, b._view))
