"""NumPy's help: it computes for the CPU, and for a card that has no float64."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from . import copying, dtypes, rules
from .core import Array, as_value
from .devices import Device, current_device
from .dtypes import AnyDType
from .quieting import quietly


def needs_host(device: Device, *types: AnyDType) -> bool:
    """Whether work in these types is NumPy's."""
    return device.is_host or (any(dtype.char in "dD" for dtype in types) and not device.has_float64)


def host_view(array: Array) -> NDArray[Any]:
    """On the CPU the NumPy array itself, and from a card a copy. bfloat16 comes as a copy in float32."""
    if array.dtype is dtypes.bfloat16:
        bits = copying.download(array).view(numpy.uint16)
        return numpy.asarray(bits.astype(numpy.uint32) << numpy.uint32(16)).view(numpy.float32)
    return array._view if array.on_host else copying.download(array)


def from_host(values: Any, device: Device) -> Array:
    """A NumPy array or scalar that nothing else changes. On the CPU it is not copied."""
    host = numpy.asarray(values)
    dtype = dtypes.as_dtype(host.dtype)
    if device.is_host and host.dtype.isnative and host.flags.aligned:
        return copying.shared(host)
    return copying.upload(host if dtype is dtypes.bfloat16 else host.astype(dtype, copy=False), device)


def _lowered(value: Any, found: list[Device]) -> Any:
    if isinstance(value, Array):
        found.append(value.device)
        return host_view(value)
    return type(value)(_lowered(one, found) for one in value) if type(value) in (list, tuple) else value


def _raised(value: Any, device: Device) -> Any:
    if isinstance(value, numpy.ndarray | numpy.generic):
        return as_value(from_host(value, device))
    if isinstance(value, list | tuple):
        parts = [_raised(one, device) for one in value]
        return getattr(value, "_make", type(value))(parts)
    return value


def on_host_copies(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, Device]:
    """The result of a function of NumPy's, and the device of the arrays that it was given."""
    found: list[Device] = []
    given, named = _lowered(arguments, found), {name: _lowered(one, found) for name, one in keywords.items()}
    return quietly(function, *given, **named), found[0] if found else current_device()


def through_host(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Calls a function of NumPy's with host copies of the arrays, and puts its results on their device."""
    return _raised(*rules.calling(on_host_copies, function, *arguments, **keywords))


def array_from_host(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Array:
    """through_host, for a function with one result."""
    result: Array = through_host(function, *arguments, **keywords)
    return result
