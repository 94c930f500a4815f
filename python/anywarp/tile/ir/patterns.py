"""The forms of access and of loop that the compiler looks for."""

from .nodes import OF_BLOCK, ZERO, Block, Load, Op, Parallel, Statement, Store, Var, integer
from .walk import own_exprs, walk


def _names(load: Load, loop: tuple[Var, ...]) -> bool:
    return load.buffer.shape == tuple(integer(int(var.high) + 1) for var in loop) and all(
        index is var or (var.high == 0 and index == ZERO) for index, var in zip(load.indices, loop, strict=True)
    )


def is_own(load: Load, loop: Parallel) -> bool:
    return _names(load, loop.vars)


def is_of_row(load: Load, loop: Parallel) -> bool:
    return len(loop.vars) == 2 and _names(load, loop.vars[:1])


def plain_copy(statement: Statement) -> tuple[Load, Load] | None:
    """The target and the source of a loop that only copies from global to shared memory."""
    if not isinstance(statement, Parallel) or len(statement.body) != 1:
        return None
    store = statement.body[0]
    if not isinstance(store, Store) or store.atomic or not isinstance(store.value, Load):
        return None
    target, source = store.target.buffer, store.value.buffer
    suits = (target.scope, source.scope) == ("shared", "global") and target.dtype == source.dtype
    suits &= not source.is_packed
    return (store.target, store.value) if suits else None


def has_block_votes(block: Block) -> bool:
    """Such as T.syncthreads_count, which has barriers of its own."""
    return any(isinstance(expr, Op) and expr.name in OF_BLOCK for one in walk(block) for expr in own_exprs(one))
