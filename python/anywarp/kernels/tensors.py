"""Arrays, and other libraries' tensors, as the arguments of kernels."""

from collections.abc import Sequence
from typing import Any

import numpy

from ..arrays.core import Array
from ..arrays.devices import Device, current_device
from ..arrays.dlpack import from_dlpack, handed_back
from ..arrays.dtypes import DType
from ..errors import InvalidArgumentError, UnsupportedError


def shared(tensor: Any, written: bool = False) -> Array:
    """Not a copy, as a kernel may write to it. Only a read-only NumPy array is copied."""
    if isinstance(tensor, Array):
        return tensor
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"A kernel takes arrays and DLPack tensors, not {type(tensor).__name__}. Use anywarp.asarray.")
    if isinstance(tensor, numpy.ndarray) and not tensor.flags.writeable:
        if written:
            raise InvalidArgumentError("The kernel writes to a NumPy array that is read-only. Pass a copy.")
        return from_dlpack(tensor.copy())
    return from_dlpack(tensor)


def device_of(arrays: Sequence[Array]) -> Device:
    for array in arrays:
        if array.device is not arrays[0].device:
            raise InvalidArgumentError(
                f"One array is on {arrays[0].device} and another on {array.device}. Copy one over with to_device."
            )
    return arrays[0].device if arrays else current_device()


def needs_float64(dtype: DType) -> bool:
    return dtype.name in ("float64", "complex128")


def require_float64(device: Device) -> None:
    if not device.has_float64:
        raise UnsupportedError(f"{device} does not compute right in float64, or `double`. Use float32.")


def order_after(given: Sequence[Any], arrays: Sequence[Array]) -> None:
    """Has the owners of foreign tensors on a card wait for the kernel that was just queued."""
    for tensor, array in zip(given, arrays, strict=True):
        if tensor is not array and array.device.id != "cpu":
            handed_back(array, tensor)
