"""Orders the work of a T.Pipelined loop, so that copies, products and arithmetic run beside each other.

A turn has one barrier. After it, the copies of a later turn go to a stage that no product reads any more.
"""

from typing import NamedTuple

from ..ir.nodes import (
    Barrier,
    Block,
    Buffer,
    Declare,
    EachThread,
    Gemm,
    Jump,
    Let,
    Loop,
    Parallel,
    Statement,
)
from ..ir.patterns import has_block_votes
from ..ir.walk import free_variables, used_by, walk, written_by
from .memory import Memory
from .placement import Placement


class Pipeline(NamedTuple):
    loop: Loop
    copies: list[Parallel]
    stages: int
    ahead: int  # turns by which the copies are early
    middle: Block  # the rest of a turn, after its copies are started
    carried: tuple[Gemm, ...]  # the products at the end of `middle` that go on during the next turn
    # Or else a turn's last product starts only after the next turn's first, and runs beside that turn's `middle`. In
    # attention it is the sum over the values, and runs while the next scores go through the softmax.
    late: Gemm | None = None
    opening: Block = ()  # up to that first product
    before_late: Block = ()  # what needs the sums of the late one
    # Whether every other group has its barrier after its products. One then multiplies while another does its `middle`.
    staggered: bool = False

    @property
    def tiles(self) -> list[Buffer]:
        return written_by(tuple(self.copies))


def keeps_to_registers(block: Block, memory: Memory) -> bool:
    together = any(isinstance(one, Gemm | Barrier | Jump) for one in walk(block))
    return not together and not any(map(memory.in_memory, used_by(block)))


def pipeline_of(loop: Loop, placement: Placement, memory: Memory) -> Pipeline:
    copies, stages = memory.ahead[loop], memory.stages[loop]
    turn = tuple(one for one in loop.body if one not in copies)
    carried = memory.carried(loop) if stages > 2 else ()
    plain = Pipeline(loop, copies, stages, stages - 1 - bool(carried), turn, carried)
    if len(carried) == 1 and placement.in_registers(carried[0].a):
        return _with_late_product(plain, placement, memory)
    return plain


def _with_late_product(plain: Pipeline, placement: Placement, memory: Memory) -> Pipeline:
    """Or as it is, if that cannot be."""
    late, turn = plain.carried[0], plain.middle[:-1]
    opened = next((place + 1 for place, one in enumerate(turn) if isinstance(one, Gemm)), 0)
    opening = turn[:opened]
    middle: list[Statement] = []
    moved: Block = ()
    for one in turn[opened:]:
        used, written = set(used_by((one,))), set(written_by((one,)))
        if used & {late.c, *written_by(moved)} or written & set(used_by(moved)):
            moved += (one,)
        else:
            middle.append(one)
    # What is moved runs at the start of the next turn, where the names of this one have ended.
    staying = walk((*opening, *middle))
    names = {one.var if isinstance(one, Let) else one.buffer for one in staying if isinstance(one, Let | Declare)}
    suits = (
        opening
        and keeps_to_registers(opening[:-1], memory)
        and late.b in plain.tiles
        and late.c not in used_by(opening)
        and all(one.a is not late.a for one in walk(turn) if isinstance(one, Gemm))
        and keeps_to_registers(moved, memory)
        and not any(isinstance(one, Let | EachThread) for one in moved)
        and not {*free_variables(moved), *used_by(moved)} & {plain.loop.var, *names}
    )
    if not suits:
        return plain
    has_barriers = has_block_votes(turn) or memory.scratch_bytes or not keeps_to_registers(tuple(middle), memory)
    staggered = placement.groups > 1 and not has_barriers
    return plain._replace(
        middle=tuple(middle), carried=(), late=late, opening=opening, before_late=moved, staggered=staggered
    )
