"""Ranges, jumps and assertions, which a program can write as Python's statements or as words of T."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..ir.arithmetic import convert, linear
from ..ir.nodes import Jump, Message, Op, TileError
from .builder import Builder, Range, Turns, current
from .messages import send
from .values import Value, index_of


def serial_range(*given: Any, stages: int = 0, unroll: bool = False, vectorized: bool = False) -> Range | Turns:
    start, stop, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
    terms, constant = linear(index_of(step))
    if not terms and constant == 0:
        raise TileError("The step of a loop cannot be 0.")
    if not terms:
        return Range(index_of(start), index_of(stop), constant, stages, unroll, vectorized)

    @contextlib.contextmanager
    def by_count() -> Iterator[list[Value]]:
        builder = current()
        first, by = (Value(builder.held("bound", index_of(one))) for one in (start, step))
        with builder.counting(builder.held("turns", (-((first - stop) // by)).expr)) as turn:
            yield [first + Value(turn) * by]

    return Turns(by_count)


def jump(builder: Builder, word: Any) -> None:
    if not builder.loops or not builder.loops[-1]:
        raise TileError(f"`{word}` belongs in a serial loop or a `while`. In T.Parallel, use `if`.")
    builder.add(Jump(builder.where, word))


def check(builder: Builder, condition: Any, text: str) -> None:
    """Of sizes, a call checks it. In a kernel, the call raises when the kernel has ended."""
    message = Message(builder.where, text, is_failure=True)
    if not isinstance(condition, Value):
        if not condition:
            raise TileError(text or "This assertion does not hold.")
    elif not builder.blocks:
        builder.program.conditions.append((condition.expr, message))
    else:
        with builder.only_if(Op("!", (convert(condition.expr, "bool"),), "bool")):
            send(builder, message)
