"""Evenly spaced numbers."""

import math
import operator
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules, views
from ._native import native, packed_number
from .core import Array, as_number, as_shape, new_array
from .creation import asarray, device_among
from .devices import Device, DeviceLike, as_device
from .dtypes import AnyDType, DTypeLike, as_dtype
from .elementwise import floor, log10, power, sign


def ranged(count: int, device: Device, dtype: AnyDType = dtypes.int64, start: float = 0, step: float = 1) -> Array:
    """Element i is start + i * step."""
    if device.is_host and dtype is dtypes.int64 and (start, step) == (0, 1):
        return copying.shared(numpy.arange(count))
    result = new_array(as_shape(count), dtype, device)
    native.aw_array_fill_range(result._handle, packed_number(start), packed_number(step))
    return result


def _on_host(number: Any) -> Any:
    """A number of Python's or of NumPy's. One of ours becomes NumPy's, and so keeps its type."""
    number = number.get() if isinstance(number, Array) else number
    as_number(number)
    return number[()] if isinstance(number, numpy.ndarray) else number


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike = None, *, device: DeviceLike | None = None
) -> Array:
    """As in NumPy, the first two elements are converted to the type, and their difference is the step of the rest."""
    step, place = 1 if step is None else step, as_device(device)
    start, stop, step = ends = tuple(map(_on_host, (0, start, step) if stop is None else (start, stop, step)))
    with numpy.errstate(all="ignore"):
        if step == 0 or not math.isfinite(steps := (stop - start) / step) or not math.isfinite(start):
            raise InvalidArgumentError(f"There is no range from {start} to {stop} in steps of {step}.")
        count = max(math.ceil(steps), int(start < stop if step > 0 else start > stop) if steps == 0 else 0)
        chosen = as_dtype(numpy.result_type(numpy.int64, *map(numpy.asarray, ends)) if dtype is None else dtype)
        if chosen.kind == "c":
            return copying.copy_of(arange(start, stop, step, dtypes.real_of(chosen), device=place), chosen)
        head = asarray([as_number(one) for one in (start, start + step)[:count]], chosen, device="cpu").get()
        if count <= 2:
            return asarray(head, chosen, device=place)
        if chosen.kind == "b":
            raise rules.refusal(
                TypeError, f"A range of bools has at most 2 elements, not {count}. Use an integer type."
            )
        if chosen.kind != "f":
            first, second = head.tolist()
            return ranged(count, place, chosen, first, (second - first + 2**63) % 2**64 - 2**63)
        if chosen is dtypes.bfloat16:  # NumPy has none. Its rounded step would soon be far off
            return ranged(count, place, chosen, float(start), float(step))
        head = head.astype(numpy.promote_types(head.dtype, numpy.float32))
        result = ranged(count, place, chosen, float(head[0]), float(head[1] - head[0]))
        for at, computed in enumerate(head[0] + (head[1] - head[0]) * numpy.arange(2, dtype=head.dtype)):
            if computed.tobytes() != head[at].tobytes():
                result[at] = float(head[at])
        return result


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: DeviceLike | None = None,
) -> Any:
    """With NumPy's own steps of rounding, since for an integer type the last bit can decide an element."""
    if operator.index(num) < 0:
        raise InvalidArgumentError(f"The number of samples is {num}. Use 0 or more.")
    place = device_among(start, stop) if device is None else Device(device)
    # The ends stay on the host if they are numbers, so that the device runs only a few kernels.
    home = Device("cpu") if dtypes.letter_of(start) and dtypes.letter_of(stop) else place
    ends = [one if dtypes.letter_of(one) else asarray(one, device=place) for one in (start, stop)]
    work = dtypes.inexact(dtypes.result_type(*ends))
    first, last = (asarray(one, work, device=home) for one in ends)
    intervals = num - bool(endpoint)
    length = last - first
    step = length / intervals if intervals > 0 else length

    def moved(one: Array) -> Any:
        return one if one.device is place else one.get()[()]

    result = ranged(num, place, dtypes.real_of(work)).reshape(num, *[1] * length.ndim)
    underflows = intervals > 0 and (step == 0).any()
    result = result / intervals * moved(length) if underflows else result * moved(step)
    result += moved(first)
    if endpoint and num > 1:
        result[-1] = moved(last)
    if dtype is not None and as_dtype(dtype).kind in "iu":
        floor(result, out=result)
    result = (
        views.moved(asarray(result, dtype), 0, views.checked_axis(axis, result.ndim))
        if axis
        else asarray(result, dtype)
    )
    if not retstep:
        return result
    return result, math.nan if intervals <= 0 else step.get()[()] if not step.ndim and home.is_host else step


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Array:
    exponents = linspace(start, stop, num, endpoint, device=device_among(start, stop, base))
    if not dtypes.letter_of(base):  # it broadcasts with the ends, and not with the samples
        base = asarray(base, device=exponents.device)
        exponents = exponents[(slice(None), *[None] * (base.ndim - exponents.ndim + 1))]
    result = power(base, exponents)
    return views.moved(asarray(result, dtype), 0, views.checked_axis(axis, result.ndim))


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: DTypeLike = None, axis: int = 0
) -> Array:
    place = device_among(start, stop)
    first, last = asarray(start, device=place), asarray(stop, device=place)
    if not (first.all() and last.all()):
        raise InvalidArgumentError("A geometric sequence cannot include zero.")
    work = dtypes.result_type(first, last, dtypes.float64, *[as_dtype(dtype)] * (dtype is not None))
    turn = sign(asarray(first, work))
    result = logspace(log10(first / turn), log10(last / turn), num, endpoint) * turn
    result[:1] = first
    if endpoint and num > 1:
        result[-1] = last
    return views.moved(asarray(result, dtype), 0, views.checked_axis(axis, result.ndim))
