"""Opens a T.Kernel, and makes its launches once the body has been traced."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from ..ir.arithmetic import bounds
from ..ir.nodes import Block, Buffer, Declare, Launch, Let, Statement, Store, TileError, Var
from ..ir.walk import loads, own_exprs, read_by, variables, walk, written_by
from .builder import Builder, Grid
from .fragments import with_fragments_grown, without_fragment_views
from .values import Value


@contextlib.contextmanager
def kernel(builder: Builder, grid: Grid) -> Iterator[list[Value]]:
    """Gives the block's indices."""
    if builder.blocks:
        raise TileError("A T.Kernel cannot stand inside another.")
    blocks = [
        Var(f"b{axis}", low=0, high=max(0, bounds(size)[1] - 1)) for axis, size in zip("xyz", grid.sizes, strict=False)
    ]
    threads = [Var(f"t{axis}", low=0, high=size - 1) for axis, size in zip("xyz", grid.threads, strict=True)]
    launch = Launch(builder.where, grid.sizes, tuple(blocks), tuple(threads), Var("is_real", "bool"))
    builder.program.launches.append(launch)
    builder.rewrites, builder.grid_syncs = [without_fragment_views, with_fragments_grown], []
    with builder.block() as statements:
        yield list(map(Value, blocks))
    body = tuple(statements)
    for rewrite in builder.rewrites:
        body = rewrite(body)
    # Blocks can wait for each other only if all of them run at once. The end of a launch does it on any card.
    ends = [*builder.grid_syncs, len(body)]
    pieces = zip([0, *ends], ends, strict=False)
    builder.program.launches[-1:] = [replace(launch, body=_resumed(body[:a], body[a:b])) for a, b in pieces]


def _resumed(before: Block, body: Block) -> Block:
    """`body`, after those statements of `before` that give its constants and variables their values."""
    needed: set[Var | Buffer] = set()

    def note(block: Block) -> None:
        needed.update(variables(expr for one in walk(block) for expr in own_exprs(one)))
        needed.update(one for one in read_by(block) + written_by(block) if one.scope == "local")

    note(body)
    kept: list[Statement] = []
    for statement in reversed(before):
        made = statement.var if isinstance(statement, Let) else getattr(statement, "buffer", None)
        made = statement.target.buffer if isinstance(statement, Store) else made
        repeatable = all(
            one.buffer.scope == "global" and one.buffer.root not in written_by(before) for one in loads((statement,))
        )
        if isinstance(statement, Let | Declare | Store) and made in needed and repeatable:
            kept.insert(0, statement)
            note((statement,))
            continue
        lost = [one for one in written_by((statement,)) if one.scope != "global" and one in read_by(body)]
        if lost or (isinstance(statement, Let) and made in needed):
            raise statement.where.error(
                "T.sync_grid ends the launch, so what this line sets does not last beyond it. "
                "Pass it on in global memory, and use other tiles and variables after the T.sync_grid."
            )
    return (*kept, *body)
