"""Finds where the threads of a block go their own ways.

Every thread runs a statement outside T.Parallel. Where all compute the same, one of them writes the result. The rest
becomes EachThread. Barriers, shuffles and operations on tiles need all threads, so a branch around them that not all
take becomes a mask on the other statements, and such a loop goes on until the last thread is done.
"""

import enum
import itertools
import math
from dataclasses import replace
from typing import NamedTuple

from ..ir.arithmetic import all_of, apply, convert, evaluate, select
from ..ir.nodes import (
    FALSE,
    OF_BLOCK,
    OF_WARP,
    TRUE,
    ZERO,
    Barrier,
    Block,
    Buffer,
    Const,
    Declare,
    EachThread,
    Expr,
    Gemm,
    If,
    Jump,
    Launch,
    Let,
    Load,
    Loop,
    Op,
    Parallel,
    Reduce,
    Statement,
    Store,
    TileError,
    Var,
    Where,
    endless,
    integer,
    unless,
)
from ..ir.walk import bodies, collectives, jumps_out, own_exprs, parts, stores, variables, walk, with_bodies, written_by
from .hazards import exchanges_values


class _Needs(enum.IntEnum):
    """Who must reach a statement together."""

    THREAD = 0
    WARP = 1
    BLOCK = 2


class _Flags(NamedTuple):
    """Of a loop in which threads may leave at different turns."""

    running: Load  # until `break`
    in_turn: Load  # until `break` or `continue`


class _Context(NamedTuple):
    mask: Expr = TRUE  # true in the threads that run the statements
    fixed: Expr | None = None  # the part of it that depends only on the thread's indices
    flags: _Flags | None = None  # of the innermost loop


def _called(statement: Statement) -> str:
    return statement.value.name if isinstance(statement, Let) and isinstance(statement.value, Op) else ""


class _Divergence:
    def __init__(self, launch: Launch, has_spare_threads: bool) -> None:
        self._launch = launch
        self._real = launch.is_real if has_spare_threads else TRUE
        self._varying: set[Var | Buffer] = {*launch.thread_indices, launch.is_real}
        known = 0
        while known < len(self._varying):
            known = len(self._varying)
            self._spread(launch.body, apart=False)

    def _varies(self, *exprs: Expr) -> bool:
        found = (part.buffer if isinstance(part, Load) else part for expr in exprs for part in parts(expr))
        return any(isinstance(one, Var | Buffer) and one in self._varying for one in found)

    def _leaves_apart(self, block: Block) -> bool:
        return any(
            isinstance(one, If)
            and any(map(jumps_out if self._varies(one.condition) else self._leaves_apart, bodies(one)))
            for one in block
        )

    def _diverges(self, statement: Statement) -> bool:
        if isinstance(statement, Store) and (statement.atomic or statement.target.buffer in self._varying):
            return True
        if isinstance(statement, Loop) and statement.vectorized and any(map(self._diverges, walk(statement.body))):
            return True  # so that it stays in one piece
        if _called(statement) in OF_WARP + OF_BLOCK:
            return _called(statement) in OF_WARP
        return self._varies(*own_exprs(statement)) or (
            isinstance(statement, Loop) and self._leaves_apart(statement.body)
        )

    def _spread(self, block: Block, apart: bool) -> None:
        """Notes the values that may differ between threads."""
        for statement in block:
            diverges = self._diverges(statement)
            if (isinstance(statement, Let) and diverges) or (
                isinstance(statement, Loop) and self._varies(statement.start)
            ):
                self._varying.add(statement.var)
            elif isinstance(statement, Parallel) or (isinstance(statement, Store) and (apart or diverges)):
                private = [one.buffer for one in walk((statement,)) if isinstance(one, Declare)]
                self._varying |= {
                    one for one in written_by((statement,)) if one.scope == "local" and one not in private
                }
            for body in bodies(statement) if isinstance(statement, If | Loop) else ():
                self._spread(body, apart or diverges)

    def _needs(self, statement: Statement) -> _Needs:
        inside = list(walk((statement,)))
        if any(isinstance(one, Barrier | Parallel | Gemm | Reduce) or _called(one) in OF_BLOCK for one in inside):
            return _Needs.BLOCK
        if bodies(statement) and exchanges_values((statement,), self._launch.thread_indices):
            return _Needs.BLOCK
        return _Needs.WARP if any(_called(one) in OF_WARP for one in inside) else _Needs.THREAD

    def block(self, block: Block, context: _Context) -> Block:
        made: list[Statement] = []
        for place, statement in enumerate(block):
            made += self._statement(statement, context)
            if context.flags and jumps_out((statement,)):
                return (*made, *self._if_any(statement.where, context.mask, self.block(block[place + 1 :], context)))
        return tuple(made)

    def _if_any(self, where: Where, mask: Expr, block: Block) -> Block:
        """No mask stops an operation on tiles or a `while`. The block runs those if any thread gets there."""
        unmasked = (one for one in collectives(block) if isinstance(one, Parallel | Gemm | Reduce | Loop))
        if all(isinstance(one, Loop) and one.step for one in unmasked) or self._needs_of(block) < _Needs.BLOCK:
            return block
        vote = self._any(where, mask, _Needs.BLOCK)
        return vote, If(where, vote.var, block, ())

    def _needs_of(self, block: Block) -> _Needs:
        return max(map(self._needs, block), default=_Needs.THREAD)

    def _statement(self, statement: Statement, context: _Context) -> Block:
        where, diverges, masked = statement.where, self._diverges(statement), context.mask != TRUE
        match statement:
            case Declare():
                return (statement,)
            case Let():  # all compute it, since loads are safe and a shuffle needs every lane
                if _called(statement) in ("lanes_with", "threads_with") and isinstance(vote := statement.value, Op):
                    statement = replace(
                        statement, value=replace(vote, args=(all_of(context.mask, self._real, *vote.args),))
                    )
                return (EachThread(where, (statement,)) if diverges else statement,)
            case Jump():
                if context.flags is None:
                    return (statement,)
                cleared = context.flags if statement.word == "break" else [context.flags.in_turn]
                return (self._alone(where, tuple(Store(where, flag, FALSE) for flag in cleared), context.mask),)
            case Barrier():
                self._check_barrier(statement, context)
                return (statement,)
            case Parallel() | Gemm() | Reduce():
                if (masked or isinstance(statement, Gemm)) and self._varies(
                    *(expr for one in walk((statement,)) for expr in own_exprs(one))
                ):
                    raise where.error(
                        "The whole block does this together, so it cannot use a value of one thread here."
                    )
                return (statement,)
        needs = self._needs(statement)
        if (diverges or masked) and needs == _Needs.THREAD and not jumps_out((statement,)):
            self._refuse_private_fragments(statement)
            return (self._alone(where, (statement,), context.mask),)
        if not diverges:
            inner = context._replace(flags=None) if isinstance(statement, Loop) else context
            return (with_bodies(statement, lambda body: self.block(body, inner)),)
        assert isinstance(statement, If | Loop)
        made = self._branch(statement, context) if isinstance(statement, If) else self._loop(statement, context, needs)
        return made if needs == _Needs.BLOCK else (EachThread(where, made),)

    def _alone(self, where: Where, block: Block, mask: Expr) -> EachThread:
        """Spare threads repeat what a real one does, so that they have its values, but they write no memory."""
        if any(buffer.scope != "local" for buffer in written_by(block)):
            mask = all_of(mask, self._real)
        return EachThread(where, block if mask == TRUE else (If(where, mask, block, ()),))

    def _refuse_private_fragments(self, statement: Statement) -> None:
        for store in stores((statement,)):
            is_common = store.target.buffer.scope == "fragment" and not self._varies(*store.target.indices)
            if is_common and not store.atomic and self._varies(store.value):
                raise store.where.error("A fragment belongs to the whole block. For a thread's own, use T.alloc_local.")

    def _takers(self, condition: Expr | None) -> int | None:
        """How many threads meet a condition, if their indices tell."""
        indices = self._launch.thread_indices
        if condition is None or not variables([condition]) <= set(indices):
            return None
        places = itertools.product(*(range(int(var.high) + 1) for var in indices))
        try:
            return sum(bool(evaluate(condition, dict(zip(indices, place, strict=True)))) for place in places)
        except (TileError, ZeroDivisionError):
            return None

    def _check_barrier(self, barrier: Barrier, context: _Context) -> None:
        takers, awaited = self._takers(context.fixed), barrier.threads or self._launch.threads
        if takers is not None and takers < awaited:
            raise barrier.where.error(
                f"This waits for {awaited} threads, but only {takers} take this branch. Warps with roles of their own "
                "(warp specialisation) are not portable. Let the whole block copy and multiply, in T.Pipelined."
            )

    def _any(self, where: Where, condition: Expr, needs: _Needs) -> Let:
        vote = ("threads_with", "int32") if needs == _Needs.BLOCK else ("any_lane_with", "bool")
        return Let(where, Var("any_left", vote[1]), Op(vote[0], (all_of(condition, self._real),), vote[1]))

    def _branch(self, branch: If, context: _Context) -> Block:
        where, condition = branch.where, convert(branch.condition, "bool")
        taken = Var("taken", "bool")
        self._varying.add(taken)
        made: list[Statement] = [EachThread(where, (Let(where, taken, condition),))]
        for body, is_else in ((branch.body, False), (branch.otherwise, True)):
            own, told = (Op("!", (one,), "bool") if is_else else one for one in (taken, condition))
            fixed = all_of(context.fixed or TRUE, told) if self._takers(told) is not None else None
            if not body or self._takers(fixed) == 0:
                continue
            inner = context._replace(mask=all_of(context.mask, own), fixed=fixed or context.fixed)
            statements = self.block(body, inner)
            is_sure = fixed is not None and context.mask == TRUE
            made += statements if is_sure else self._if_any(where, inner.mask, statements)
        return tuple(made)

    def _loop(self, loop: Loop, context: _Context, needs: _Needs) -> Block:
        where = loop.where
        names = {"running": "bool", "in_turn": "bool", "counter": loop.var.dtype}
        running, in_turn, counter = (
            Load(Buffer(name, (integer(1),), dtype, "local", where), (ZERO,)) for name, dtype in names.items()
        )
        before: list[Statement] = [Declare(where, one.buffer) for one in (running, in_turn, counter)]
        before.append(EachThread(where, (Store(where, running, context.mask), Store(where, counter, loop.start))))
        head: list[Statement] = []
        if loop.step:
            goes_on = apply("<" if loop.step > 0 else ">", counter, loop.stop)
            # A thread that is done still computes addresses, so its index must stay in the range that they assume.
            spare = next((int(end) for end in (loop.var.low, loop.var.high) if math.isfinite(end)), 0)
            spare += -spare % max(loop.var.multiple, 1)
            index = select(goes_on, counter, Const(spare, loop.var.dtype))
            head += [Store(where, running, all_of(running, goes_on)), Let(where, loop.var, index)]
            head.append(Store(where, counter, apply("+", counter, integer(loop.step))))
            self._varying |= {loop.var} if self._varies(loop.stop) else set()
        self._spread(loop.body, apart=True)
        vote = self._any(where, running, needs)
        turn = (
            EachThread(where, (*head, Store(where, in_turn, running))),
            vote,
            unless(where, vote.var, (Jump(where, "break"),)),
            *self.block(loop.body, _Context(in_turn, context.fixed, _Flags(running, in_turn))),
        )
        return (*before, endless(where, turn))


def with_threads_apart(launch: Launch, threads: int) -> Block:
    """`threads` is how many the block really has."""
    return _Divergence(launch, threads > launch.threads).block(launch.body, _Context())
