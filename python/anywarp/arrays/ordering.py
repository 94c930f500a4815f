"""Sorting, and searching what is sorted. Every sort is stable, NaNs come last, and nothing waits for the device."""

from collections.abc import Sequence
from typing import Any

import numpy

from ..errors import InvalidArgumentError, UnsupportedError
from . import copying, dtypes, folding, rules, views
from .builtin import ADD
from .core import Array, as_integers, as_value, new_array
from .creation import asarray, operands, together, with_axis
from .dtypes import AnyDType
from .elementwise import isnan
from .host import array_from_host, from_host, host_view, needs_host
from .launching import THREADS, Kernel, c_type, target_of
from .mapping import run_map
from .picking import take, take_along_axis
from .shapes import atleast_1d, flip

_SHORT_ROW = 2048  # that a block sorts in shared memory
_BLOCKS_PER_CORE = 12
_DIGIT_BITS = 8


def _mark(dtype: AnyDType) -> int:
    """SortArguments::mark in primitives/sort.h."""
    if dtype.kind == "f":
        return 0x7F80 if dtype is dtypes.bfloat16 else int.from_bytes(dtype.type("inf").tobytes(), "little")
    return 1 << 8 * dtype.itemsize - 1 if dtype.kind == "i" else 0


def _sort_rows(keys: Array, wants_places: bool) -> tuple[Array, Any]:
    """Along the last axis of a dense real array on a card: the sorted keys, and maybe their places as uint32."""
    device, shape, length = keys.device, keys.shape, keys.shape[-1]
    if length >= 2**31:
        raise UnsupportedError(f"A card sorts fewer than 2**31 elements along an axis, not {length}.")
    rows, mark = keys.size // length, _mark(keys.dtype)
    types: dict[str, Any] = {"Bits": c_type(dtypes.bits_of(keys.dtype)), "kFloat": keys.dtype.kind == "f"}

    def buffers() -> tuple[Array, Any]:
        return new_array(shape, keys.dtype, device), new_array(shape, dtypes.uint32, device) if wants_places else None

    if length <= _SHORT_ROW:
        span, (ordered, places) = 1 << (length - 1).bit_length(), buffers()
        kernel = Kernel("arrays/primitives/array_sort_short", kSlots=_SHORT_ROW, **types)
        kernel(device, -(-rows * span // _SHORT_ROW), keys, ordered, None, places, None, rows, length, span, 1, 0, mark)
        return ordered, places

    items = min(16, 96 // (keys.itemsize + 4 * wants_places))  # so that a tile takes at most 24 KiB
    tile = THREADS * items
    span = -(-length // (tile * max(_BLOCKS_PER_CORE * target_of(device).cores // rows, 1))) * tile
    pieces = -(-length // span)
    count = Kernel("arrays/primitives/array_sort_count", **types)
    move = Kernel("arrays/primitives/array_sort_move", kItems=items, kPlaces=wants_places, **types)
    counts = new_array((rows, pieces << _DIGIT_BITS), dtypes.uint32, device)
    source, sides = (keys, None), [buffers() for _ in range(min(keys.itemsize, 2))]
    for digit in range(keys.itemsize):
        target, sizes = sides[digit % 2], (rows, length, span, pieces, digit * _DIGIT_BITS, mark)
        count(device, rows * pieces, source[0], None, None, None, counts, *sizes)
        totals = folding.scan(ADD, counts, 1, dtypes.uint32)
        move(device, rows * pieces, source[0], target[0], source[1], target[1], totals, *sizes)
        source = target
    return source


def _order_along_last(keys: Sequence[Array]) -> Array:
    """The last key decides first."""
    order = None
    for key in keys:
        if key.dtype.kind == "c":
            parts = [key.imag, key.real, isnan(key.real) * numpy.uint8(2) + isnan(key.imag)]
        else:
            parts = [key]
        for part in parts:
            part = part if order is None else take_along_axis(part, order, -1)
            places = copying.converted(_sort_rows(copying.dense(part), True)[1], dtypes.int64)
            order = places if order is None else take_along_axis(order, places, -1)
    assert order is not None
    return order


def _check_kind(kind: str | None) -> None:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise InvalidArgumentError(f"There is no sort of the kind {kind!r}. Leave it out: every sort is stable.")


def argsort(
    a: Any, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool | None = None
) -> Array:
    _check_kind(kind)
    array, axis = with_axis(atleast_1d(a), axis)
    if descending:  # so that equal elements keep their order
        return array.shape[axis] - 1 - flip(argsort(flip(array, axis), axis), axis)
    if array.on_host or not array.size:
        return from_host(numpy.ascontiguousarray(host_view(array).argsort(axis, kind="stable")), array.device)
    return copying.dense(views.moved(_order_along_last([views.moved(array, axis, -1)]), -1, axis))


def sort(
    a: Any, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False, stable: bool | None = None
) -> Array:
    _check_kind(kind)
    array, axis = with_axis(a, axis)
    if descending:
        return copying.dense(flip(sort(flip(array, axis), axis, kind, stable=stable), axis))
    if array.on_host or not array.size:
        values = numpy.array(host_view(array), order="C")
        values.sort(axis, kind="stable" if stable or kind == "stable" else None)  # only -0.0 shows the difference
        return copying.converted(from_host(values, array.device), array.dtype)
    if array.dtype.kind == "c":
        return take_along_axis(array, argsort(array, axis), axis)
    return copying.dense(views.moved(_sort_rows(copying.dense(views.moved(array, axis, -1)), False)[0], -1, axis))


def lexsort(keys: Any, axis: int = -1) -> Array:
    """The order by several keys, of which the last decides first."""
    if isinstance(keys, Array) and not keys.ndim:
        raise rules.refusal(TypeError, "lexsort needs a sequence of keys.")
    arrays = together(*keys)
    if not arrays:
        raise rules.refusal(TypeError, "lexsort needs at least one key.")
    if len({one.shape for one in arrays}) > 1:
        raise InvalidArgumentError(f"The keys must have one shape, not {[one.shape for one in arrays]}.")
    if arrays[0].on_host or arrays[0].size <= 1:
        return array_from_host(numpy.lexsort, arrays, axis)
    axis = views.checked_axis(axis, arrays[0].ndim)
    return copying.dense(views.moved(_order_along_last([views.moved(one, axis, -1) for one in arrays]), -1, axis))


def sort_complex(a: Any) -> Array:
    ordered = sort(a)
    is_narrow = ordered.dtype.char in "bBhHF"
    return copying.converted(ordered, dtypes.complex64 if is_narrow else dtypes.complex128)


def _check_kth(a: Any, kth: Any, axis: int | None) -> None:
    array, axis = with_axis(a, axis)
    for place in as_integers(kth):
        if not -array.shape[axis] <= place < array.shape[axis] and array.size:
            raise InvalidArgumentError(f"kth is {place}, but the axis has {array.shape[axis]} elements.")


def partition(a: Any, kth: Any, axis: int | None = -1) -> Array:
    """A card sorts the whole axis."""
    _check_kth(a, kth, axis)
    array = asarray(a)
    if array.on_host and array.dtype is not dtypes.bfloat16:
        return array_from_host(numpy.partition, array, as_integers(kth), axis)
    return sort(array, axis)


def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Array:
    _check_kth(a, kth, axis if asarray(a).ndim else None)
    array = asarray(a)
    return array_from_host(numpy.argpartition, array, as_integers(kth), axis) if array.on_host else argsort(array, axis)


_SEARCH = """
Long low = 0, high = count;
while (low < high) {
  const Long middle = (low + high) / 2;
  const value_type seen = convert<value_type>(table[middle]);
  (right ? !sorts_before(value, seen) : sorts_before(seen, value)) ? low = middle + 1 : high = middle;
}
out = low
"""


def searchsorted(a: Any, v: Any, /, side: str = "left", sorter: Any = None) -> Array:
    table, values, sorter = operands(asarray(a), v, sorter)
    values = asarray(values, device=table.device)
    if table.ndim != 1 or side not in ("left", "right"):
        raise InvalidArgumentError(f"searchsorted takes one axis and 'left' or 'right', not {table.ndim} and {side!r}.")
    if sorter is not None:
        if sorter.dtype.kind not in "iu":
            raise rules.refusal(TypeError, f"`sorter` holds integers, not {sorter.dtype}.")
        if sorter.shape != table.shape:
            raise InvalidArgumentError(f"`sorter` has the shape {sorter.shape}, but the array has {table.shape}.")
        table = take(table, sorter)
    dtype = dtypes.result_type(table, values)
    if needs_host(table.device, dtype):
        return array_from_host(numpy.searchsorted, table, values, side)
    result = new_array(values.shape, dtypes.int64, table.device)
    inputs = {"value": values, "count": numpy.int64(table.size), "right": numpy.bool_(side == "right")}
    pointers = {"table": views.first(copying.dense(table) if table.size else new_array((1,), dtype, table.device))}
    run_map(_SEARCH, values.shape, table.device, inputs, {"out": result}, pointers, types={"value": dtype})
    return as_value(result)
