"""Rearranging arrays. All but `concat`, `stack`, `take` and `astype` give views where they can."""

from collections.abc import Iterable
from ctypes import c_int
from typing import Any

from ..errors import InvalidArgumentError
from . import dtypes
from ._native import native, pack_array, packed
from .core import Array, Axes, ShapeLike, as_integers, empty
from .creation import asarray
from .dtypes import DTypeLike


def _checked_axes(given: ShapeLike, rank: int) -> list[int]:
    axes = as_integers(given)
    if not all(-rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
        raise InvalidArgumentError(f"{given} does not name distinct axes of an array with {rank} of them.")
    return [axis % rank for axis in axes]


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True) -> Array:
    return asarray(x).astype(dtype, copy)


def reshape(x: Any, /, shape: ShapeLike, *, copy: bool | None = None) -> Array:
    return asarray(x).reshape(shape, copy=copy)


def permute_dims(x: Any, /, axes: Axes = None) -> Array:
    return asarray(x).transpose(axes)


def matrix_transpose(x: Any, /) -> Array:
    return asarray(x).mT


def broadcast_to(x: Any, /, shape: ShapeLike) -> Array:
    """The result repeats elements, so it cannot be written to."""
    sizes = as_integers(shape)
    return asarray(x)._derive(native.aw_array_broadcast, packed(sizes), len(sizes))


def ascontiguousarray(x: Any, /, dtype: DTypeLike = None) -> Array:
    array = asarray(x, dtype)
    array = array if array.shape else array[None]
    return array if array.is_contiguous else array.copy()


def expand_dims(x: Any, /, axis: ShapeLike = 0) -> Array:
    array = asarray(x)
    rank = array.ndim + len(as_integers(axis))
    added = _checked_axes(axis, rank)
    return array[(*(None if at in added else slice(None) for at in range(rank)), ...)]


def squeeze(x: Any, /, axis: Axes = None) -> Array:
    array = asarray(x)
    single = [at for at, size in enumerate(array.shape) if size == 1]
    dropped = single if axis is None else _checked_axes(axis, array.ndim)
    if not set(dropped) <= set(single):
        raise InvalidArgumentError(f"Only axes of one element can be dropped, which {axis} of {array.shape} is not.")
    return array[(*(0 if at in dropped else slice(None) for at in range(array.ndim)), ...)]


def flip(x: Any, /, axis: Axes = None) -> Array:
    array = asarray(x)
    flipped = range(array.ndim) if axis is None else _checked_axes(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if at in flipped else 1) for at in range(array.ndim))]


def take(x: Any, indices: Any, /, axis: int | None = None) -> Array:
    """Always a copy. Bools are the indices 0 and 1 here, and no mask."""
    array = asarray(x).reshape(-1) if axis is None else asarray(x)
    places = asarray(indices, device=array.device)
    if places.dtype is dtypes.bool_ or not places.size:
        places = places.astype(dtypes.int64)
    taken = array[(*[slice(None)] * _checked_axes(axis or 0, array.ndim)[0], places)]
    return taken.copy() if taken.shape and not places.shape else taken


def concat(arrays: Iterable[Any], /, axis: int | None = 0) -> Array:
    """Along an axis that they have, or with `axis=None` flattened."""
    given = list(arrays)
    if axis is None and any(type(one) in (int, float) for one in given):
        raise TypeError("A Python number has no type of its own to join with. Use anywarp.asarray first.")
    parts = [asarray(array).reshape(-1) if axis is None else asarray(array) for array in given]
    if not parts:
        raise InvalidArgumentError("There is nothing to join. Give at least one array.")
    first = parts[0]
    (along,) = _checked_axes(axis or 0, first.ndim)
    if len({(part.ndim, part.shape[:along], part.shape[along + 1 :]) for part in parts}) > 1:
        raise InvalidArgumentError(f"Only axis {along} may differ, but the shapes are {[p.shape for p in parts]}.")
    common = c_int()
    operands = b"".join(pack_array(0, part._handle) for part in parts)
    native.aw_array_result_type(first.device._handle, operands, len(parts), common)
    shape = (*first.shape[:along], sum(part.shape[along] for part in parts), *first.shape[along + 1 :])
    result = empty(shape, dtypes.BY_NUMBER[common.value], device=first.device)
    start, steps = 0, result._steps
    for part in parts:
        result._view(start * steps[along], part.shape, steps)[...] = part
        start += part.shape[along]
    return result


def stack(arrays: Iterable[Any], /, axis: int = 0) -> Array:
    """Along a new axis."""
    return concat([expand_dims(array, axis) for array in arrays], axis)
