"""Joining, repeating and cutting arrays. These give copies."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, gathering, rules, views
from .core import Array, Axes, ShapeLike, as_integers, as_shape, new_array, require_array
from .creation import array, asarray, device_among, ones, together, with_axis, zeros
from .dtypes import DTypeLike, as_dtype
from .ordering import argsort, searchsorted
from .picking import compress, cycled, flatnonzero
from .ranges import ranged
from .reductions import cumsum
from .shapes import atleast_1d, atleast_2d, atleast_3d, expand_dims


def concatenate(
    arrays: Iterable[Any],
    /,
    axis: int | None = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Array:
    """Along an axis that they have, or with `axis=None` flattened."""
    given = list(arrays)
    if not given:
        raise InvalidArgumentError("There is nothing to join. Give at least one array.")
    if out is not None:
        require_array(out, "out")
        if dtype is not None:
            raise rules.refusal(TypeError, "concatenate takes `out` or `dtype`, but not both.")
    parts = [copying.flat(one) if axis is None else one for one in together(*given)]
    first = parts[0]
    if not all(part.ndim for part in parts):
        raise InvalidArgumentError("An array with no axes cannot be joined. Use stack.")
    at = views.checked_axis(axis or 0, first.ndim)
    if len({(part.ndim, part.shape[:at], part.shape[at + 1 :]) for part in parts}) > 1:
        raise InvalidArgumentError(f"Only axis {at} may differ, but the shapes are {[p.shape for p in parts]}.")
    shape = (*first.shape[:at], sum(part.shape[at] for part in parts), *first.shape[at + 1 :])
    if out is not None and out.shape != shape:
        raise InvalidArgumentError(f"The result has the shape {[*shape]}, but `out` has {[*out.shape]}.")
    typed = (one if dtypes.letter_of(one) else part for one, part in zip(given, parts, strict=True))
    chosen = out.dtype if out is not None else dtypes.result_type(*typed) if dtype is None else as_dtype(dtype)
    for own in {part.dtype for part in parts} if out is not None or dtype is not None else ():
        dtypes.require_cast(own, chosen, casting, "An array")
    is_safe = out is not None and not any(views.overlaps(out, part) for part in parts)
    result = out if out is not None and is_safe else new_array(shape, chosen, first.device)
    start = 0
    for one, part in zip(given, parts, strict=True):
        target = views.along(result, at, slice(start, start := start + part.shape[at]))
        copying.fill(target, one) if dtypes.letter_of(one) else copying.assign(target, part)
    if out is not None and not is_safe:
        copying.assign(out, result)
    return result if out is None else out


concat = concatenate


def stack(arrays: Iterable[Any], /, axis: int = 0, out: Array | None = None, **types: Any) -> Array:
    """Along a new axis. Like the others, it takes `dtype` and `casting`."""
    parts = together(*arrays)
    if len({part.shape for part in parts}) > 1:
        raise InvalidArgumentError(f"Arrays to stack need one shape, not {[part.shape for part in parts]}.")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, **types)


def hstack(tup: Iterable[Any], **types: Any) -> Array:
    parts = [atleast_1d(one) for one in together(*tup)]
    return concatenate(parts, 0 if not parts or parts[0].ndim == 1 else 1, **types)


def vstack(tup: Iterable[Any], **types: Any) -> Array:
    return concatenate([atleast_2d(one) for one in together(*tup)], 0, **types)


row_stack = vstack


def dstack(tup: Iterable[Any]) -> Array:
    return concatenate([atleast_3d(one) for one in together(*tup)], 2)


def column_stack(tup: Iterable[Any]) -> Array:
    return concatenate([one.reshape(one.size, 1) if one.ndim < 2 else one for one in together(*tup)], 1)


def block(arrays: Any) -> Array:
    """From nested lists, of which the innermost are joined along the last axis."""

    def leaves(part: Any, depth: int) -> list[tuple[Any, int]]:
        return [leaf for one in part for leaf in leaves(one, depth + 1)] if isinstance(part, list) else [(part, depth)]

    found = leaves(arrays, 0)
    if len({depth for _, depth in found}) != 1:
        raise InvalidArgumentError("The lists of `block` must not be empty, and must be nested equally deep.")
    device, deepest = device_among(*(one for one, _ in found)), found[0][1]
    rank = max(deepest, *(numpy.ndim(getattr(one, "_view", one)) for one, _ in found))

    def joined(part: Any, left: int) -> Array:
        if not left:
            return array(part, copy=not deepest or None, ndmin=rank, device=device)
        return concatenate([joined(one, left - 1) for one in part], -left)

    return joined(arrays, deepest)


def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    return concatenate(together(arr, values), axis)


def tile(A: Any, reps: ShapeLike, /) -> Array:  # noqa: N803
    given, counts = asarray(A), as_shape(reps)
    rank = max(given.ndim, len(counts))
    counts, sizes = (1,) * (rank - len(counts)) + counts, (1,) * (rank - given.ndim) + given.shape
    result = new_array(tuple(map(operator.mul, counts, sizes)), given.dtype, given.device)
    pairs = [(count, size) for count, size in zip(counts, sizes, strict=True)]
    target = result.reshape([one for pair in pairs for one in pair])
    copying.assign(target, given.reshape([one for _, size in pairs for one in (1, size)]))
    return result


def repeat(a: Any, repeats: Any, /, axis: int | None = None) -> Array:
    """With an array of `repeats` on a card, it waits."""
    given = asarray(a)
    given = copying.flat(given) if axis is None or not given.ndim else given
    at = views.checked_axis(axis or 0, given.ndim)
    counts = repeats if isinstance(repeats, Array) else asarray(repeats, device="cpu")
    if counts.dtype.kind not in "biu" and counts.size:
        raise rules.refusal(TypeError, f"`repeats` holds integers, not {counts.dtype}.")
    if counts.ndim > 1 or counts.size not in (1, given.shape[at]) or (counts.size and int(counts.min()) < 0):
        raise InvalidArgumentError(f"`repeats` needs 1 or {given.shape[at]} counts, and none may be negative.")
    if counts.size == 1:
        before, size, after = given.shape[:at], given.shape[at], given.shape[at + 1 :]
        count = int(counts.item())
        result = new_array((*before, size * count, *after), given.dtype, given.device)
        copying.assign(result.reshape(*before, size, count, *after), expand_dims(given, at + 1))
        return result
    ends = cumsum(counts, dtype=dtypes.int64)
    places = ranged(int(ends[-1]) if ends.size else 0, given.device)
    sources = searchsorted(asarray(ends, device=given.device), places, "right")
    return gathering.gather(given, at, [sources], gathering.TRUSTED)


def roll(a: Any, /, shift: ShapeLike, axis: Axes = None) -> Array:
    given = asarray(a)
    if axis is None:
        return roll(copying.flat(given), shift, 0).reshape(given.shape)
    moves = [0] * given.ndim
    pairs = numpy.broadcast(numpy.asarray(shift), numpy.asarray(axis))
    if pairs.nd > 1:
        raise InvalidArgumentError("`shift` and `axis` are numbers, or lists of them.")
    for move, at in pairs:
        moves[views.checked_axis(at, given.ndim)] += int(move)
    result = given
    for at, move in enumerate(moves):
        if given.size and (cut := -move % given.shape[at]):
            result = concatenate([views.along(result, at, part) for part in (slice(cut, None), slice(cut))], at)
    return copying.copy_of(given) if result is given else result


def resize(a: Any, new_shape: ShapeLike) -> Array:
    """Its elements, repeated for as long as it takes."""
    given, shape = asarray(a), as_shape(new_shape)
    if not given.size:
        return zeros(shape, given.dtype, device=given.device)
    return copying.copy_of(cycled(given, math.prod(shape))).reshape(shape)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Array:
    given, at = with_axis(arr, axis)
    kept = ones(given.shape[at], bool, device=given.device)
    key: Any = obj if isinstance(obj, slice | Array) else numpy.asarray(obj, None if numpy.size(obj) else int)
    if not isinstance(key, slice) and key.dtype.kind == "b" and key.shape != kept.shape:
        raise InvalidArgumentError(f"A mask of the shape {key.shape} does not fit an axis of {kept.size} elements.")
    kept[key] = False
    return compress(kept, given, at)


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    given, at = with_axis(arr, axis)
    size, device = given.shape[at], given.device
    places = numpy.arange(size)[obj] if isinstance(obj, slice) else numpy.asarray(obj)
    places = (
        numpy.flatnonzero(places)
        if places.dtype.kind == "b"
        else places.astype(numpy.int64, casting="same_kind" if places.size else "unsafe")
    )
    if places.size and not -size <= places.min() <= places.max() <= size:
        raise gathering.out_of_range(int(places.flat[abs(places).argmax()]), size)
    added = array(values, given.dtype, None, ndmin=given.ndim, device=device)
    if places.size == 1:
        added = added if places.ndim else views.moved(added, 0, at)
        places = numpy.full(added.shape[at], places.item())
    places = numpy.where(places < 0, places + size, places)
    added = views.spread(added, (*given.shape[:at], places.size, *given.shape[at + 1 :]))
    order = argsort(concatenate([asarray(places, device=device), ranged(size, device)]))
    return gathering.gather(concatenate([added, given], at), at, [order], gathering.TRUSTED)


def trim_zeros(filt: Any, trim: str = "fb", axis: int | Sequence[int] | None = None) -> Array:
    given, ends = asarray(filt), trim.lower()
    if ends not in ("f", "b", "fb", "bf"):
        raise InvalidArgumentError(f"`trim` is {trim!r}. Use 'f' for the front, 'b' for the back, or both.")
    mask, result = asarray(given, bool), given
    for at in views.checked_axes(axis if axis is None else as_integers(axis), given.ndim):
        found = flatnonzero(mask.any(tuple(other for other in range(given.ndim) if other != at)))
        first, last = found[[0, -1]].tolist() if found.size else (0, -1)
        kept = slice(first if "f" in ends else None, last + 1 if "b" in ends or not found.size else None)
        result = views.along(result, at, kept)
    return result
