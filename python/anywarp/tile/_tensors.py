"""The tensors of a call: other libraries' become arrays on the kernel's device, and the results go back."""

import math
import sys
from collections.abc import Collection, Mapping
from typing import Any

from ..arrays.core import Array, empty
from ..arrays.devices import Device, current_device
from ..arrays.dlpack import from_dlpack, handed_back
from ..errors import InvalidArgumentError
from ..kernels import tensors
from .ir.nodes import Buffer
from .ir.types import TYPES, VECTOR_BYTES, array_type
from .tracing.values import DType

_WORD_BYTES = 4


def is_torchs(tensor: Any) -> bool:
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def as_array(tensor: Any, written: bool = False, dtype: str = "") -> Array:
    """PyTorch's small floats become their bits, if the kernel expects that `dtype` or none in particular."""
    if is_torchs(tensor):
        tensor = tensor.detach()
        name = str(tensor.dtype).removeprefix("torch.")
        if name.startswith(("float8", "float4")):
            if dtype and DType(name) != dtype:
                raise InvalidArgumentError(f"A tensor of {dtype} is needed, not of {name}.")
            tensor = tensor.view(DType("uint8").as_torch())
    return tensors.shared(tensor, written)


def device_for(given: Mapping[Any, Any], arrays: Mapping[Any, Array], chosen: Device | None) -> Device:
    """That of the arrays. No other library can put a tensor on a simulated card, so those on the host go there."""
    if not arrays:
        return chosen or current_device()
    device = tensors.device_of(list(arrays.values()))
    if device.id != "cpu" or any(isinstance(tensor, Array) for tensor in given.values()):
        return device
    wanted = chosen or current_device()
    return wanted if wanted.id.startswith("sim:") else device


def allocate(shape: tuple[int, ...], dtype: str, device: Device) -> Array:
    """In whole words, since an atomic changes the word around a smaller element."""
    size, step = math.prod(shape), max(_WORD_BYTES // TYPES[dtype].itemsize, 1)
    if size % step == 0:
        return empty(shape, array_type(dtype), device=device)
    return empty(size + -size % step, array_type(dtype), device=device)[:size].reshape(shape)


def made_dense(arrays: Mapping[Buffer, Array], device: Device, in_words: Collection[Buffer]) -> dict[Buffer, Array]:
    """Each array itself, if a kernel on that device can take it, or else a copy. One that is passed twice stays one."""

    def identity(array: Array) -> tuple[Any, ...]:
        return array.data_ptr, array.shape, array.strides, array.dtype

    copies = {}
    for buffer, array in arrays.items():
        is_dense = array.is_contiguous and array.data_ptr % VECTOR_BYTES == 0
        if array.device is not device or not is_dense or (buffer in in_words and array.nbytes % _WORD_BYTES):
            copies[identity(array)] = copy = allocate(array.shape, array.dtype.name, device)
            copy[...] = array.to_device(device)
    return {buffer: copies.get(identity(array), array) if copies else array for buffer, array in arrays.items()}


def returned(array: Array, buffer: Buffer, like: Any) -> Any:
    """As a tensor of the library of `like`, on its device."""
    if like is None:
        return array
    on_host = array.device.id.startswith("sim:")
    tensor = handed_back(from_dlpack(array, device="cpu") if on_host else array, like)
    return tensor.view(DType(buffer.dtype).as_torch()) if is_torchs(tensor) and array.dtype != buffer.dtype else tensor
