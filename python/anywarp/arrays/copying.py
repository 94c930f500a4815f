"""Moving and converting elements: within a device, between two, and to and from NumPy."""

import warnings
from typing import Any

import numpy
from numpy.typing import NDArray

from ..errors import InvalidArgumentError
from . import dtypes, rules, views
from ._native import native, packed_number
from .core import Array, derived, new_array, over, require_writable
from .devices import Device, current_stream
from .dtypes import AnyDType, bfloat16
from .memory import MOST_AXES, NUMPYS
from .quieting import quiet

# ---- Within a device ----


def _copy_real(to: Array, source: Array) -> None:
    parts = [[to, source]] if to.ndim <= MOST_AXES else views.in_few_axes([to, source])
    for target, values in parts:
        native.aw_array_copy(target._handle, values._handle)


def _copy_from_complex(to: Array, source: Array) -> None:
    if to.dtype == source.dtype == dtypes.complex64 and not to.on_host:
        _copy_real(views.as_bits(to), views.as_bits(source))
    elif to.dtype.kind == "c":
        _copy_real(views.as_pairs(to), views.as_pairs(source))
    elif to.dtype.kind == "b":
        parts = copy_of(views.as_pairs(source), dtypes.bool_)
        _copy_real(to, views.along(views.as_type(parts, dtypes.uint16), source.ndim, 0))
    else:
        warnings.warn("Casting complex values to real discards the imaginary part", rules.ComplexWarning, stacklevel=4)
        _copy_real(to, derived(source, source._view.real))


def assign(to: Array, source: Array) -> None:
    """to[...] = source, broadcast and converted. They may overlap, and may be on two devices."""
    require_writable(to)
    shape, given = to._view.shape, source._view.shape
    if given != shape:
        if len(given) > len(shape) and set(given[: len(given) - len(shape)]) == {1}:
            source = derived(source, source._view[(0,) * (len(given) - len(shape)) + (...,)])
        views.spread_strides(source._view.shape, source.strides, shape)
    if to.device is not source.device:
        source = upload(download(source), to.device)
    if to.on_host and (to.dtype is bfloat16) == (source.dtype is bfloat16):
        quiet().run(numpy.copyto, to._view, source._view, "unsafe")
    elif source.dtype.kind == "c":
        _copy_from_complex(to, source)
    elif to.dtype.kind == "c":
        _copy_real(derived(to, to._view.real), source)
        fill(derived(to, to._view.imag), 0)
    else:
        _copy_real(to, source)


def typed(number: Any, dtype: AnyDType) -> Any:
    """A number as a NumPy scalar of that type. A Python number that an integer type cannot hold is refused."""
    if isinstance(number, numpy.generic | numpy.ndarray):
        return quiet().run(number.astype, dtype)[()]
    if isinstance(number, complex) and dtype.kind not in "cb":
        raise rules.refusal(TypeError, f"{dtype} cannot hold the complex number {number}.")
    if dtype.kind in "iu":
        least = -(1 << 8 * dtype.itemsize - 1) if dtype.kind == "i" else 0
        if not least - 1 < number < least + (1 << 8 * dtype.itemsize):
            message = f"{number} is out of range for {dtype}. Use a wider type, or a float."
            raise InvalidArgumentError(message) if number != number else rules.refusal(OverflowError, message)
        return dtype.type(int(number))
    return quiet().run(dtype.type, number)


def fill(to: Array, number: Any) -> None:
    require_writable(to)
    value = typed(number, dtypes.float64 if to.dtype is bfloat16 else to.dtype)
    if to.on_host and to.dtype is not bfloat16:
        to._view.fill(value)
    elif to.dtype.kind != "c":
        for (part,) in [[to]] if to.ndim <= MOST_AXES else views.in_few_axes([to]):
            native.aw_array_fill(part._handle, packed_number(value.item()))
    elif value.real.tobytes() == value.imag.tobytes():
        fill(views.as_pairs(to), value.real)
    else:
        fill(derived(to, to._view.real), value.real)
        fill(derived(to, to._view.imag), value.imag)


def filled(shape: views.Shape, number: Any, dtype: AnyDType, device: Device) -> Array:
    made = new_array(shape, dtype, device)
    fill(made, number)
    return made


def copy_of(array: Array, dtype: AnyDType = None, order: str = "C", device: Device | None = None) -> Array:
    chosen = array.dtype if dtype is None else dtype
    made = new_array(array._view.shape, chosen, device or array.device, views.order_like(array._view, order))
    assign(made, array)
    return made


def converted(array: Array, dtype: AnyDType) -> Array:
    """The array itself, if it has that type."""
    return array if array._view.dtype.char == dtype.char else copy_of(array, dtype)


def dense(array: Array) -> Array:
    """The array itself, if it is dense and row-major."""
    return array if array._view.flags.c_contiguous else copy_of(array)


def with_shape(array: Array, shape: views.Shape) -> Array:
    """A view where strides can express the shape, and otherwise a copy."""
    view = views.reshaped(array, shape)
    if view is not None:
        return view
    made = new_array(shape, array.dtype, array.device)
    assign(derived(made, made._view.reshape(array._view.shape)), array)
    return made


def flat(array: Array) -> Array:
    return array if array.ndim == 1 else with_shape(array, (array.size,))


# ---- To and from NumPy. Here bfloat16 stays a record of its bits ----


def shared(host: Any) -> Array:
    """An array on the CPU in the memory of a NumPy array, which is of one of our types, and aligned."""
    return over(NUMPYS, numpy.asarray(host))


def upload(host: NDArray[Any], device: Device, order: str = "C") -> Array:
    """A copy of a NumPy array of one of our types."""
    layout: Any = views.order_like(host, order)
    made = new_array(host.shape, dtypes.as_dtype(host.dtype), device, layout)
    if device.is_host:
        made._view[...] = host
    elif host.size:
        in_order = host if layout == "C" else host.T if layout == "F" else host.transpose(layout)
        staged = numpy.ascontiguousarray(in_order, made._view.dtype)
        native.aw_array_upload(made._memory.handle, staged.ctypes.data)
    return made


def download(array: Array, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """A row-major copy, once the current stream is done. `out` is such an array."""
    result = numpy.empty(array._view.shape, array._view.dtype) if out is None else out
    if array.on_host:
        result[...] = array._view
        return result
    source = dense(array)
    source = source if source.ndim < MOST_AXES else flat(source)
    native.aw_array_download(source._handle, result.ctypes.data)
    if array.device._checks:
        current_stream(array.device)._check()
    return result
