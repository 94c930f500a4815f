"""Decides how one launch uses one kind of card: its threads, its matrix unit, its registers and its shared memory."""

from collections.abc import Mapping
from typing import NamedTuple

from ..kernels.loading import Target
from ._divergence import with_threads_apart
from ._ir import Block, Buffer, EachThread, Launch, Var
from ._memory import Memory
from ._placement import Placement, can_use_matrix_unit, spilled_fragments, through_registers
from ._staging import with_staged_operands
from ._walk import own_exprs, used_by, variables, walk

_MOST_THREADS_WITHOUT_SHUFFLES = 256  # kMaxThreads
_MOST_TILE_BYTES = 512 << 10  # about twice the largest shared memory, since fragments may have moved there


class Plan(NamedTuple):
    threads: int
    matrix_unit: bool
    body: Block
    placement: Placement
    memory: Memory


def _threads(launch: Launch, target: Target) -> int:
    threads = -(-launch.threads // target.warp_size) * target.warp_size
    if "shuffle" in target.fast_paths or threads <= _MOST_THREADS_WITHOUT_SHUFFLES:
        return threads
    named = variables(expr for one in walk(launch.body) for expr in own_exprs(one)) & set(launch.thread_indices)
    if named or any(isinstance(one, EachThread) for one in walk(with_threads_apart(launch, threads))):
        raise launch.where.error(
            f"Shuffles are off on this card, so a block has at most {_MOST_THREADS_WITHOUT_SHUFFLES} threads. "
            "`anywarp doctor` says why."
        )
    return _MOST_THREADS_WITHOUT_SHUFFLES


def plan(launch: Launch, target: Target, known: Mapping[Var, int]) -> Plan:
    """Tiles for which shared memory has no room overflow into global memory, one at a time."""
    threads = _threads(launch, target)
    traced = with_threads_apart(launch, threads)
    matrix_unit = can_use_matrix_unit(with_staged_operands(traced, (), has_int8_unit=False), target.fast_paths)
    overflow: list[Buffer] = []
    while True:
        body = with_staged_operands(traced, overflow, matrix_unit and "matrix_int8" in target.fast_paths)
        spilled = spilled_fragments(body, matrix_unit, threads, target.warp_size)
        body = through_registers(body, spilled)
        groups = matrix_unit and "group_matrix" in target.fast_paths
        placement = Placement(body, spilled, threads, target.warp_size, groups)
        memory = Memory(body, placement, known, target, overflow)
        if memory.bytes <= target.shared_bytes:
            return Plan(threads, matrix_unit, body, placement, memory)
        movable = [tile for tile in memory.crowded() if tile in used_by(traced)]
        if not movable or memory.bytes + memory.overflow_bytes > _MOST_TILE_BYTES:
            sizes = ", ".join(f"{tile.name} {memory.bytes_of(tile)}" for tile in [*memory.tiles, *overflow])
            raise launch.where.error(
                f"The tiles need {memory.bytes + memory.overflow_bytes} bytes of shared memory ({sizes}), but a block "
                f"on this card has {target.shared_bytes}. Make them smaller."
            )
        overflow.append(movable[0])
