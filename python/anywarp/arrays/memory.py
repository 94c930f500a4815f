"""Blocks of a device's memory, and the NumPy arrays that describe where elements lie in them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from ctypes import PYFUNCTYPE, c_void_p, py_object
from typing import Any

import numpy
from numpy.typing import NDArray

from .. import _capi
from . import dtypes
from ._native import made_by, native, packed
from .devices import Device

MOST_AXES = 8  # of a handle of the library

# A Layout points this far beyond the card's own addresses. No processor maps memory there, so code that reads one by
# mistake fails on the simulator too, and not only on a real card.
LAYOUT_BIAS = 1 << 60
ADDRESSES: Any = (ctypes.c_char * LAYOUT_BIAS).from_address(LAYOUT_BIAS)

_keep = PYFUNCTYPE(None, py_object)(("Py_IncRef", ctypes.pythonapi))


class Layout(numpy.ndarray):
    """The shape, strides, type and address of an array on a card. NumPy derives views from it, and never reads it."""

    __slots__ = ()
    __array_ufunc__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"Layout({self.shape}, {self.dtype}, strides={self.strides})"

    __str__ = __repr__


class _Bytes:
    """Shows NumPy a range of addresses, and keeps their owner alive."""

    def __init__(self, ptr: int, size: int, owner: object) -> None:
        self.__array_interface__ = {"version": 3, "data": (ptr or 256, False), "shape": (size,), "typestr": "|u1"}
        self.owner = owner


def byte_bounds_of(ptr: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The first address of such an array, and the one after its last."""
    if 0 in shape:
        return ptr, ptr
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return ptr + sum(min(one, 0) for one in reaches), ptr + sum(max(one, 0) for one in reaches) + itemsize


class Memory:
    """`size` bytes at `ptr`, which last as long as this object. `handle` is an array of the library over them."""

    __slots__ = ("__weakref__", "_free", "device", "handle", "ptr", "size")

    def __init__(self, device: Device, handle: int, ptr: int, size: int) -> None:
        self.device, self.handle, self.ptr, self.size = device, handle, ptr, size
        self._free = native.aw_array_free

    def __del__(self, finalize: Any = _capi.finalize) -> None:
        finalize(self._free, self.handle)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("Memory cannot be copied or pickled. Copy its array.")

    @staticmethod
    def borrowed(device: Device, ptr: int, size: int, owner: object = None) -> Memory:
        """Another library's. `owner` is kept until no array and no queued work needs the memory."""
        release = ctypes.cast(native.aw_python_object_free, c_void_p)
        handle = made_by(native.aw_array_borrow, device._handle, ptr, size, release, id(owner))
        _keep(owner)
        return Memory(device, handle, ptr, size)

    def layout(self, ptr: int, shape: Sequence[int], dtype: Any, strides: Sequence[int] | None = None) -> NDArray[Any]:
        """Of an array that starts at `ptr`. On the CPU it is an ordinary NumPy array."""
        if not self.device.is_host:
            return Layout(shape, dtype, ADDRESSES, ptr, strides)
        if 0 in shape:
            return numpy.empty(shape, dtype)
        return numpy.ndarray(shape, dtype, numpy.asarray(_Bytes(self.ptr, self.size, self)), ptr - self.ptr, strides)


class _NumpysMemory:
    """Stands for the memory of every array on the CPU that NumPy allocated."""

    @functools.cached_property
    def device(self) -> Device:
        return Device("cpu")


NUMPYS: Any = _NumpysMemory()


def memory_under(view: NDArray[Any]) -> Memory:
    """All the memory of which a NumPy array is a view."""
    root: Any = view
    below = view.base
    while below is not None:
        root = below if isinstance(below, numpy.ndarray) else root
        below = getattr(below, "base", None)
    first, end = byte_bounds_of(root.ctypes.data, root.shape, root.strides, root.itemsize)
    return Memory.borrowed(NUMPYS.device, first, end - first, root)


def allocate(device: Device, nbytes: int) -> Memory:
    """From the device's cache, with any content."""
    handle = made_by(native.aw_array_empty, device._handle, dtypes.NUMBER_OF["B"], packed((nbytes,)), 1)
    return Memory(device, handle, native.aw_array_data(handle) or 0, nbytes)


class MemoryPointer:
    """An address within a block of memory."""

    def __init__(self, mem: Memory, offset: int = 0) -> None:
        self.mem, self.ptr, self.device = mem, mem.ptr + offset, mem.device

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: int) -> MemoryPointer:
        return type(self)(self.mem, self.ptr - self.mem.ptr + offset)

    def __sub__(self, offset: int) -> MemoryPointer:
        return self + -offset

    def __repr__(self) -> str:
        return f"<MemoryPointer {self.ptr:#x} on {self.device}>"
