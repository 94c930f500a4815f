"""Sharing memory with other libraries: DLPack and `__cuda_array_interface__`, with the order of their streams."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import PYFUNCTYPE, c_char_p, c_int, c_int32, c_void_p, py_object
from typing import Any

import numpy
from numpy.typing import NDArray

from ..errors import InvalidArgumentError, UnsupportedError
from . import dtypes
from ._native import made_by, native
from .copying import copy_of, shared
from .core import Array, dense_strides, derived, empty, over, require_aligned
from .devices import Device, DeviceLike, current_device, current_stream, device_count
from .memory import Memory, byte_bounds_of

_CPU, _CUDA, _ROCM, _EXTENSION = 1, 2, 10, 12
_HOST_TYPES = (_CPU, 3, 11)  # with CUDA's and ROCm's pinned memory
_VENDORS = {_CUDA: ("nvidia", "metax", "iluvatar"), _ROCM: ("amd", "hygon"), _EXTENSION: ("mthreads",)}
_UNORDERED = -1  # in place of a stream: the consumer sees to the order itself
_CUDA_DEFAULT_STREAM = 1  # both protocols forbid 0 there

# A capsule keeps only a pointer to its name, so these are indexed by whether the tensor is versioned, and stay alive.
_NAMES = (b"dltensor", b"dltensor_versioned")
_USED_NAMES = (b"used_dltensor", b"used_dltensor_versioned")

_pointer_of = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_rename = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
_new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
_is_named = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))


@functools.cache
def describe(device: Device) -> tuple[int, int]:
    kind, index = c_int32(), c_int32()
    native.aw_device_dlpack(device._handle, kind, index)
    return kind.value, index.value


@functools.cache
def _find_device(kind: int, index: int) -> Device:
    if kind in _HOST_TYPES:
        return Device("cpu")
    for vendor in _VENDORS.get(kind, ()):
        if device_count(vendor) > index:
            return Device(f"{vendor}:{index}")
    raise UnsupportedError(f"No card here is DLPack's device {index} of type {kind}. Move the tensor to the CPU.")


def to_capsule(
    array: Array,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if dl_device is not None and tuple(dl_device) != describe(array.device):
        if copy is False:
            raise BufferError(f"The array is on {array.device}, so it cannot be elsewhere without a copy.")
        array = copy_of(array, device=_find_device(*dl_device))
    elif copy:
        array = copy_of(array)
    kind = describe(array.device)[0]
    if kind != _CPU and stream != _UNORDERED:
        handle = None if kind != _ROCM and stream == _CUDA_DEFAULT_STREAM else stream
        native.aw_stream_precede(array.device._handle, current_stream(array.device)._handle, handle)
    versioned = max_version is not None and max_version[0] >= 1
    export = native.aw_array_to_complex_dlpack if array.dtype.kind == "c" else native.aw_array_to_dlpack
    destructor = ctypes.cast(native.aw_dlpack_capsule_free, c_void_p)
    return _new_capsule(made_by(export, array._handle, versioned), _NAMES[versioned], destructor)


def _imported(device: Device, capsule: Any) -> Array:
    versioned = bool(_is_named(capsule, _NAMES[True]))
    given = device._handle, _pointer_of(capsule, _NAMES[versioned]), versioned
    try:
        handle, is_complex = made_by(native.aw_array_from_dlpack, *given), False
    except UnsupportedError:
        handle, is_complex = made_by(native.aw_array_from_complex_dlpack, *given), True
    _rename(capsule, _USED_NAMES[versioned])
    part, rank = dtypes.BY_NUMBER[native.aw_array_dtype(handle)], native.aw_array_rank(handle) - is_complex
    dtype = dtypes.BY_CHAR[part.char.upper()] if is_complex else part
    shape = native.aw_array_shape(handle)[:rank]
    strides = [step * part.itemsize for step in native.aw_array_strides(handle)[:rank]]
    ptr = native.aw_array_data(handle) or 0
    first, end = byte_bounds_of(ptr, shape, strides, dtype.itemsize)
    memory = Memory(device, handle, first, end - first)
    array = over(memory, memory.layout(ptr, shape, dtype, strides))
    array._view.flags.writeable = not native.aw_array_is_read_only(handle) and _repeats_nothing(array)
    return array


def _repeats_nothing(array: Array) -> bool:
    return not array.size or all(stride or size == 1 for size, stride in zip(array.shape, array.strides, strict=True))


def _numpys(host: NDArray[Any]) -> Array:
    """It needs no capsule, and those of NumPy before 1.24 cannot be freed without Python's lock."""
    dtypes.as_dtype(host.dtype)
    if not host.dtype.isnative:
        raise InvalidArgumentError("An array cannot share elements of the other byte order. Pass a copy.")
    array = shared(host.view())
    require_aligned(array)
    return array


def _borrowed(tensor: Any) -> Array:
    if isinstance(tensor, numpy.ndarray):
        return _numpys(tensor)
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"A {type(tensor).__name__} has no __dlpack__. Use anywarp.asarray.")
    kind, index = map(int, tensor.__dlpack_device__())
    device = _find_device(kind, index)
    # The producer makes our stream wait for what it has queued.
    stream = current_stream(device).ptr or (_CUDA_DEFAULT_STREAM if kind == _CUDA else 0)
    order = {} if kind in _HOST_TYPES else {"stream": stream}
    try:
        capsule = tensor.__dlpack__(max_version=(1, 0), **order)
    except TypeError:  # a producer from before DLPack 1.0
        capsule = tensor.__dlpack__(**order)
    array = _imported(device, capsule)
    if kind not in _HOST_TYPES:
        # The producer names its stream only when it takes an array from us. If that is a stream of its own, our work
        # on the tensor must end before the producer gets the memory back.
        handed_back(_token(device), tensor)
    return array


@functools.cache
def _token(device: Device) -> Array:
    return empty(1, "float32", device=device)


def handed_back(array: Array, like: Any) -> Any:
    """As a tensor of the library of `like`, whose current stream then waits for ours."""
    library = sys.modules.get(type(like).__module__.partition(".")[0])
    return library.from_dlpack(array) if library and hasattr(library, "from_dlpack") and like is not array else array


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Array:
    """Shares the memory of a tensor of PyTorch, CuPy, NumPy or the like. The current stream waits for its values."""
    array = derived(x, x._view[...]) if isinstance(x, Array) else _borrowed(x)
    if device is None or Device(device) is array.device:
        return copy_of(array) if copy else array
    if copy is False:
        raise BufferError(f"The tensor is on {array.device}, so it cannot be on {device} without a copy.")
    return copy_of(array, device=Device(device))


def cuda_array_interface(array: Array) -> dict[str, Any]:
    """Version 3. An array on the CPU has none, since a consumer would take its address for a card's."""
    if array.on_host or array.dtype is dtypes.bfloat16:
        raise AttributeError(f"An array of {array.dtype} on {array.device} has no __cuda_array_interface__.")
    default = None if describe(array.device)[0] == _ROCM else _CUDA_DEFAULT_STREAM
    if default is None and not current_stream(array.device).ptr:
        current_stream(array.device).synchronize()  # the protocol has no name for ROCm's default stream
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": array.dtype.str,
        "descr": array.dtype.descr,
        "strides": None if array.is_contiguous else array.strides,
        "data": (array.data_ptr if array.size else 0, not array._view.flags.writeable),
        "stream": current_stream(array.device).ptr or default,
    }


def from_cuda_array_interface(tensor: Any) -> Array:
    """The protocol names no card, so the memory must be on the current one."""
    given, device = tensor.__cuda_array_interface__, current_device()
    if device.is_host:
        raise UnsupportedError(f"A {type(tensor).__name__} is on a card, but the current device is the CPU.")
    if given.get("mask") is not None or not numpy.dtype(given["typestr"]).isnative:
        raise InvalidArgumentError("An array cannot have a mask or the other byte order. Convert it first.")
    dtype, shape, (ptr, read_only) = dtypes.as_dtype(given["typestr"]), tuple(given["shape"]), given["data"]
    strides = given.get("strides") or dense_strides(shape, dtype.itemsize, "C")
    first, end = byte_bounds_of(ptr, shape, strides, dtype.itemsize)
    memory = Memory.borrowed(device, first, end - first, tensor)
    array = over(memory, memory.layout(ptr, shape, dtype, strides))
    require_aligned(array)
    array._view.flags.writeable = not read_only and _repeats_nothing(array)
    if (stream := given.get("stream")) is not None:
        handle = None if stream == _CUDA_DEFAULT_STREAM else stream
        native.aw_stream_follow(device._handle, current_stream(device)._handle, handle)
    return array
