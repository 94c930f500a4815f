"""Threads by name: their indices and their barriers."""

from collections.abc import Callable
from typing import Any

from ..ir.nodes import Barrier, TileError
from ..tracing.builder import current
from ..tracing.values import Value, plain

__all__ = [
    "get_block_binding",
    "get_block_bindings",
    "get_block_extent",
    "get_block_extents",
    "get_lane_idx",
    "get_thread_binding",
    "get_thread_bindings",
    "get_thread_extent",
    "get_thread_extents",
    "get_warp_group_idx",
    "get_warp_idx",
    "get_warp_idx_sync",
    "sync_threads",
    "sync_warp",
    "thread_binding",
    "tvm_storage_sync",
]

LANES = 32  # of a warp, on every card

# ---- Indices ----


def get_thread_bindings() -> list[Any]:
    return list(map(Value, current().launch.thread_indices))


def get_thread_extents() -> list[int]:
    return [int(var.high) + 1 for var in current().launch.thread_indices]


def get_block_bindings() -> list[Any]:
    return [*map(Value, current().launch.blocks), 0, 0][:3]


def get_block_extents() -> list[Any]:
    return [*map(plain, current().launch.grid), 1, 1][:3]


def _of_axis(of_all: Callable[[], list[Any]]) -> Callable[..., Any]:
    return lambda dim=0: of_all()[dim]


get_thread_binding, get_thread_extent = _of_axis(get_thread_bindings), _of_axis(get_thread_extents)
get_block_binding, get_block_extent = _of_axis(get_block_bindings), _of_axis(get_block_extents)


def thread_binding(start: Any, stop: Any = None, thread: str = "threadIdx.x") -> Any:
    if stop is None or isinstance(stop, str):
        start, stop, thread = 0, start, stop or thread
    axes = ["threadIdx.x", "threadIdx.y", "threadIdx.z"]
    if thread not in axes or (start, stop) != (0, get_thread_extent(axes.index(thread))):
        raise TileError("T.thread_binding takes an axis of threadIdx, from 0 to the size that T.Kernel gives it.")
    return get_thread_binding(axes.index(thread))


def flat_thread_index() -> Any:
    (x, y, z), (width, height, depth) = get_thread_bindings(), get_thread_extents()
    return x if height * depth == 1 else x + width * (y + height * z)


def get_lane_idx(warp_size: int | None = None) -> Any:
    return flat_thread_index() % (warp_size or LANES)


def get_warp_idx(warp_size: int | None = None) -> Any:
    return flat_thread_index() // (warp_size or LANES)


get_warp_idx_sync = get_warp_idx


def get_warp_group_idx(warp_size: int | None = None, warps_per_group: int | None = None) -> Any:
    return get_warp_idx(warp_size) // (warps_per_group or 4)


# ---- Barriers ----


def sync_threads(barrier_id: int | None = None, arrive_count: int | None = None) -> None:
    """The whole block waits, even if only `arrive_count` threads take the branch in which this stands."""
    current().add_collective(Barrier(current().where, arrive_count))


def sync_warp(mask: Any = None) -> None:
    sync_threads(arrive_count=1)


def tvm_storage_sync(scope: str = "shared") -> None:
    sync_threads()
