"""Decides how one launch uses one kind of card: its threads, its matrix unit, its registers and its shared memory."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ...kernels.loading import Target
from ..ir.nodes import Block, Buffer, EachThread, Gemm, Launch, Var
from ..ir.patterns import has_block_votes
from ..ir.types import TILE
from ..ir.walk import own_exprs, used_by, variables, walk
from .divergence import with_threads_apart
from .memory import Memory
from .placement import Placement
from .shortcuts import with_masks_skipped, with_staged_results, with_sums_kept
from .spilling import spilled_fragments, through_registers, would_spill
from .staging import with_staged_operands

_THREADS_OF_ANY_CARD = 256  # kMaxThreads
_MOST_TILE_BYTES = 512 << 10  # about twice the largest shared memory, since fragments may have moved there


class Plan(NamedTuple):
    threads: int
    matrix_unit: bool
    body: Block
    placement: Placement
    memory: Memory


def _counts_threads(launch: Launch, threads: int) -> bool:
    """Whether the program could tell how many threads it has."""
    exprs = [expr for one in walk(launch.body) for expr in own_exprs(one)]
    return (
        bool(variables(exprs) & set(launch.thread_indices))
        or has_block_votes(launch.body)
        or any(isinstance(one, EachThread) for one in walk(with_threads_apart(launch, threads)))
    )


def _threads(launch: Launch, target: Target) -> int:
    """Whole warps. A program that cannot tell gets fewer if the card has no more, and more if its sums need them."""
    threads = -(-launch.threads // target.warp_size) * target.warp_size
    if threads > _THREADS_OF_ANY_CARD and "shuffle" not in target.fast_paths:
        if _counts_threads(launch, threads):
            raise launch.where.error(
                f"Shuffles are off on this card, so a block has at most {_THREADS_OF_ANY_CARD} threads. "
                "`anywarp doctor` says why."
            )
        return _THREADS_OF_ANY_CARD
    products = [one for one in walk(launch.body) if isinstance(one, Gemm)]
    doubles = 2 * threads <= _THREADS_OF_ANY_CARD and would_spill(products, threads)
    doubles &= all(one.c.sizes[0] % (TILE * 2 * threads // target.warp_size) == 0 for one in products)
    return 2 * threads if doubles and not _counts_threads(launch, threads) else threads


def plan(launch: Launch, target: Target, known: Mapping[Var, int]) -> Plan:
    """Tiles for which shared memory has no room overflow into global memory, one at a time."""
    threads = _threads(launch, target)
    traced = with_sums_kept(with_threads_apart(launch, threads))
    matrix_unit = _can_use_matrix_unit(with_staged_operands(traced, (), has_int8_unit=False), target.fast_paths)
    groups = matrix_unit and "group_matrix" in target.fast_paths
    overflow: list[Buffer] = []
    while True:
        body = with_staged_operands(traced, overflow, matrix_unit and "matrix_int8" in target.fast_paths)
        spilled = spilled_fragments(body, matrix_unit, threads, target.warp_size)
        body = with_masks_skipped(through_registers(body, spilled), spilled)
        body = with_staged_results(body, spilled, target.shared_bytes) if groups and not overflow else body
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


def _can_use_matrix_unit(block: Block, fast_paths: Collection[str]) -> bool:
    products = [one for one in walk(block) if isinstance(one, Gemm)]
    return bool(products) and all(
        one.a.dtype == one.b.dtype and f"matrix_{one.a.dtype}" in fast_paths for one in products
    )
