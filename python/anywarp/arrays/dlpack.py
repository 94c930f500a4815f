"""DLPack's protocol in Python: capsules, devices and the order of streams."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import PYFUNCTYPE, c_char_p, c_int, c_int32, c_void_p, py_object
from typing import Any

from ..errors import UnsupportedError
from ._native import made_by, native
from .core import Array, empty, wrap
from .devices import Device, DeviceLike, current_stream, device_count

_CPU, _CUDA, _ROCM, _EXTENSION = 1, 2, 10, 12
_HOST_TYPES = (_CPU, 3, 11)  # with CUDA's and ROCm's pinned memory
_VENDORS = {_CUDA: ("nvidia", "metax", "iluvatar"), _ROCM: ("amd", "hygon"), _EXTENSION: ("mthreads",)}
_UNORDERED = -1  # in place of a stream: the consumer sees to the order itself
_CUDA_DEFAULT_STREAM = 1  # the protocol forbids 0 there

# A capsule keeps only a pointer to its name, so these are indexed by whether the tensor is versioned, and stay alive.
_NAMES = (b"dltensor", b"dltensor_versioned")
_USED_NAMES = (b"used_dltensor", b"used_dltensor_versioned")

_new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
_is_named = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer_of = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_rename = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))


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
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    if dl_device is not None and tuple(dl_device) != describe(array.device):
        if copy is False:
            raise BufferError(f"The array is on {array.device}, so it cannot be elsewhere without a copy.")
        array = array.to_device(_find_device(*dl_device))
    elif copy:
        array = array.copy()
    kind = describe(array.device)[0]
    if kind != _CPU and stream != _UNORDERED:
        handle = None if kind != _ROCM and stream == _CUDA_DEFAULT_STREAM else stream
        native.aw_stream_precede(array.device._handle, current_stream(array.device)._handle, handle)
    versioned = max_version is not None and max_version[0] >= 1
    destructor = ctypes.cast(native.aw_dlpack_capsule_free, c_void_p)
    return _new_capsule(made_by(native.aw_array_to_dlpack, array._handle, versioned), _NAMES[versioned], destructor)


def _borrowed(tensor: Any) -> Array:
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
    versioned = bool(_is_named(capsule, _NAMES[True]))
    handle = made_by(native.aw_array_from_dlpack, device._handle, _pointer_of(capsule, _NAMES[versioned]), versioned)
    _rename(capsule, _USED_NAMES[versioned])
    array = wrap(handle, device)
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


def from_dlpack(tensor: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Array:
    """Shares the memory of a tensor of PyTorch, CuPy, NumPy or the like. The current stream waits for its values."""
    array = tensor[...] if isinstance(tensor, Array) else _borrowed(tensor)
    if device is None or Device(device) is array.device:
        return array.copy() if copy else array
    if copy is False:
        raise BufferError(f"The tensor is on {array.device}, so it cannot be on {device} without a copy.")
    return array.to_device(device)
