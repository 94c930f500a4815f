"""Rewrites around products that change no result, and save time."""

import math
from collections.abc import Collection
from dataclasses import replace

from ..ir.arithmetic import all_of, apply, linear, substitute
from ..ir.nodes import (
    ZERO,
    Block,
    Buffer,
    Const,
    Expr,
    Gemm,
    If,
    Let,
    Load,
    Loop,
    Op,
    Parallel,
    Reduce,
    Statement,
    Store,
    counters,
    integer,
)
from ..ir.patterns import is_own
from ..ir.types import HALVES
from ..ir.walk import accesses, loads, parts, used_by, variables, walk, with_accesses, with_bodies

_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "&&": "||", "||": "&&"}


def _throughout(condition: Expr, outcome: bool, loop: Parallel) -> Expr | None:
    """A test without the loop's indices. If it holds, `condition` has that outcome in every turn."""
    if not isinstance(condition, Op):
        return None
    if condition.name == "!":
        return _throughout(condition.args[0], not outcome, loop)
    name = condition.name * 2 if condition.name in ("&", "|") and condition.dtype == "bool" else condition.name
    if name not in _NEGATED:
        return None
    name = name if outcome else _NEGATED[name]
    if name in ("&&", "||"):
        left, right = (_throughout(arg, outcome, loop) for arg in condition.args)
        return apply(name, left, right) if left and right else (left or right) if name == "||" else None
    if condition.args[0].dtype not in ("int32", "int64"):
        return None
    terms = linear(apply("-", *condition.args[:: 1 if name[0] == ">" else -1]))[0]
    others = [term for term in terms if term not in loop.vars]
    if variables(others) & set(loop.vars) or any(isinstance(part, Load) for part in parts(condition)):
        return None
    closest = {var: integer(int(var.high)) if terms.get(var, 0) < 0 else ZERO for var in loop.vars}
    return apply(name, *(substitute(arg, closest) for arg in condition.args))


def _unmasked(loop: Parallel) -> Statement:
    match loop.body:
        case (Store(value=Op(name="select", args=(condition, chosen, other))) as store,):
            outcome = other == Const(-math.inf, "float32")
            is_mask = outcome or chosen == Const(-math.inf, "float32")
            if is_mask and (test := _throughout(condition, outcome, loop)):
                plain = replace(loop, body=(replace(store, value=chosen if outcome else other),))
                return If(loop.where, test, (plain,), (loop,))
    return loop


def with_masks_skipped(block: Block, spilled: Collection[Buffer]) -> Block:
    """A mask such as attention's is computed only for the tiles that its edge crosses."""

    def changed(statement: Statement) -> Statement:
        if isinstance(statement, If | Loop):
            return with_bodies(statement, lambda body: with_masks_skipped(body, spilled))
        # In registers alone, so that no barrier comes into the branch.
        in_registers = all(one.scope == "fragment" and one not in spilled for one in used_by((statement,)))
        return _unmasked(statement) if isinstance(statement, Parallel) and in_registers else statement

    return tuple(map(changed, block))


def _over_whole_sums(loop: Parallel, sums: Collection[Buffer]) -> Parallel:
    own = [load for load in accesses(loop.body) if load.buffer.scope == "fragment"]
    if len({load.buffer.sizes for load in own}) != 1 or any(
        one.buffer not in sums or one.indices != loop.vars for one in own
    ):
        return loop
    sizes = own[0].buffer.sizes
    if sizes == loop.extents or any(extent > size for extent, size in zip(loop.extents, sizes, strict=True)):
        return loop
    whole = counters(sizes)
    inside = all_of(*(apply("<", var, integer(n)) for var, n in zip(whole, loop.extents, strict=True) if n <= var.high))
    lets = (Let(loop.where, var, value) for var, value in zip(loop.vars, whole, strict=True))
    body = with_accesses(loop.body, lambda load: Load(load.buffer, whole) if load in own else load)
    return Parallel(loop.where, whole, (If(loop.where, inside, (*lets, *body), ()),))


def with_sums_kept(block: Block) -> Block:
    """A loop over only the first rows or columns of a product's sums goes over all, so that they stay in registers."""
    sums = {one.c for one in walk(block) if isinstance(one, Gemm)}

    def changed(statement: Statement) -> Statement:
        if isinstance(statement, If | Loop):
            return with_bodies(statement, lambda body: tuple(map(changed, body)))
        return _over_whole_sums(statement, sums) if isinstance(statement, Parallel) else statement

    return tuple(map(changed, block))


def _scatters_sums(loop: Parallel, sums: Collection[Buffer]) -> bool:
    """Whether it ends by storing rows of small elements in global memory, in the layout of a product's sums."""
    *before, store = loop.body
    if not isinstance(store, Store) or store.atomic or len(loop.vars) != 2:
        return False
    target, col = store.target, loop.vars[-1]
    inner = {one.var for one in walk(loop.body) if isinstance(one, Let)}
    return (
        target.buffer.scope == "global"
        and target.buffer.itemsize <= 2
        and not target.buffer.is_packed
        and all(isinstance(one, Let) or (isinstance(one, Store) and one.target.buffer in sums) for one in before)
        and any(load.buffer in sums and is_own(load, loop) for load in loads(loop.body))
        and linear(target.indices[-1])[0].get(col) == 1
        and not variables([target]) & inner
        and not any(isinstance(part, Load) for index in target.indices for part in parts(index))
    )


def with_staged_results(block: Block, spilled: Collection[Buffer], shared_bytes: int) -> Block:
    """A thread has only short runs of a product's sums. Through the operands' memory, they are stored in whole rows."""
    products = [one for one in walk(block) if isinstance(one, Gemm)]
    operands = {tile for one in products for tile in (one.a, one.b) if tile.scope == "shared"}
    stages = max([2, *(one.stages for one in walk(block) if isinstance(one, Loop))])
    room = min(stages * sum(math.prod(tile.sizes) * tile.itemsize for tile in operands), shared_bytes // 2)
    made: list[Statement] = []
    for place, loop in enumerate(block):
        made.append(loop)
        if not (isinstance(loop, Parallel) and loop.body and _scatters_sums(loop, {one.c for one in products})):
            continue
        store = loop.body[-1]
        assert isinstance(store, Store)
        target = store.target
        is_free = not any(one.scope == "shared" or one in spilled for one in used_by(block[place:]))
        if is_free and math.prod(loop.extents) * target.buffer.itemsize <= room:
            shape, rows = tuple(map(integer, loop.extents)), counters(loop.extents)
            tile = Buffer(f"{target.buffer.name}_staged", shape, target.buffer.dtype, "shared", loop.where)
            moved = substitute(target, dict(zip(loop.vars, rows, strict=True)))
            assert isinstance(moved, Load)
            made[-1] = replace(loop, body=(*loop.body[:-1], replace(store, target=Load(tile, loop.vars))))
            made.append(Parallel(loop.where, rows, (Store(store.where, moved, Load(tile, rows)),)))
    return tuple(made)


def rounded_by_products(block: Block) -> set[Buffer]:
    """Fragments that are read only as a left operand. A matrix unit's product rounds them, so their stores need not."""
    products = [one for one in walk(block) if isinstance(one, Gemm)]
    otherwise_read = {load.buffer for load in loads(block)} | {tile for one in products for tile in (one.b, one.c)}
    otherwise_read |= {one.source for one in walk(block) if isinstance(one, Reduce)}
    return {one.a for one in products if one.a.scope == "fragment" and one.a.dtype in HALVES} - otherwise_read
