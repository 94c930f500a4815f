"""Lets tiles that are never alive together have the same shared memory."""

from collections.abc import Collection, Mapping, Sequence

from ..ir.nodes import Block, Buffer, If, Loop, Parallel, Statement, Store
from ..ir.patterns import is_own
from ..ir.walk import bodies, collectives, own_loads, read_by, used_by

Span = tuple[int, int]  # the first and the last of the kernel's collective statements, by their number


def _overwrites(statement: Statement, tile: Buffer) -> bool:
    return (
        isinstance(statement, Parallel)
        and tile not in read_by((statement,))
        and any(
            isinstance(one, Store) and one.target.buffer is tile and not one.atomic and is_own(one.target, statement)
            for one in statement.body
        )
    )


def lifetimes(
    body: Block, tiles: Sequence[Buffer], prefetching: Mapping[Loop, Collection[Buffer]]
) -> dict[Buffer, Span]:
    """`prefetching` has the tiles that each loop fills turns ahead."""
    numbers = {statement: number for number, statement in enumerate(collectives(body))}
    uses = {statement: set(used_by((statement,))) for statement in numbers}

    def span(first: Statement, last: Statement) -> Span:
        return numbers[first], numbers[list(collectives((last,)))[-1]]

    def within(block: Block, tile: Buffer, outermost_loop: Loop | None) -> Span:
        using = [statement for statement in block if tile in uses[statement]]
        only = using[0]
        if isinstance(only, Loop) and tile in prefetching.get(only, ()):
            return span(only, using[-1])
        if (
            len(using) == 1
            and isinstance(only, If | Loop)
            and all(one.buffer.root is not tile for one in own_loads(only))
        ):
            inner = [part for part in bodies(only) if tile in used_by(part)]
            if len(inner) == 1:
                return within(inner[0], tile, outermost_loop or (only if isinstance(only, Loop) else None))
        if outermost_loop and not _overwrites(only, tile):  # it may hold what an earlier turn left
            return span(outermost_loop, outermost_loop)
        return span(only, using[-1])

    return {tile: within(body, tile, None) for tile in tiles}


def meet(one: Span, other: Span) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]


def packed(sizes: Mapping[Buffer, int], spans: Mapping[Buffer, Span], steps: Mapping[Buffer, int]) -> dict[Buffer, int]:
    """The first byte of each tile, a multiple of its step: the largest first, each as low as it fits."""
    firsts: dict[Buffer, int] = {}
    for tile in sorted(sizes, key=lambda tile: -sizes[tile]):
        taken = sorted((first, first + sizes[one]) for one, first in firsts.items() if meet(spans[one], spans[tile]))
        place = 0
        for first, end in taken:
            if place + sizes[tile] > first:
                place = max(place, -(-end // steps[tile]) * steps[tile])
        firsts[tile] = place
    return firsts
