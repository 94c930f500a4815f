"""Merges neighbouring blocks, and neighbouring turns, of a kernel that is one large matrix product.

With tiles of 128 x 128, groups multiply faster than memory can feed them. Two blocks side by side need the same left
operand, so as one block of 128 x 256 they copy a quarter less. Each sum still takes its terms in the same order.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from ...kernels.loading import Target
from ..ir.arithmetic import apply, linear, substitute
from ..ir.nodes import (
    ZERO,
    Block,
    Buffer,
    Const,
    Expr,
    Gemm,
    If,
    Launch,
    Let,
    Load,
    Loop,
    Op,
    Parallel,
    Statement,
    Store,
    Var,
    counters,
    integer,
)
from ..ir.patterns import is_own, plain_copy
from ..ir.types import HALVES
from ..ir.walk import (
    accesses,
    free_variables,
    own_exprs,
    used_by,
    walk,
    with_accesses,
    with_bodies,
    with_exprs,
)

Role = Literal["rows", "cols", "depth"]  # of an axis, in the product
Roles = Mapping[Buffer | Parallel, tuple[Role, ...]]

_SIDE, _DEPTH, _THREADS = 128, 64, 256  # a merged block has _SIDE x 2 * _SIDE sums
_LEAST_TERMS = 1024  # a merged block is alone on its core, so nothing hides its start and its end
_LEAST_BUSY = 0.85  # the share of the cores that have a block, over all waves


def _product_loop(body: Block) -> tuple[Loop, Gemm] | None:
    """The one statement that is no T.Parallel, if it only copies two operands and multiplies them."""
    match [one for one in body if not isinstance(one, Parallel)]:
        case [Loop(body=(first, second, Gemm(a_start=(), b_start=()) as product), step=1, stop=Const()) as loop]:
            filled = {pair[0].buffer for pair in map(plain_copy, (first, second)) if pair}
            outside = used_by(tuple(one for one in body if one is not loop))
            suits = filled == {product.a, product.b} and len(filled) == 2 and not filled.intersection(outside)
            return (loop, product) if suits and loop.start == ZERO and loop.stages > 1 else None
    return None


def _roles(body: Block, product: Gemm) -> Roles | None:
    """Of the axes of each tile and loop. None unless every loop takes the elements of tiles by its own indices."""
    a: tuple[Role, ...] = ("depth", "rows") if product.transpose_a else ("rows", "depth")
    b: tuple[Role, ...] = ("cols", "depth") if product.transpose_b else ("depth", "cols")
    roles: dict[Buffer | Parallel, tuple[Role, ...]] = {product.a: a, product.b: b, product.c: ("rows", "cols")}
    for loop in (one for one in walk(body) if isinstance(one, Parallel)):
        tiles = [load for load in accesses(loop.body) if load.buffer.scope != "global"]
        known = {roles[load.buffer] for load in tiles if load.buffer in roles}
        is_plain = all(isinstance(one, Store | Let | If) for one in walk(loop.body))
        if len(known) != 1 or not is_plain or not all(is_own(one, loop) and not one.buffer.base for one in tiles):
            return None
        roles |= dict.fromkeys([loop, *(load.buffer for load in tiles)], known.pop())
    return roles


def _moves_together(expr: Expr, outer: Var, inner: Var | None, extent: int) -> bool:
    """Whether it depends on the two only through outer * extent + inner."""
    if isinstance(expr, Load):
        return expr.buffer.scope != "global" or all(_moves_together(one, outer, inner, extent) for one in expr.indices)
    if isinstance(expr, Const):
        return True
    terms = linear(expr)[0]
    if isinstance(expr, Op) and expr in terms:
        return all(_moves_together(arg, outer, inner, extent) for arg in expr.args)
    others = (term for term in terms if not isinstance(term, Var))
    return terms.get(outer, 0) == (extent * terms.get(inner, 0) if inner else 0) and all(
        _moves_together(term, outer, inner, extent) for term in others
    )


def _inner(loop: Parallel, roles: Roles, role: Role) -> Var | None:
    return dict(zip(roles[loop], loop.vars, strict=True)).get(role)


def _can_double(roles: Roles, role: Role, outer: Var, extent: int) -> bool:
    return (outer.high + 1) % 2 == 0 and all(
        _moves_together(expr, outer, _inner(loop, roles, role), extent)
        for loop in roles
        if isinstance(loop, Parallel)
        for one in walk(loop.body)
        for expr in ((one.target, one.value) if isinstance(one, Store) else own_exprs(one))
    )


def _doubled(body: Block, roles: Roles, role: Role, outer: Var, halved: Var) -> Block:
    """With the axes of that role twice as long. `halved` takes the place of `outer`, and half as many values."""
    tiles = {
        tile: replace(tile, shape=tuple(integer(n << (one == role)) for n, one in zip(tile.sizes, own, strict=True)))
        for tile, own in roles.items()
        if isinstance(tile, Buffer)
    }

    def rebuilt(statement: Statement) -> Statement:
        match statement:
            case Parallel():
                inner = _inner(statement, roles, role)
                own = {var: replace(var, high=2 * var.high + 1) if var is inner else var for var in statement.vars}
                values: dict[Var, Expr] = {outer: apply("*", halved, integer(2)), **own}
                turn = with_exprs(statement.body, lambda expr: substitute(expr, values))
                return Parallel(statement.where, tuple(own.values()), turn)
            case Gemm(a=a, b=b, c=c):
                return replace(
                    statement, a=tiles[a], b=tiles[b], c=tiles[c], depth=statement.depth << (role == "depth")
                )
            case Loop() if statement.var is outer:
                statement = replace(statement, var=halved, stop=_count(halved))
        return with_bodies(statement, lambda turn: tuple(map(rebuilt, turn)))

    return with_accesses(
        tuple(map(rebuilt, body)), lambda load: replace(load, buffer=tiles.get(load.buffer, load.buffer))
    )


def _count(index: Var) -> Const:
    return integer(int(index.high) + 1)


def _merged(body: Block, role: Role, outer: Var) -> tuple[Block, Var]:
    """With pairs of the values of `outer` as one, and its new index. Or both as they are, if that cannot be."""
    product = next(one for one in walk(body) if isinstance(one, Gemm))
    roles, halved = _roles(body, product), replace(outer, high=outer.high // 2)
    if roles and _can_double(roles, role, outer, product.depth if role == "depth" else _SIDE):
        return _doubled(body, roles, role, outer, halved), halved
    return body, outer


def _pays(launch: Launch, loop: Loop, product: Gemm, cores: int) -> bool:
    others = [one for one in used_by(launch.body) if one.scope != "global" and one not in used_by((product,))]
    waves = math.prod(var.high + 1 for var in launch.blocks) / 2 / cores
    return (
        (product.c.sizes, product.c.dtype) == ((_SIDE, _SIDE), "float32")
        and product.a.dtype == product.b.dtype in HALVES
        and product.depth in (_DEPTH // 2, _DEPTH)
        and [one.scope for one in others] in ([], ["shared"])  # more would not fit twice
        and (loop.var.high + 1) * product.depth >= _LEAST_TERMS
        and waves >= _LEAST_BUSY * math.ceil(waves)
    )


def coarsened(launch: Launch, target: Target) -> Launch:
    """Or the launch itself, if it is of another form, or would not be faster."""
    if "group_matrix" not in target.fast_paths or not all(isinstance(size, Const) for size in launch.grid):
        return launch
    found = _product_loop(launch.body)
    if not found or not _pays(launch, *found, target.cores) or free_variables(launch.body) & {*launch.thread_indices}:
        return launch
    loop, product = found
    for axis, block in enumerate(launch.blocks):
        body, pair = _merged(launch.body, "cols", block)
        if pair is not block:
            return replace(
                launch,
                grid=(*launch.grid[:axis], _count(pair), *launch.grid[axis + 1 :]),
                blocks=(*launch.blocks[:axis], pair, *launch.blocks[axis + 1 :]),
                thread_indices=counters((_THREADS, 1, 1)),
                body=_merged(body, "depth", loop.var)[0] if product.depth < _DEPTH else body,
            )
    return launch
