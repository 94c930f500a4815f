"""The memory pool. anywarp has one for each device, and every MemoryPool stands for that one."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import anywarp
from anywarp import OutOfMemoryError as OutOfMemoryError
from anywarp.arrays.memory import Memory as BaseMemory
from anywarp.arrays.memory import MemoryPointer as MemoryPointer

from .. import _missing
from .device import Device

__getattr__ = _missing.refusing(__name__)


def alloc(size: int) -> MemoryPointer:
    return anywarp.empty(size, "uint8").data


def UnownedMemory(ptr: int, size: int, owner: object, device_id: int = -1) -> BaseMemory:  # noqa: N802
    """Another library's memory, on the current device unless `device_id` names one."""
    return BaseMemory.borrowed(Device(None if device_id == -1 else device_id).native, ptr, size, owner)


class MemoryPool:
    """Its methods are about the current device."""

    def __init__(self, allocator: None = None) -> None:
        if allocator is not None:
            raise anywarp.UnsupportedError("anywarp's memory pool takes no other allocator. Call MemoryPool().")

    def malloc(self, size: int) -> MemoryPointer:
        return alloc(size)

    def free_all_blocks(self, stream: object = None) -> None:
        """Those of every stream."""
        anywarp.current_device().empty_cache()

    def used_bytes(self) -> int:
        return anywarp.current_device().memory_usage().used

    def free_bytes(self) -> int:
        return anywarp.current_device().memory_usage().cached

    def total_bytes(self) -> int:
        return sum(anywarp.current_device().memory_usage())

    def get_limit(self) -> int:
        return 0

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        if size or fraction:
            raise anywarp.UnsupportedError("anywarp's memory pool has no limit to set.")


_pool = MemoryPool()


def get_default_memory_pool() -> MemoryPool:
    return _pool


def get_allocator() -> Callable[[int], Any]:
    return _pool.malloc


def set_allocator(allocator: Callable[[int], Any] | None = None) -> None:
    """Accepts only those that mean the pool."""
    if allocator is not None and getattr(allocator, "__func__", None) is not MemoryPool.malloc:
        raise anywarp.UnsupportedError("anywarp's arrays come only from its own pool. Pass MemoryPool().malloc.")


@contextlib.contextmanager
def using_allocator(allocator: Callable[[int], Any] | None = None) -> Iterator[None]:
    set_allocator(allocator)
    yield
