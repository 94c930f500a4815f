"""T.Parallel: opens the loop, and makes its statements once the body has been traced."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..ir.arithmetic import all_of, apply, bounds, linear, neutral
from ..ir.nodes import (
    TRUE,
    Block,
    Declare,
    Expr,
    If,
    Let,
    Load,
    Loop,
    Parallel,
    Statement,
    Store,
    Var,
    counters,
    integer,
)
from ..ir.types import TYPES
from ..ir.walk import changed, loads, own_loads, parts, stores, variables, walk, with_accesses, with_bodies
from .builder import Builder, serial, whole
from .reducing import reduce
from .values import Region, Value

_PIECE = 1024  # turns at a time, of an extent that only the kernel knows
_ATOMICS = {"+": "Add", "max": "Max", "min": "Min", "&": "And", "|": "Or", "^": "Xor"}


@contextlib.contextmanager
def parallel(builder: Builder, extents: Sequence[Expr]) -> Iterator[list[Value]]:
    """Gives the indices."""
    with contextlib.ExitStack() as pieces:
        loop: list[Var] = []
        indices: list[Expr] = []
        inside: Expr = TRUE
        for given in extents:
            extent = builder.held("extent", given)
            is_fixed, most = not linear(extent)[0], bounds(extent)[1]
            loop += counters([max(int(most if is_fixed else min(most, _PIECE)), 1)])
            indices.append(loop[-1])
            if not is_fixed and most > _PIECE:
                piece = pieces.enter_context(builder.counting(((Value(extent) + (_PIECE - 1)) // _PIECE).expr))
                indices[-1] = (Value(piece) * _PIECE + Value(loop[-1])).expr
            if not is_fixed or most <= 0:
                inside = all_of(inside, apply("<", indices[-1], extent))
        nested, builder.in_parallel = builder.in_parallel, True
        with builder.block() as statements:
            yield list(map(Value, indices))
        builder.in_parallel = nested
        body: Block = tuple(statements) if inside == TRUE else (If(builder.where, inside, tuple(statements), ()),)
        if len(body) == 1 and isinstance(body[0], Parallel):
            loop, body = [*loop, *body[0].vars], body[0].body
        made = Parallel(builder.where, tuple(loop), body)
        if nested:
            builder.add(made)
        elif _fills_local_arrays(made):
            builder.add(serial(made))
        else:
            _refuse_carried_locals(made)
            _add_with_reducers(builder, made)


def _outer_locals(loop: Parallel) -> list[Store]:
    private = {one.buffer for one in walk(loop.body) if isinstance(one, Declare)}
    return [one for one in stores(loop.body) if one.target.buffer.scope == "local" and one.target.buffer not in private]


def _fills_local_arrays(loop: Parallel) -> bool:
    """Each thread has its own, so each runs all the turns."""
    outer = _outer_locals(loop)
    only_locals = all(store.target.buffer.scope == "local" for store in stores(loop.body))
    return only_locals and any(variables(store.target.indices) & set(loop.vars) for store in outer)


def _refuse_carried_locals(loop: Parallel) -> None:
    """A turn may use a variable from outside the loop, if it sets it first."""
    unset = {store.target.buffer: store for store in _outer_locals(loop)}
    for statement in walk(loop.body):
        if carried := [load.buffer for load in own_loads(statement) if load.buffer in unset]:
            raise unset[carried[0]].where.error(
                f"The turns of T.Parallel run at once, so they cannot all change {carried[0].name}. "
                "Allocate it inside the loop, or use T.reduce_sum."
            )
        if isinstance(statement, Store):
            unset.pop(statement.target.buffer, None)


def _refuse_races(loop: Parallel) -> None:
    """The usual one: `total[i] += x[i, j]`."""
    assigned: dict[Expr, set[Expr]] = {}

    def sources(expr: Expr) -> set[Expr]:
        return {source for part in parts(expr) for source in assigned.get(part, {part})}

    for statement in loop.body:
        if isinstance(statement, Let):
            assigned[statement.var] = sources(statement.value)
        elif isinstance(statement, Store) and statement.target.buffer.scope != "local" and not statement.atomic:
            used = {source for index in statement.target.indices for source in sources(index)}
            settled = not any(isinstance(part, Load) and part.buffer.scope == "local" for part in used)
            unused = [var for var in loop.vars if var.high > 0 and var not in used]
            if settled and unused and statement.target in loads((statement,)):
                raise statement.where.error(
                    f"Every {unused[0].name} of this T.Parallel loop changes the same element at once. "
                    "Use T.reduce_sum, T.alloc_reducer, T.atomic_add or a T.serial loop."
                )


def _add_with_reducers(builder: Builder, loop: Parallel) -> None:
    """Each turn adds to an element of its own in a fragment of the loop's shape, which is then reduced."""
    updates = (store.target for store in stores(loop.body) if store.target.buffer in builder.reducers)
    inner = {one.var for one in walk(loop.body) if isinstance(one, Let | Loop)} | set(loop.vars)
    partial: dict[Load, Load] = {}
    for target in dict.fromkeys(update for update in updates if update in loads(loop.body)):
        moving = [index for index in target.indices if variables([index]) & inner]
        if moving != [var for var in loop.vars if var in moving]:
            loop = replace(loop, body=_as_atomics(loop.body, target, builder.reducers[target.buffer]))
        elif len(moving) < len(loop.vars):
            dtype = TYPES[target.buffer.dtype].computed
            held = builder.allocate(loop.extents, dtype, "fragment", f"{target.buffer.name}_parts")
            builder.fill(whole(held), neutral(builder.reducers[target.buffer], dtype))
            partial[target] = Load(held, loop.vars)
    if partial:
        loop = replace(loop, body=with_accesses(loop.body, lambda load: partial.get(load, load)))
    _refuse_races(loop)
    builder.add(loop)
    for target, own in partial.items():
        starts = tuple(integer(0) if index in loop.vars else index for index in target.indices)
        extents = tuple(int(bounds(index)[1]) + 1 if index in loop.vars else 1 for index in target.indices)
        axes = [axis for axis, var in enumerate(loop.vars) if var not in target.indices]
        out = Region(target.buffer, starts, extents)
        reduce(builder, whole(own.buffer), out, axes, builder.reducers[target.buffer], clear=False)


def _as_atomics(block: Block, target: Load, combine: str) -> Block:
    start = neutral(combine, target.dtype)

    def rebuilt(statement: Statement) -> Statement:
        if not isinstance(statement, Store) or statement.target != target:
            return with_bodies(statement, lambda body: _as_atomics(body, target, combine))
        value = changed(statement.value, lambda load: start if load == target else load)
        return replace(statement, value=value, atomic=_ATOMICS[combine])

    return tuple(map(rebuilt, block))
