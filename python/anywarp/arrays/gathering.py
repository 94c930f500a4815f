"""Reads and writes the elements that arrays of indices name, without waiting for the device.

The indices pick from neighbouring axes of a table, from `place` on. What they list has their common shape in the place
of those axes.
"""

import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy

from . import copying, dtypes, rules, views
from .core import Array, derived, new_array, require_writable
from .devices import Stream, current_stream
from .folding import combining, scan
from .host import from_host, host_view, needs_host
from .mapping import is_large, run_map
from .operations import Operation
from .quieting import quietly

# What becomes of an index that is out of range, in the order of OutOfRange in primitives/snippet_map.h.
MODES = ("raise", "wrap", "clip")
TRUSTED = "wrap"  # for indices that are known to be in range

_faults: weakref.WeakKeyDictionary[Stream, Array] = weakref.WeakKeyDictionary()


def default_mode() -> str:
    return "wrap" if rules.as_cupy else "raise"


def out_of_range(index: int, size: int, when: str = "") -> Exception:
    return rules.refusal(IndexError, f"The index {index} is out of range for an axis of {size} elements.{when}")


def check_range(indices: Any, size: int, from_end: bool = True) -> None:
    """Of a NumPy array."""
    for index in (int(indices.max()), int(indices.min())) if indices.size else ():
        if not -size * from_end <= index < size:
            raise out_of_range(index, size)


def _report(fault: Array) -> None:
    found, index, size = copying.download(fault).tolist()
    if found:
        copying.fill(fault, 0)
        raise out_of_range(index, size, " The card found it in an earlier operation, which left that element out.")


def _fault_of(table: Array, mode: str) -> Array:
    """Where a kernel notes a bad index. The next wait for its stream looks there."""
    stream = current_stream(table.device)
    if stream not in _faults:
        _faults[stream] = copying.filled((3,), 0, dtypes.int64, table.device)
    if mode == "raise":
        table.device._checks[stream] = functools.partial(_report, _faults[stream])
    return views.first(_faults[stream])


class _Picks:
    def __init__(self, table: Array, place: int, indices: Sequence[Array], mode: str) -> None:
        self.table, self.place, self.indices, self.mode = table, place, indices, mode
        shape, self.end = table._view.shape, place + len(indices)
        self.sizes = shape[place : self.end]
        try:
            self.picked = views.common_shape(*[one._view.shape for one in indices])
        except ValueError as error:
            raise rules.refusal(IndexError, f"The indices do not fit together. {error}") from None
        self.shape = (*shape[:place], *self.picked, *shape[self.end :])
        if 0 in self.sizes and 0 not in self.picked:
            raise rules.refusal(IndexError, "An axis of no elements cannot be indexed.")

    def host_key(self) -> tuple[Any, ...]:
        """Within range."""
        key: list[Any] = [slice(None)] * self.place
        for one, size in zip(self.indices, self.sizes, strict=True):
            index = host_view(one)
            least, most = (int(index.min()), int(index.max())) if index.size else (0, -1)
            if least < (0 if self.mode == "clip" else -size) or most >= size:
                if self.mode == "raise":
                    raise out_of_range(most if most >= size else least, size)
                index = index.astype(numpy.int64)
                index = index % size if self.mode == "wrap" else index.clip(0, size - 1)
            key.append(index)
        return (*key, ...)

    def _finding(self, indices: Sequence[Array], mode: int) -> tuple[str, dict[str, Any]]:
        """The code that sets `offset`, and its inputs."""
        code = "Long offset = 0;\n"
        given: dict[str, Any] = {"mode": numpy.int64(mode)}
        steps = self.table._steps[self.place :]
        for n, (index, size, step) in enumerate(zip(indices, self.sizes, steps, strict=False)):
            code += f"offset = offset_along(offset, index{n}, size{n}, step{n}, mode, fault);\n"
            # Small arrays of every type of index share a kernel.
            wide = index if is_large(index.size, index.device) else copying.converted(index, dtypes.int64)
            given |= {f"index{n}": wide, f"size{n}": numpy.int64(size), f"step{n}": numpy.int64(step)}
        return code, given

    def offsets(self) -> Array:
        """In elements, from the start of the picked axes."""
        offsets = new_array(self.picked, dtypes.int64, self.table.device)
        finding, given = self._finding(self.indices, MODES.index(self.mode))
        fault = {"fault": _fault_of(self.table, self.mode)}
        run_map(finding + "out = offset", self.picked, offsets.device, given, {"out": offsets}, fault)
        return offsets

    def last_offsets(self) -> Array:
        """With kNoOffset wherever a later index has the same. array_last_places.h finds those."""
        offsets, device = self.offsets(), self.table.device
        kept = new_array(self.picked, dtypes.int64, device)
        bits = offsets.size.bit_length() + 1
        slots = copying.filled((1 << bits,), 0, dtypes.uint32, device)
        code = (
            "const LastPlaces last = {offsets, slots, 0, bits};\nif (filling) enter_place(last, i);\n"
            "out = !filling && is_last_place(last, i) ? offsets[i] : kNoOffset"
        )
        pointers = {"offsets": views.first(offsets), "slots": views.first(slots)}
        for filling in (True, False):
            numbers = {"bits": numpy.int32(bits), "filling": numpy.bool_(filling)}
            run_map(code, (kept.size,), device, numbers, {"out": copying.flat(kept)}, pointers)
        return kept

    def run(
        self,
        code: str,
        table: Array,
        inputs: dict[str, Any],
        outputs: dict[str, Array],
        preamble: str = "",
        offsets: Array | None = None,
    ) -> None:
        """`code` gets `table`, which points to the start of the picked axes, and the `offset` from there."""
        if offsets is None and len(self.indices) > 1:
            offsets = self.offsets()
        index, mode = (self.indices[0], MODES.index(self.mode)) if offsets is None else (offsets, len(MODES))
        finding, given = self._finding([derived(index, index._view[(..., *[None] * (table.ndim - self.end))])], mode)
        strides = (*table.strides[: self.place], *[0] * len(self.picked), *table.strides[self.end :])
        pointers = {"table": views.restrided(table, self.shape, strides), "fault": _fault_of(table, self.mode)}
        run_map(finding + code, self.shape, table.device, given | inputs, outputs, pointers, preamble)


def _has_whole_words(table: Array) -> bool:
    """Whether its rows can be moved 8 bytes at a time."""
    *pitches, step = table.strides
    return step == table.itemsize < 8 and math.gcd(table.data_ptr, table.shape[-1] * step, *pitches) % 8 == 0


def _in_words(array: Array) -> Array:
    *others, length = array.shape
    shape, strides = (*others, length * array.itemsize // 8), (*array.strides[:-1], 8)
    return derived(array, array._memory.layout(array.data_ptr, shape, dtypes.uint64, strides))


def gather(table: Array, place: int, indices: Sequence[Array], mode: str) -> Array:
    picks = _Picks(table, place, indices, mode)
    if table.on_host:
        key = picks.host_key()
        listed = (
            table._view.take(key[place].astype(numpy.intp, copy=False), place)
            if len(indices) == 1
            else table._view[key]
        )
        return copying.shared(numpy.asarray(listed, table._view.dtype, order="C"))
    result = new_array(picks.shape, table.dtype, table.device)
    code = "out = offset == kNoOffset ? out_type{} : table[offset]"
    source, target = views.as_bits(table), views.as_bits(result)
    if picks.end < table.ndim and is_large(result.size, table.device) and _has_whole_words(table):
        source, target = _in_words(source), _in_words(target)
    _Picks(source, place, indices, mode).run(code, source, {}, {"out": target})
    return result


def _prepared(table: Array, place: int, indices: Sequence[Array], values: Array, mode: str) -> tuple[_Picks, Array]:
    """Neither the indices nor the values may change while the table is written."""
    require_writable(table)
    values, *indices = [copying.copy_of(one) if views.overlaps(one, table) else one for one in (values, *indices)]
    picks = _Picks(table, place, indices, mode)
    extra = values.ndim - len(picks.shape)
    if extra > 0 and set(values.shape[:extra]) == {1}:
        values = derived(values, values._view[(0,) * extra + (...,)])
    return picks, views.spread(values, picks.shape)


def scatter(
    table: Array, place: int, indices: Sequence[Array], values: Array, mode: str, distinct: bool = False
) -> None:
    """Where an index repeats, its last value wins. It is faster if the caller knows that they are `distinct`."""
    picks, values = _prepared(table, place, indices, copying.converted(values, table.dtype), mode)
    if table.on_host:
        table._view[picks.host_key()] = values._view
        return
    varies = any(size > 1 and step for size, step in zip(picks.picked, values.strides[place:], strict=False))
    offsets = picks.last_offsets() if varies and values.size and not (distinct or rules.as_cupy) else None
    code = "if (offset != kNoOffset) table[offset] = value"
    picks.run(code, views.as_bits(table), {"value": views.as_bits(values)}, {}, offsets=offsets)


def scatter_with(
    operation: Operation, table: Array, place: int, indices: Sequence[Array], values: Array, mode: str
) -> None:
    """table[indices] = operation(table[indices], values), once for each time that an index occurs.

    The operation works in the type of `values`.
    """
    picks, values = _prepared(table, place, indices, values, mode)
    work = dtypes.computed(values.dtype)
    adds = operation.builtin == b"add" and table.dtype == work and table.itemsize >= 4
    if operation.numpys and (needs_host(table.device, work, table.dtype) or (table.itemsize > 8 and not adds)):
        changed = host_view(table)
        given = [host_view(values)][: operation.numpys.nin - 1]
        quietly(operation.numpys.at, changed, picks.host_key()[:-1], *given)
        if changed is not table._view:
            copying.assign(table, from_host(changed, table.device))
        return
    change = "[&](table_type old) { return convert<table_type>(combine(convert<value_type>(old), value)); }"
    code = "add_atomically(table + offset, value)" if adds else f"change_atomically(table + offset, {change})"
    picks.run(
        f"if (offset != kNoOffset) {code}", table, {"value": values}, {}, "" if adds else combining(operation, work)
    )


def places_of(mask: Array, add: Operation) -> Array:
    """Where a bool array is true, in row-major order. It waits, since the result's size depends on that."""
    if mask.on_host:
        return copying.shared(numpy.flatnonzero(mask._view))
    mask = copying.flat(mask)
    counts = scan(add, mask, 0, dtypes.uint32 if mask.size < 2**32 else dtypes.uint64)
    total = int(copying.download(views.along(counts, 0, -1))) if mask.size else 0
    places = new_array((total,), dtypes.int64, mask.device)
    if total:
        pointers = {"places": views.first(places)}
        run_map(
            "if (set) places[count - 1] = i", mask.shape, mask.device, {"set": mask, "count": counts}, pointers=pointers
        )
    return places
