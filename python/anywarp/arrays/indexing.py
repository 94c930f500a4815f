"""array[key], as NumPy means it. Integers and slices make a view; arrays of indices and masks then pick from that."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import creation, dtypes
from ._native import native, packed
from .core import Array, apply


class BadIndexError(InvalidArgumentError, IndexError):
    """A key does not suit its array."""


def _as_tuple(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _entries(array: Array, key: Any) -> list[Any]:
    """Each is an integer, a slice, None, an ellipsis, an array of integers on the device, or a mask on the host."""
    entries = []
    for entry in _as_tuple(key):
        if isinstance(entry, (list, tuple, range)):
            entry = numpy.asarray(entry, None if len(entry) else numpy.int64)
        if getattr(entry, "ndim", 0) > 0:
            is_mask = entry.dtype == dtypes.bool_.name
            entry = creation.asnumpy(entry) if is_mask else creation.asarray(entry, device=array.device)
        elif not (entry is None or entry is ... or isinstance(entry, slice)):
            entry = _integer(entry)
        entries.append(entry)
    return entries


def _integer(entry: Any) -> int:
    if not isinstance(entry, (bool, numpy.bool_)):
        with contextlib.suppress(TypeError):
            return operator.index(entry)
    raise BadIndexError(f"{entry!r} is no index. Use integers, slices, None, ..., or arrays of integers or bools.")


class _Selection:
    """`view` has first the axes that `indices` pick from. The axes of the indices belong at `place` in the result."""

    def __init__(self, array: Array, key: Any) -> None:
        entries = _entries(array, key)
        named = sum(e.ndim if isinstance(e, numpy.ndarray) else e is not None and e is not ... for e in entries)
        if named > array.ndim or sum(entry is ... for entry in entries) > 1:
            raise BadIndexError(f"The key has more indices, or ellipses, than an array of shape {array.shape} takes.")
        self.indices: list[Array] = []
        self.place = 0
        axes = list(zip(array.shape, array._steps, strict=True))[::-1]  # (size, step) of those not yet named
        first, picked, kept = 0, [], []
        for entry in entries:
            if isinstance(entry, slice):
                size, step = axes.pop()
                chosen = range(*entry.indices(size))
                first += chosen.start * step if chosen else 0
                kept.append((len(chosen), step * chosen.step if len(chosen) > 1 else step))
            elif isinstance(entry, int):
                size, step = axes.pop()
                if not -size <= entry < size:
                    raise BadIndexError(f"The index {entry} is out of range for an axis of {size} elements.")
                first += entry % size * step
            elif entry is None:
                kept.append((1, 1))
            elif entry is ...:
                kept += [axes.pop() for _ in range(array.ndim - named)]
            else:
                self.place = len(kept)
                picked += [axes.pop() for _ in range(1 if isinstance(entry, Array) else entry.ndim)]
                self._add_indices(array, entry, tuple(size for size, _ in picked))
        # Beside arrays, integers count as indices too. If anything stands between two indices, their axes come first.
        positions = [at for at, entry in enumerate(entries) if isinstance(entry, (int, Array, numpy.ndarray))]
        if positions and positions[-1] - positions[0] >= len(positions):
            self.place = 0
        layout = picked + kept + axes[::-1]
        self.view = array._view(first, [size for size, _ in layout], [step for _, step in layout])

    def _add_indices(self, array: Array, entry: Any, sizes: tuple[int, ...]) -> None:
        if isinstance(entry, Array):
            self.indices.append(entry)
        elif entry.shape == sizes[-entry.ndim :]:
            self.indices += [creation.asarray(places, device=array.device) for places in numpy.nonzero(entry)]
        else:
            raise BadIndexError(f"A mask of shape {entry.shape} does not fit axes of {sizes[-entry.ndim :]}.")

    def handles(self) -> tuple[bytes, int]:
        return packed([index._handle for index in self.indices]), len(self.indices)

    def order(self) -> list[int]:
        """For each axis of NumPy's result, the axis of the library's."""
        picked = max(index.ndim for index in self.indices)
        others = list(range(picked, picked + self.view.ndim - len(self.indices)))
        return [*others[: self.place], *range(picked), *others[self.place :]]


@contextlib.contextmanager
def _as_index_errors() -> Iterator[None]:
    try:
        yield
    except InvalidArgumentError as error:
        raise BadIndexError(*error.args) from None


def get(array: Array, key: Any) -> Array:
    selection = _Selection(array, key)
    if not selection.indices:
        # One element is a value, as in NumPy: `a[0], a[1] = a[1], a[0]` must swap. With an ellipsis it is a view.
        is_element = not selection.view.shape and not any(entry is ... for entry in _as_tuple(key))
        return selection.view.copy()._result_as(array.dtype) if is_element else selection.view
    with _as_index_errors():
        return selection.view._derive(native.aw_array_take, *selection.handles()).transpose(selection.order())


def _with_rank(value: Array, rank: int) -> Array:
    """Adds or drops leading axes of one element."""
    if any(size != 1 for size in value.shape[: max(value.ndim - rank, 0)]):
        raise InvalidArgumentError(f"Values of shape {value.shape} cannot be assigned to {rank} axes.")
    return value if value.ndim == rank else value.reshape(((1,) * rank + value.shape)[value.ndim :])


def assign(array: Array, key: Any, value: Any) -> None:
    is_number = isinstance(value, (int, float))
    if is_number and isinstance(key, Array) and key.dtype is dtypes.bool_ and key.shape == array.shape:
        filler = creation.full((), value, array.dtype, device=array.device)
        apply(b"where", (key.to_device(array.device), filler, array), array)  # no need for the host to see the mask
        return
    selection = None if key is ... else _Selection(array, key)
    if selection is not None and selection.indices:
        order = selection.order()
        values = _with_rank(creation.asarray(value, array.dtype, array.device), len(order))
        values = values.transpose([order.index(axis) for axis in range(len(order))])
        with _as_index_errors():
            native.aw_array_put(selection.view._handle, *selection.handles(), values._handle)
        return
    target = array if selection is None else selection.view
    if is_number:
        target.fill(value)
    else:
        values = value if isinstance(value, Array) else creation.asarray(value, array.dtype, array.device)
        values = _with_rank(values, target.ndim)
        native.aw_array_copy(target._handle, values._handle)
