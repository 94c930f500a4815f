"""Page-locked host memory."""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import anywarp
from anywarp import _capi, settings

from .. import _missing

__getattr__ = _missing.refusing(__name__)
_PINNED = 1  # aw_memory_kind


class PinnedMemoryPointer:
    """Has the buffer protocol, for numpy.frombuffer. The memory lasts as long as any array on it."""

    ptr: int

    def size(self) -> int:
        return ctypes.sizeof(self)  # type: ignore[arg-type]


def alloc_pinned_memory(size: int) -> PinnedMemoryPointer:
    size = settings.integer("size", size, 0, 2**56)
    library, device, data = _capi.library(), ctypes.c_void_p(anywarp.current_device()._handle), ctypes.c_void_p()
    status = library.aw_memory_allocate(device, _PINNED, ctypes.c_size_t(max(size, 1)), ctypes.byref(data))
    _capi._check(status)
    buffer: Any = type("PinnedMemoryPointer", (ctypes.c_ubyte * size, PinnedMemoryPointer), {})
    memory: PinnedMemoryPointer = buffer.from_address(data.value)
    memory.ptr = data.value or 0
    weakref.finalize(memory, library.aw_memory_free, device, data).atexit = False
    return memory


class PinnedMemoryPool:
    """It keeps nothing: memory goes back to the driver when it is dropped."""

    def malloc(self, size: int) -> PinnedMemoryPointer:
        return alloc_pinned_memory(size)

    def free_all_blocks(self) -> None:
        pass

    def n_free_blocks(self) -> int:
        return 0


_pool = PinnedMemoryPool()


def get_default_pinned_memory_pool() -> PinnedMemoryPool:
    return _pool


def set_pinned_memory_allocator(allocator: Callable[[int], Any] | None = None) -> None:
    if allocator is not None and getattr(allocator, "__func__", None) is not PinnedMemoryPool.malloc:
        raise anywarp.UnsupportedError("anywarp pins memory itself. Pass PinnedMemoryPool().malloc.")
