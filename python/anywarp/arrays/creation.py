"""Making arrays. Without `device`, a new one goes to the current device, and one like another to that one's."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy
from numpy.typing import NDArray

from ..errors import InvalidArgumentError
from . import dlpack, dtypes
from ._native import native, packed_number
from .core import Array, ShapeLike, apply, as_number, empty
from .devices import Device, DeviceLike, as_device
from .dtypes import DType, DTypeLike, as_dtype


def asarray(data: Any, dtype: DTypeLike = None, device: DeviceLike | None = None, *, copy: bool | None = None) -> Array:
    """Arrays and other libraries' tensors are shared where they can be. NumPy arrays, lists and numbers are copied."""
    on_host = isinstance(data, numpy.ndarray) or not hasattr(data, "__dlpack__")
    if on_host and not (copy is False and isinstance(data, numpy.ndarray)):
        if copy is False:
            raise InvalidArgumentError(f"A {type(data).__name__} cannot become an array without a copy.")
        return _uploaded(data, None if dtype is None else as_dtype(dtype), as_device(device))
    array = data if isinstance(data, Array) else dlpack.from_dlpack(data)
    wanted = array.dtype if dtype is None else as_dtype(dtype)
    place = array.device if device is None else Device(device)
    if wanted is array.dtype and place is array.device:
        return array.copy() if copy else array
    if copy is False:
        raise InvalidArgumentError(f"{array.dtype} on {array.device} cannot become {wanted} on {place} without a copy.")
    return array.astype(wanted) if place is array.device else array._copied(wanted, place)


def _uploaded(data: Any, dtype: DType | None, device: Device) -> Array:
    try:
        host = numpy.asarray(data, None if dtype is None or dtype is dtypes.bfloat16 else dtype.name)
    except (OverflowError, ValueError) as error:
        raise InvalidArgumentError(f"The data cannot become an array: {error}") from None
    own = as_dtype(host.dtype)
    if dtype is None:
        dtype = own
    host = numpy.asarray(host, host.dtype.newbyteorder("="), order="C")
    array = empty(host.shape, own, device=device if dtype is own else "cpu")
    native.aw_array_upload(array._handle, host.ctypes.data)
    return array if dtype is own else array._copied(dtype, device)


def array(data: Any, dtype: DTypeLike = None, device: DeviceLike | None = None) -> Array:
    """As `asarray`, but always a copy."""
    return asarray(data, dtype, device, copy=True)


def asnumpy(data: Any) -> NDArray[Any]:
    """Waits for the current stream, and copies. NumPy has no bfloat16, so that comes as float32."""
    if isinstance(data, numpy.ndarray) or not hasattr(data, "__dlpack__"):
        return numpy.asarray(data)
    return asarray(data).get()


def _type_of(number: float) -> DType:
    if isinstance(number, float):
        return dtypes.float64
    return dtypes.bool_ if isinstance(number, bool) else dtypes.int64 if number < 2**63 else dtypes.uint64


def full(shape: ShapeLike, fill_value: Any, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    if dtype is None:
        dtype = fill_value.dtype if hasattr(fill_value, "dtype") else _type_of(as_number(fill_value))
    result = empty(shape, dtype, device=device)
    result[...] = fill_value
    return result


def zeros(shape: ShapeLike, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    return full(shape, 0.0, dtype, device=device)


def ones(shape: ShapeLike, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    return full(shape, 1.0, dtype, device=device)


def empty_like(x: Any, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    x = asarray(x)
    return empty(x.shape, x.dtype if dtype is None else dtype, device=x.device if device is None else device)


def full_like(x: Any, fill_value: Any, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    result = empty_like(x, dtype, device=device)
    result[...] = fill_value
    return result


def zeros_like(x: Any, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    return full_like(x, 0, dtype, device=device)


def ones_like(x: Any, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    return full_like(x, 1, dtype, device=device)


def _ranged(count: int, start: float, step: float, dtype: DTypeLike, device: DeviceLike | None) -> Array:
    result = empty(count, dtype, device=device)
    native.aw_array_fill_range(result._handle, packed_number(start), packed_number(step))
    return result


def _on_host(number: Any) -> Any:
    """A number of Python's or of NumPy's. One of ours becomes NumPy's, and so keeps its type."""
    number = number.get() if isinstance(number, Array) else number
    as_number(number)
    return number[()] if isinstance(number, numpy.ndarray) else number


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """As in NumPy, the first two elements are converted to the type, and their difference is the step of the rest."""
    start, stop, step = ends = tuple(map(_on_host, (0, start, step) if stop is None else (start, stop, step)))
    with numpy.errstate(all="ignore"):
        if step == 0 or not math.isfinite(steps := (stop - start) / step) or not math.isfinite(start):
            raise InvalidArgumentError(f"There is no range from {start} to {stop} in steps of {step}.")
        count = max(math.ceil(steps), int(start < stop if step > 0 else start > stop) if steps == 0 else 0)
        chosen = as_dtype(numpy.result_type(numpy.int64, *map(numpy.asarray, ends)) if dtype is None else dtype)
        head = asarray([as_number(one) for one in (start, start + step)[:count]], chosen, "cpu").get()
        if count <= 2:
            return asarray(head, chosen, device)
        if chosen.kind == "b":
            raise InvalidArgumentError(f"A range of bools has at most 2 elements, not {count}. Use an integer type.")
        if chosen.kind != "f":
            first, second = head.tolist()
            return _ranged(count, first, (second - first + 2**63) % 2**64 - 2**63, chosen, device)
        if chosen is dtypes.bfloat16:  # NumPy has none. Its rounded step would soon be far off
            return _ranged(count, float(start), float(step), chosen, device)
        head = head.astype(numpy.promote_types(head.dtype, numpy.float32))
        result = _ranged(count, float(head[0]), float(head[1] - head[0]), chosen, device)
        for place, computed in enumerate(head[0] + (head[1] - head[0]) * numpy.arange(2, dtype=head.dtype)):
            if computed.tobytes() != head[place].tobytes():
                result[place] = float(head[place])
        return result


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    *,
    endpoint: bool = True,
    dtype: DTypeLike = None,
    device: DeviceLike | None = None,
) -> Array:
    """With NumPy's own steps of rounding, since for an integer type the last bit can decide an element."""
    typed = [end.dtype for end in map(_on_host, (start, stop)) if isinstance(end, numpy.generic)]
    common = numpy.result_type(*typed) if typed else numpy.dtype(float)
    real: numpy.dtype[Any] = common if common.kind == "f" else numpy.dtype(float)
    intervals = operator.index(num) - bool(endpoint)
    with numpy.errstate(all="ignore"):
        first, last = real.type(_on_host(start)), real.type(_on_host(stop))
        length = last - first
        step = length / real.type(intervals) if intervals > 0 else length
    result = _ranged(num, 0, 1, real, device)
    if step == 0 and intervals > 0:  # too small for the type
        result /= intervals
        step = length
    result *= float(step)
    result += float(first)
    if endpoint and num > 1:
        result[-1] = float(last)
    if dtype is not None and as_dtype(dtype).kind in "iu":
        apply(b"floor", (result,), result)
    return result if dtype is None else result.astype(dtype, copy=False)


def eye(
    n_rows: int, n_cols: int | None = None, k: int = 0, dtype: DTypeLike = None, *, device: DeviceLike | None = None
) -> Array:
    """Ones on the diagonal that lies `k` above the main one."""
    result = zeros((n_rows, n_rows if n_cols is None else n_cols), dtype, device=device)
    k = operator.index(k)
    corner = result[max(-k, 0) :, max(k, 0) :]
    corner._view(0, [min(corner.shape)], [result.shape[1] + 1]).fill(1)
    return result
