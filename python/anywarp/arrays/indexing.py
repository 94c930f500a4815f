"""array[key], as NumPy means it. Integers and slices make a view; arrays of indices and masks then pick from that."""

from __future__ import annotations

import operator
from typing import Any

import numpy

from . import copying, dtypes, gathering, rules
from .applying import apply
from .builtin import ADD, WHERE
from .core import Array, as_value, derived
from .creation import asarray, fill_with, is_on_a_device
from .gathering import TRUSTED
from .operations import Operation

_PLAIN = frozenset((int, slice, type(None), type(...)))


def nonzero_of(mask: Array) -> list[Array]:
    """The indices of a bool array's true elements, along each axis."""
    if mask.on_host:
        return [copying.shared(numpy.ascontiguousarray(one)) for one in mask._view.nonzero()]
    rest, indices = gathering.places_of(mask, ADD), []
    for size in mask.shape[:0:-1]:
        indices.append(rest % max(size, 1))
        rest = rest // max(size, 1)
    return [rest, *indices[::-1]]


def _entry(entry: Any) -> Any:
    """An integer, a slice, None, an ellipsis, or an array of ours or of NumPy's that holds integers or bools."""
    if type(entry) in _PLAIN:
        return entry
    if isinstance(entry, list | tuple | range | bool | numpy.bool_):
        if isinstance(entry, list | tuple) and entry and is_on_a_device(entry[0]):
            return _entry(asarray(entry))
        listed = rules.calling(numpy.asarray, entry)
        entry = listed if listed.size or listed.dtype.kind != "f" else listed.astype(numpy.int64)
    elif not isinstance(entry, Array | numpy.ndarray):
        if is_on_a_device(entry):
            return _entry(asarray(entry))
        try:
            return operator.index(entry)
        except TypeError:
            message = f"{entry!r} is no index. Use integers, slices, None, ..., or arrays of integers or bools."
            raise rules.refusal(IndexError, message) from None
    if entry.dtype.kind not in "biu":
        raise rules.refusal(IndexError, f"An index is {entry.dtype}, but integers are needed, or bools.")
    return entry


class Selection:
    """`indices` pick from the axes of `table` that start at `place`. Without any, `table` is the result."""

    def __init__(self, array: Array, key: Any) -> None:
        entries = [_entry(one) for one in (key if isinstance(key, tuple) else (key,))]
        is_listed = [isinstance(one, Array | numpy.ndarray) for one in entries]
        widths = [
            one.ndim if listed and one.dtype.kind == "b" else one is not None and one is not ...
            for one, listed in zip(entries, is_listed, strict=True)
        ]
        self.has_ellipsis = any(one is ... for one in entries)
        self.indices: list[Array] = []
        self.mode, self.distinct = TRUSTED, True
        plain: list[Any] = []
        picked: list[int] = []
        axis = 0  # of the view
        for one, listed, width in zip(entries, is_listed, widths, strict=True):
            if listed:
                plain += [slice(None)] * width or [None]
                picked += range(axis, axis + max(width, 1))
            else:
                plain.append(one)
            axis += array.ndim - sum(widths) if one is ... else not isinstance(one, int) and max(width, 1)
        view = _viewed(array, tuple(plain) if self.has_ellipsis else (*plain, ...))
        sizes = [view.shape[axis] for axis in picked]
        for one, listed in zip(entries, is_listed, strict=True):
            if listed:
                self._add(one, sizes[len(self.indices) :], array)
        # Beside arrays, integers count as indices too. If anything stands between two indices, their axes come first.
        positions = [at for at, one in enumerate(entries) if is_listed[at] or isinstance(one, int)]
        self.place = picked[0] if picked and positions[-1] - positions[0] < len(positions) else 0
        others = [axis for axis in range(view.ndim) if axis not in picked]
        self.table = derived(array, view.transpose(*others[: self.place], *picked, *others[self.place :]))

    def _add(self, entry: Any, sizes: list[int], array: Array) -> None:
        if entry.dtype.kind == "b":
            entry = entry if entry.ndim else entry[None]
            if any(own not in (0, size) for own, size in zip(entry.shape, sizes, strict=False)):
                raise rules.refusal(
                    IndexError, f"A mask of shape {entry.shape} does not fit axes of {tuple(sizes[: entry.ndim])}."
                )
            found = nonzero_of(entry if isinstance(entry, Array) else copying.shared(entry))
            self.indices += [asarray(one, device=array.device) for one in found]
            return
        self.distinct = False
        if isinstance(entry, Array):
            self.mode = gathering.default_mode()
        elif not rules.as_cupy:
            gathering.check_range(entry, sizes[0])
        self.indices.append(asarray(entry, device=array.device))


def _viewed(array: Array, key: Any) -> Any:
    """`key` has only plain entries, and an ellipsis, without which NumPy would read an element."""
    try:
        return array._view[key]
    except rules.NUMPYS_ERRORS as error:
        raise rules.adopted(error) from None


def _element(view: Array) -> Array:
    """One element is a value, as in NumPy: `a[0], a[1] = a[1], a[0]` must swap."""
    if rules.as_cupy:
        return view
    return as_value(copying.shared(view._view.copy()) if view.on_host else copying.copy_of(view))


def get_item(array: Array, key: Any) -> Array:
    """`Array.__getitem__` takes plain views by itself, and leaves the rest to this."""
    entries = key if type(key) is tuple else (key,)
    if all(type(one) is int for one in entries):
        return _element(derived(array, _viewed(array, (*entries, ...))))
    if _is_whole_mask(array, key) and key.shape == array.shape and array.ndim:
        if array.on_host:
            return copying.shared(array._view[key._view])
        return gathering.gather(copying.flat(array), 0, [gathering.places_of(key, ADD)], TRUSTED)
    chosen = Selection(array, key)
    if chosen.indices:
        return as_value(gathering.gather(chosen.table, chosen.place, chosen.indices, chosen.mode))
    return chosen.table if chosen.table.ndim or chosen.has_ellipsis else _element(chosen.table)


def _is_whole_mask(array: Array, key: Any) -> bool:
    """Whether the key is just a mask of the first axes."""
    is_mask = isinstance(key, Array) and key.dtype.kind == "b" and key.device is array.device
    return is_mask and key.shape == array.shape[: key.ndim]


def _values(value: Any, like: Array) -> Array:
    if dtypes.letter_of(value):
        return copying.filled((), value, like.dtype, like.device)
    return asarray(value, like.dtype, device=like.device)


def set_item(array: Array, key: Any, value: Any) -> None:
    entries = key if type(key) is tuple else (key,)
    if _PLAIN.issuperset(map(type, entries)):
        fill_with(derived(array, _viewed(array, entries if ... in entries else (*entries, ...))), value)
    elif not array.on_host and _is_whole_mask(array, key) and numpy.shape(getattr(value, "_view", value)) == ():
        mask = derived(key, key._view[(..., *[None] * (array.ndim - key.ndim))])
        apply(WHERE, (mask, _values(value, array), array), (array,))  # so the host need not see the mask
    elif (chosen := Selection(array, key)).indices:
        values = _values(value, array)
        gathering.scatter(chosen.table, chosen.place, chosen.indices, values, chosen.mode, chosen.distinct)
    else:
        fill_with(chosen.table, value)


def change_items(operation: Operation, array: Array, key: Any, values: Array) -> None:
    """As ufunc.at."""
    chosen = Selection(array, key)
    if chosen.indices:
        gathering.scatter_with(operation, chosen.table, chosen.place, chosen.indices, values, chosen.mode)
    else:
        given = (chosen.table, values)[: len(operation.loops[0].inputs)]
        apply(operation, given, (chosen.table,), casting="unsafe")
