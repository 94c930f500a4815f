"""Devices, streams, events and memory, on any vendor's cards."""

from .. import _missing
from . import compiler, cufft, device, memory, nvtx, pinned_memory, runtime, stream
from .device import Device, get_device_id, is_available
from .memory import MemoryPointer, MemoryPool, UnownedMemory, alloc, get_allocator, set_allocator, using_allocator
from .pinned_memory import PinnedMemoryPointer, PinnedMemoryPool, alloc_pinned_memory, set_pinned_memory_allocator
from .stream import Event, Stream, get_current_stream, get_elapsed_time

__getattr__ = _missing.refusing(__name__)
__all__ = [
    "Device",
    "Event",
    "MemoryPointer",
    "MemoryPool",
    "PinnedMemoryPointer",
    "PinnedMemoryPool",
    "Stream",
    "UnownedMemory",
    "alloc",
    "alloc_pinned_memory",
    "compiler",
    "cufft",
    "device",
    "get_allocator",
    "get_current_stream",
    "get_device_id",
    "get_elapsed_time",
    "is_available",
    "memory",
    "nvtx",
    "pinned_memory",
    "runtime",
    "set_allocator",
    "set_pinned_memory_allocator",
    "stream",
    "using_allocator",
]
