"""Reductions and scans by a function of two operands. Nothing here waits for the device."""

import math
from typing import Any

import numpy

from . import copying, dtypes, views
from ._native import made_by, native, packed
from .builtin import ADD
from .core import Array, adopt, derived, new_array
from .dtypes import AnyDType, bfloat16
from .host import from_host, host_view, needs_host
from .launching import THREADS, Kernel, c_type, target_of
from .mapping import run_map
from .memory import MOST_AXES
from .operations import Operation
from .quieting import quietly

_LIBRARYS = {
    b"add": b"sum",
    b"multiply": b"prod",
    b"minimum": b"min",
    b"maximum": b"max",
    b"logical_or": b"any",
    b"logical_and": b"all",
}
_LONG_SUM = 1 << 16  # NumPy adds the elements of columns one by one, and in float32 longer sums lose digits
_SHORTEST_ROW = 8  # that a block scans together
_BLOCKS_PER_CORE = 8
_THREADS_PER_CORE = 2048
_LEAST_SPAN = 32  # of a thread that takes a piece of a column


def combining(operation: Operation, work: AnyDType) -> str:
    """Defines combine(Work, Work), for namespace anywarp::arrays."""
    names = "in0_type", "in1_type", "out0_type", "in0_stored", "in1_stored", "out0_stored"
    return (
        f"{''.join(f'using {name} = {c_type(work)}; ' for name in names)}\n{operation.preamble}\n"
        "AW_DEVICE out0_type combine(const in0_type in0, const in1_type in1) {\n"
        f"out0_type out0;\n{operation.snippet(work)};\nreturn out0;\n}}"
    )


def _lines(array: Array, axis: int) -> tuple[int, int, int]:
    shape = array._view.shape
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _walk(
    operation: Operation, source: Array, axis: int, dtype: AnyDType, scans: bool, centres: Array | None = None
) -> Array:
    """The scan of a dense array along an axis, or its totals as [outer, 1, inner]. primitives/scan.h has the steps."""
    device, work = source.device, dtypes.computed(dtype)
    outer, length, inner = _lines(source, axis)
    cores = target_of(device).cores
    types: dict[str, Any] = {"In": c_type(source.dtype), "Work": c_type(work), "Out": c_type(dtype)}
    types["preamble"] = f"namespace arrays {{\n{combining(operation, work)}\n}}"
    types |= {"kCentred": centres is not None, "Centre": c_type(work if centres is None else centres.dtype)}
    items = min(16, 64 // work.itemsize)
    tile = THREADS * items
    by_rows = inner == 1 and operation.reorderable and length >= (_SHORTEST_ROW if scans else THREADS)
    if by_rows:
        stage = THREADS * (items + 3) * work.itemsize
        kernel = Kernel("arrays/primitives/array_scan_rows", shared_bytes=stage, kItems=items, **types)
        pieces = min(-(-length // tile), max(_BLOCKS_PER_CORE * cores // outer, 1))
        span = length if pieces == 1 else -(-length // (pieces * tile)) * tile
        span = tile // length * length if scans and length < tile else span
    else:
        kernel = Kernel("arrays/primitives/array_scan_columns", **types)
        pieces = min(_THREADS_PER_CORE * cores // (outer * inner), length // _LEAST_SPAN) * operation.reorderable
        span = -(-length // max(pieces, 1))
    pieces = -(-length // span)
    if not by_rows:
        blocks = -(-outer * pieces * inner // THREADS)
    else:
        blocks = -(-outer * length // span) if span > length else outer * pieces
    sizes = outer, length, inner, span, pieces
    totals = None
    if pieces > 1 or not scans:
        totals = new_array((outer, pieces, inner), work, device)
        kernel(device, blocks, source, None, totals, centres, *sizes)
        if pieces > 1 and not (scans and by_rows):
            totals = _walk(operation, totals, 1, work, scans)
        if not scans:
            return totals
    result = new_array(source._view.shape, dtype, device)
    kernel(device, blocks, source, result, totals, None, *sizes)
    return result


def _host_type(operation: Operation, dtype: AnyDType) -> AnyDType:
    return dtypes.computed(dtype) if operation.reorderable or dtype is bfloat16 else dtype


def _in_loop_type(array: Array, dtype: AnyDType) -> Array:
    """Converted, unless a kernel gets the same values by converting as it loads."""
    return array if dtypes.can_cast(array.dtype, dtype) else copying.converted(array, dtype)


def _returned(values: Any, like: Array, dtype: AnyDType) -> Array:
    return copying.converted(from_host(numpy.asarray(values, order="C"), like.device), dtype)


def reduced_natively(name: bytes, array: Array, axes: views.Shape, dtype: AnyDType) -> Array:
    """One of aw_array_reduce's, whose result has `dtype`. The axes are dropped."""
    shape = tuple(size for axis, size in enumerate(array._view.shape) if axis not in axes)
    handle = made_by(native.aw_array_reduce, name, array._handle, packed(axes), len(axes), False)
    return adopt(handle, array.device, shape, dtype)


def fold(operation: Operation, array: Array, axes: views.Shape, dtype: AnyDType) -> Array:
    """The axes, which have elements, are dropped. Each element is first converted to `dtype`."""
    shape, name = array._view.shape, _LIBRARYS.get(operation.builtin or b"")
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    result_shape, length = tuple(shape[axis] for axis in kept), math.prod(shape[axis] for axis in axes)
    if 0 in result_shape:
        return new_array(result_shape, dtype, array.device)
    array = _in_loop_type(array, dtype)
    if operation.numpys and needs_host(array.device, dtype, array.dtype):
        wide = _host_type(operation, dtype)
        if name == b"sum" and length > _LONG_SUM and array.size > length and wide.char in "fF":
            wide = dtypes.promote_types(wide, dtypes.float64)
        return _returned(quietly(operation.numpys.reduce, host_view(array), axes, wide), array, dtype)
    if name and dtype.kind != "c" and array.ndim <= MOST_AXES:
        is_count = name in (b"sum", b"prod") and dtype.kind != "f"  # the library counts in 64 bits, and wraps
        source = array if is_count else copying.converted(array, dtype)
        made = (dtypes.uint64 if source.dtype.kind == "u" else dtypes.int64) if is_count else dtype
        return copying.converted(reduced_natively(name, source, axes, made), dtype)
    return copying.converted(_totals(operation, array, axes, dtype), dtype)


def _totals(
    operation: Operation, array: Array, axes: views.Shape, dtype: AnyDType, centres: Array | None = None
) -> Array:
    """On a card. The axes become one, which needs a copy unless they are neighbours in a dense array."""
    shape, kept = array._view.shape, [axis for axis in range(array.ndim) if axis not in axes]
    sizes, place = tuple(shape[axis] for axis in kept), sum(axis < min(axes, default=0) for axis in kept)
    lined = views.permuted(array, [*kept[:place], *sorted(axes), *kept[place:]])
    lined = copying.with_shape(
        lined, (math.prod(sizes[:place]), array.size // math.prod(sizes), math.prod(sizes[place:]))
    )
    totals = _walk(operation, copying.dense(lined), 1, dtype, False, centres)
    return derived(totals, totals._view.reshape(sizes))


def squared_distances(array: Array, axes: views.Shape, centres: Array) -> Array:
    """Summed over the axes, in one pass of a card. `centres` is dense, with an element for each result."""
    return _totals(ADD, array, axes, dtypes.real_of(centres.dtype), centres)


def scan(operation: Operation, array: Array, axis: int, dtype: AnyDType) -> Array:
    """Running totals along an axis."""
    if not array.size:
        return new_array(array._view.shape, dtype, array.device)
    array = _in_loop_type(array, dtype)
    if operation.numpys and needs_host(array.device, dtype, array.dtype):
        values = quietly(operation.numpys.accumulate, host_view(array), axis, _host_type(operation, dtype))
        return _returned(values, array, dtype)
    return _walk(operation, copying.dense(array), axis, dtype, scans=True)


_SEGMENTS = """
const Long begin = larger_of(0LL, smaller_of(start, length - 1));
out = convert<out_type>(values[begin * stride]);
for (Long at = begin + 1; at < smaller_of(end, length); ++at) out = combine(out, convert<out_type>(values[at * stride]))
"""


def fold_segments(operation: Operation, array: Array, starts: Array, axis: int, dtype: AnyDType) -> Array:
    """As ufunc.reduceat. `starts` are int64. On a card, one that is out of range is moved into it."""
    array, device = _in_loop_type(array, dtype), array.device
    if operation.numpys and needs_host(device, dtype, array.dtype):
        given = host_view(array), host_view(starts), axis, _host_type(operation, dtype)
        return _returned(quietly(operation.numpys.reduceat, *given), array, dtype)
    shape, length = array._view.shape, array._view.shape[axis]
    result = new_array((*shape[:axis], starts.size, *shape[axis + 1 :]), dtype, device)
    if not result.size:
        return result
    ends = copying.filled(starts.shape, length, dtypes.int64, device)
    copying.assign(views.along(ends, 0, slice(-1)), views.along(starts, 0, slice(1, None)))
    column = (..., *[None] * (array.ndim - axis - 1))
    inputs = {
        "start": derived(starts, starts._view[column]),
        "end": derived(ends, ends._view[column]),
        "length": numpy.int64(length),
        "stride": numpy.int64(array._steps[axis]),
    }
    preamble = combining(operation, dtypes.computed(dtype))
    pointers = {"values": views.along(array, axis, slice(1))}
    run_map(_SEGMENTS, result.shape, device, inputs, {"out": result}, pointers, preamble)
    return result
