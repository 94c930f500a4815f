"""Loops."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

from ..ir.nodes import TileError
from ..tracing.builder import ParallelRange, Turns, current
from ..tracing.control import jump, serial_range
from ..tracing.values import Value, expr_of, index_of
from ._hints import accept
from ._numbers import ceildiv, index_to_coordinates
from ._numbers import max as greatest
from ._numbers import min as least

__all__ = [
    "Parallel",
    "Persistent",
    "Pipelined",
    "Serial",
    "Unroll",
    "Vectorized",
    "grid",
    "loop_break",
    "parallel",
    "serial",
    "unroll",
    "vectorized",
]


def Parallel(*extents: Any, **hints: Any) -> Any:  # noqa: N802
    """Spreads its turns over the block's threads. The width of accesses is chosen by the compiler."""
    accept(hints)
    if not extents:
        raise TileError("T.Parallel needs at least one extent.")
    return ParallelRange(tuple(map(index_of, extents)))


def parallel(stop: Any, **hints: Any) -> Any:
    return Parallel(stop, **hints)


def _range(start: Any, stop: Any, step: Any, hints: dict[str, Any], **kind: Any) -> Any:
    accept(hints)
    return serial_range(*((0, start) if stop is None else (start, stop)), 1 if step is None else step, **kind)


def Pipelined(start: Any, stop: Any = None, num_stages: int = 0, **hints: Any) -> Any:  # noqa: N802
    """A serial loop whose copies into shared tiles run up to `num_stages` - 1 turns ahead."""
    return _range(start, stop, 1, hints, stages=num_stages)


def serial(start: Any, stop: Any = None, step: Any = None, **hints: Any) -> Any:
    """As Python's range."""
    return _range(start, stop, step, hints)


def unroll(start: Any, stop: Any = None, step: Any = None, **hints: Any) -> Any:
    """As T.serial, and asks the compiler to unroll the loop."""
    return _range(start, stop, step, hints, unroll=True)


def vectorized(start: Any, stop: Any = None, **hints: Any) -> Any:
    """As T.unroll, with wide accesses where the turns touch neighbours."""
    return _range(start, stop, 1, hints, unroll=True, vectorized=True)


Serial, Unroll, Vectorized = serial, unroll, vectorized


def grid(*extents: Any) -> Any:
    """Serial loops, one inside the other."""

    @contextlib.contextmanager
    def opened() -> Iterator[list[Value]]:
        builder = current()
        stops = [builder.held("bound", index_of(extent)) for extent in extents]
        with contextlib.ExitStack() as loops:
            yield [Value(loops.enter_context(builder.counting(stop))) for stop in stops]

    return Turns(opened)


def Persistent(domain: Sequence[Any], wave_size: Any, index: Any, group_size: Any = 8) -> Any:  # noqa: N802
    """Block `index` of `wave_size` takes its share of the domain, which is walked in bands along its last axis."""

    @contextlib.contextmanager
    def opened() -> Iterator[list[Value]]:
        builder, band = current(), greatest(least(group_size, domain[-1]), 1)
        shape = [ceildiv(domain[-1], band), *domain[:-1], band]
        with builder.counting(builder.held("waves", index_of(ceildiv(math.prod(shape) - index, wave_size)))) as wave:
            first, *others, last = index_to_coordinates(Value(wave) * wave_size + index, shape)
            indices = [Value(builder.held("place", expr_of(one))) for one in (*others, first * band + last)]
            with builder.only_if((indices[-1] < domain[-1]).expr):
                yield indices

    return Turns(opened)


def loop_break() -> None:
    jump(current(), "break")
