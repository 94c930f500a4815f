"""Lays tiles out in shared memory, and finds the accesses that can be wide and the copies that can run ahead."""

import math
from collections.abc import Mapping, Sequence

from ...kernels.loading import Target
from ..ir.arithmetic import linear, multiple
from ..ir.nodes import Block, Buffer, Declare, Gemm, Let, Load, Loop, Parallel, Reduce, Statement, Var
from ..ir.patterns import has_block_votes, is_own, plain_copy
from ..ir.types import TYPES, VECTOR_BYTES
from ..ir.walk import (
    bodies,
    collectives,
    free_variables,
    jumps_out,
    loads,
    parts,
    used_by,
    variables,
    walk,
    with_its_lets,
    written_by,
)
from .lifetimes import Span, lifetimes, meet, packed
from .placement import Placement

_BANKS_BYTES = 128
_GROUP_ALIGNMENT = 1024  # GroupUnit's
_RESERVED_BYTES = 1024  # that the driver adds to each block's shared memory, on cards with groups


class Memory:
    """`known` has a number that divides each size of the call. `overflow` has the tiles that lie in global memory.

    Until the rest fit, it lets tiles share memory, then takes fewer stages, and then leaves out the padding of rows.
    On a card with groups, tiles always share. Where those multiply, pipelines get more stages if there is room.
    """

    def __init__(
        self, body: Block, placement: Placement, known: Mapping[Var, int], target: Target, overflow: Sequence[Buffer]
    ) -> None:
        self._placement, self._known, self._body = placement, known, body
        products = [one for one in walk(body) if isinstance(one, Gemm)]
        self._operands = {tile.root for one in products for tile in (one.a, one.b)}
        # The pitch of these is not ours to choose.
        self._chained = {one.b for one in products if placement.in_registers(one.a)}
        self._pads = True
        self._spans: dict[Buffer, Span] | None = None
        self.overflow = dict.fromkeys(overflow, 0)  # the first byte of each, in the block's part of a workspace
        self.overflow_bytes = 0
        for tile in overflow:
            self.overflow[tile] = self.overflow_bytes
            self.overflow_bytes += self.bytes_of(tile)
        self.tiles = [one for one in used_by(body) if self.is_shared(one) and one not in overflow]
        reductions = [self._scratch_bytes(one, target.warp_size) for one in walk(body) if isinstance(one, Reduce)]
        self.scratch_bytes = _rounded_up(max(reductions, default=0))
        loops = [one for one in collectives(body) if isinstance(one, Loop) and self._may_copy_ahead(one)]
        self._copies = {loop: copies for loop in loops if (copies := self._ahead(loop, body))}
        self.stages = {loop: loop.stages for loop in self._copies}
        self._place(reuse=placement.has_groups)
        if self.bytes > target.shared_bytes:
            self._place(reuse=True)
        while self.bytes > target.shared_bytes and self.ahead:
            self.stages[max(self.stages, key=self.stages.__getitem__)] -= 1
            self._place(reuse=True)
        if self.bytes > target.shared_bytes:
            self._pads = False
            self._place(reuse=True)
        half = (target.shared_bytes - _RESERVED_BYTES) // 2
        # Two blocks on a core hide each other's waits. One that is alone must keep its products going by itself.
        shares_core = self.bytes <= half and placement.leaves_registers_for_two
        self._carries = placement.grouped and not shares_core
        if placement.grouped and self._pads:
            self._deepen(half if shares_core else target.shared_bytes)

    @property
    def ahead(self) -> dict[Loop, list[Parallel]]:
        """The copies that each pipeline starts turns ahead."""
        return {loop: copies for loop, copies in self._copies.items() if self.stages[loop] > 1}

    def carried(self, loop: Loop) -> tuple[Gemm, ...]:
        """The products at the end of a pipeline's turn that can go on during the next. They need a stage for that."""
        turn = tuple(one for one in loop.body if one not in self._copies[loop])
        changing = {tile for tile in written_by(turn) if self.is_shared(tile)}
        found: tuple[Gemm, ...] = ()
        for one in reversed(turn) if self._carries else ():
            if not isinstance(one, Gemm) or one.c.dtype != "float32" or {one.a, one.b} & changing:
                break
            found = (one, *found)
        return found

    def _deepen(self, room: int) -> None:
        """One stage to copy ahead, and one for carried products, as far as there are `room` bytes."""
        for loop in self.stages:
            while self.stages[loop] < max(loop.stages, 2) + bool(self.carried(loop)):
                self.stages[loop] += 1
                self._place(reuse=True)
                if self.bytes > room:
                    self.stages[loop] -= 1
                    self._place(reuse=True)
                    break

    @property
    def reuses(self) -> bool:
        return self._spans is not None

    def is_shared(self, buffer: Buffer) -> bool:
        """Or in the place of shared memory."""
        return buffer.scope in ("shared", "fragment") and not self._placement.in_registers(buffer)

    def in_memory(self, buffer: Buffer) -> bool:
        return buffer.scope == "global" or self.is_shared(buffer)

    def overlap(self, one: Buffer, other: Buffer) -> bool:
        if not self.reuses or one in self.overflow or other in self.overflow:
            return False
        return meet(
            *((self.first_bytes[tile], self.first_bytes[tile] + self._sizes[tile] - 1) for tile in (one, other))
        )

    def crowded(self) -> list[Buffer]:
        """The tiles that are alive with the one that ends last, the largest first."""
        spans, sizes = self._spans or {}, self._sizes
        last = max(sizes, key=lambda tile: self.first_bytes[tile] + sizes[tile], default=None)
        return sorted((one for one in spans if last and meet(spans[one], spans[last])), key=lambda one: -sizes[one])

    def is_permuted(self, tile: Buffer) -> bool:
        return self._placement.is_permuted(tile)

    def pitch(self, tile: Buffer) -> int:
        """Rows are padded by a Vector where a column would otherwise lie in one bank."""
        width = tile.sizes[-1]
        padded = tile in self._operands or (len(tile.sizes) > 1 and width * tile.itemsize % _BANKS_BYTES == 0)
        padded &= (self._pads or tile in self._chained) and not tile.root.has_views and tile not in self.overflow
        return width if self.is_permuted(tile) else width + padded * VECTOR_BYTES // tile.itemsize

    def elements(self, tile: Buffer) -> int:
        """Of one stage."""
        step = VECTOR_BYTES // tile.itemsize
        return -(-math.prod(tile.sizes[:-1]) * self.pitch(tile) // step) * step

    def bytes_of(self, tile: Buffer) -> int:
        return self.elements(tile) * tile.itemsize

    def is_wide(self, load: Load, loop: Parallel, run: int) -> bool:
        """Whether `run` turns in a row touch neighbours on a boundary of their size, all inside or all outside."""
        buffer, last = load.buffer, loop.vars[-1]
        terms = dict(linear(load.indices[-1])[0])
        inner = {one.var for one in walk(loop.body) if isinstance(one, Let | Loop)}
        if terms.pop(last, 0) != 1 or last in variables([*terms, *load.indices[:-1]]) or inner & variables([load]):
            return False
        read = [part.buffer for index in load.indices for part in parts(index) if isinstance(part, Load)]
        changing = written_by(loop.body) + [one.buffer for one in walk(loop.body) if isinstance(one, Declare)]
        if any(one.root in changing or self._placement.in_registers(one) for one in read):
            return False
        if self.is_permuted(buffer) and run * buffer.itemsize > VECTOR_BYTES:  # its Vectors are not in order
            return False
        steps = [multiple(load.indices[-1], {**self._known, last: run}), multiple(buffer.shape[-1], self._known)]
        return loop.extents[-1] % run == 0 and all(step % run == 0 for step in steps)

    def copies_vectors(self, loop: Parallel) -> bool:
        pair, held = plain_copy(loop), self._placement.held[loop]
        run = held.layout.run
        return bool(
            pair
            and pair[0].buffer.root not in self.overflow
            and all(run * one.buffer.itemsize == VECTOR_BYTES and self.is_wide(one, loop, run) for one in pair)
        )

    def _may_copy_ahead(self, loop: Loop) -> bool:
        """With one stage the program has not asked for that, so no array may change meanwhile."""
        is_harmless = all(one.scope != "global" for one in written_by(loop.body))
        wanted = loop.stages > 1 or (loop.stages == 1 and self._placement.grouped and is_harmless)
        return wanted and not jumps_out(loop.body)

    def _ahead(self, loop: Loop, body: Block) -> list[Parallel]:
        """Those that fill a whole tile which only the rest of this loop reads, from what this loop leaves alone."""
        inner = {one.var for one in walk(loop.body) if isinstance(one, Let)}
        written = written_by(loop.body) + [one.buffer for one in walk(loop.body) if isinstance(one, Declare)]
        found = []
        for place, copy in enumerate(loop.body):
            if not (pair := plain_copy(copy)) or not isinstance(copy, Parallel) or not self.copies_vectors(copy):
                continue
            target, alone = pair[0], with_its_lets((copy,), loop.body)
            own = set(walk(loop.body[place:]))
            elsewhere = [one for one in collectives(body) if one not in own and not _encloses(one, loop)]
            if (
                is_own(target, copy)
                and not target.buffer.root.has_views
                and not any(load.buffer.root in written for load in loads(alone))
                and all(load.buffer.scope == "global" for load in loads(alone[:-1]))
                and not inner & free_variables(alone)
                and not has_block_votes(alone)
                and target.buffer not in written_by(loop.body[place + 1 :])
                and target.buffer not in used_by(tuple(elsewhere))
            ):
                found.append(copy)
        return found

    def _scratch_bytes(self, reduction: Reduce, warp_size: int) -> int:
        layout = self._placement.held[reduction.source].layout
        warps = layout.row_warps(warp_size)
        return 0 if warps == 1 else layout.rows * warps * TYPES[reduction.result.dtype].itemsize

    def _place(self, reuse: bool) -> None:
        """Sets the first byte of each tile, and the bytes of all. The scratch of reductions comes first."""
        filled = {loop: written_by(tuple(copies)) for loop, copies in self.ahead.items()}
        stages = {tile: self.stages[loop] for loop, tiles in filled.items() for tile in tiles}
        self._sizes = {tile: self.bytes_of(tile) * stages.get(tile, 1) for tile in self.tiles}
        self.first_bytes: dict[Buffer, int] = {}
        end = self.scratch_bytes
        if reuse:
            self._spans = lifetimes(self._body, self.tiles, filled)
            steps = {tile: _GROUP_ALIGNMENT if self.is_permuted(tile) else VECTOR_BYTES for tile in self.tiles}
            self.first_bytes = {tile: end + at for tile, at in packed(self._sizes, self._spans, steps).items()}
            end = max((first + self._sizes[tile] for tile, first in self.first_bytes.items()), default=end)
        else:
            for tile in self.tiles:
                self.first_bytes[tile] = end
                end += self._sizes[tile]
        self.bytes = end + self._placement.grouped * (_GROUP_ALIGNMENT - VECTOR_BYTES)


def _rounded_up(size: int) -> int:
    return -(-size // VECTOR_BYTES) * VECTOR_BYTES


def _encloses(statement: Statement, loop: Loop) -> bool:
    return statement is loop or any(loop in walk(body) for body in bodies(statement))
