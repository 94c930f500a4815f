"""Which accesses to memory need a barrier between them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ..ir.arithmetic import apply, bounds, linear
from ..ir.nodes import Block, Buffer, EachThread, Load, Statement, Store, Var, integer
from ..ir.walk import loads, own_loads, read_by, stores, written_by


class Access(NamedTuple):
    place: Buffer | None  # None for all arrays, since they may overlap
    order: Hashable = None  # two accesses with the same one, other than None, need no barrier


class Touched(NamedTuple):
    """Memory that some thread may have used since the last barrier."""

    read: frozenset[Access] = frozenset()
    written: frozenset[Access] = frozenset()
    copying: bool = False  # whether some of those writes are copies that have only been started

    def __or__(self, other: Touched) -> Touched:
        return Touched(self.read | other.read, self.written | other.written, self.copying or other.copying)


Overlap = Callable[[Buffer, Buffer], bool]


def _clash(earlier: frozenset[Access], later: frozenset[Access], overlap: Overlap) -> bool:
    return any(
        (one.order is None or one.order != other.order)
        if one.place is other.place
        else bool(one.place and other.place and overlap(one.place, other.place))
        for one in earlier
        for other in later
    )


def conflict(earlier: Touched, later: Touched, overlap: Overlap) -> bool:
    return _clash(earlier.written, later.read | later.written, overlap) or _clash(earlier.read, later.written, overlap)


def _place(buffer: Buffer) -> Buffer | None:
    return None if buffer.scope == "global" else buffer.root


def _owner(load: Load, threads: Sequence[Var]) -> Hashable:
    """How the indices tell the thread, if no other thread can reach this element by indices of that form."""
    found = []
    for var in (var for var in threads if var.high > 0):
        for axis, index in enumerate(load.indices):
            factor = linear(index)[0].get(var, 0)
            low, high = bounds(apply("-", index, apply("*", var, integer(factor))))
            if low >= 0 and high < factor:
                found.append((axis, factor))
                break
        else:
            return None
    return load.buffer, *found


def of_threads(block: Block, threads: Sequence[Var], in_memory: Callable[[Buffer], bool]) -> Touched:
    """Of statements that each thread runs by itself. As in CUDA, their order in global memory is the program's job."""

    def access(load: Load, atomic: bool = False) -> Access:
        order = "own" if load.buffer.scope == "global" else "atomic" if atomic else _owner(load, threads)
        return Access(_place(load.buffer), order)

    return Touched(
        frozenset(access(load) for load in loads(block) if in_memory(load.buffer)),
        frozenset(access(one.target, bool(one.atomic)) for one in stores(block) if in_memory(one.target.buffer)),
    )


def exchanges_values(block: Block, threads: Sequence[Var]) -> bool:
    """Whether one thread may read in shared memory what another writes."""
    touched = of_threads(block, threads, lambda buffer: buffer.scope in ("shared", "fragment"))
    return _clash(touched.written, touched.read, lambda *_: False)


def of_statement(
    statement: Statement, threads: Sequence[Var], in_memory: Callable[[Buffer], bool], head_only: bool = False
) -> Touched:
    """`head_only` leaves out the body of a loop or branch."""
    if isinstance(statement, EachThread):
        return of_threads(statement.body, threads, in_memory)
    read = [load.buffer for load in own_loads(statement)] if head_only else read_by((statement,))
    written = [] if head_only else written_by((statement,))
    order = "first thread" if isinstance(statement, Store) and in_memory(statement.target.buffer) else None
    reads, writes = (
        frozenset(Access(_place(one), order) for one in some if in_memory(one)) for some in (read, written)
    )
    return Touched(reads, writes)
