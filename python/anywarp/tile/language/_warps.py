"""Shuffles, votes and reductions among threads. A warp always has 32 lanes."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from ..ir.arithmetic import apply, convert, unflattened
from ..ir.nodes import Expr, Let, Load, Op, TileError, Var, integer
from ..tracing.builder import current, region_of
from ..tracing.values import Value, combined, constant_of, expr_of, index_of
from ._numbers import if_then_else
from ._threads import LANES, get_lane_idx, get_thread_extents

__all__ = [
    "all_sync",
    "any_sync",
    "attr",
    "ballot",
    "ballot_sync",
    "comm_reducer",
    "match_all_sync",
    "match_any_sync",
    "shfl_down",
    "shfl_sync",
    "shfl_up",
    "shfl_xor",
    "syncthreads_and",
    "syncthreads_count",
    "syncthreads_or",
    "tvm_thread_allreduce",
    "tvm_warp_shuffle",
    "tvm_warp_shuffle_down",
    "tvm_warp_shuffle_up",
    "warp_reduce_bitand",
    "warp_reduce_bitor",
    "warp_reduce_max",
    "warp_reduce_min",
    "warp_reduce_sum",
]
_ALL = 0xFFFFFFFF


def _together(name: str, dtype: str, *args: Expr) -> Value:
    builder, var = current(), Var("exchanged", dtype)
    builder.add_collective(Let(builder.where, var, Op(name, args, dtype)))
    return Value(var)


def _from_lane(value: Any, width: int, source: Callable[[Any, Any], Any]) -> Any:
    """`source` takes the lane and the first lane of its group of `width`, and gives the lane to read."""
    if constant_of(width, "The width of a shuffle") > LANES or width & (width - 1):
        raise TileError(f"The width of a shuffle is a power of two up to {LANES} on every card, not {width}.")
    lane, expr = get_lane_idx(), expr_of(value)
    wide = convert(expr, "int32") if expr.dtype == "bool" else expr
    found = _together("value_in_lane", wide.dtype, wide, index_of(source(lane, lane // width * width)))
    return Value(convert(found.expr, expr.dtype), value.dtype if isinstance(value, Value) else None)


def shfl_sync(value: Any, srcLane: Any, width: int = LANES, mask: Any = _ALL) -> Any:  # noqa: N803
    return _from_lane(value, width, lambda _, first: first + (srcLane & (width - 1)))


def shfl_xor(value: Any, delta: Any, width: int = LANES, mask: Any = _ALL) -> Any:
    if width == LANES:
        return _from_lane(value, width, lambda lane, _: lane ^ delta)
    return _from_lane(value, width, lambda lane, first: if_then_else(lane ^ delta < first + width, lane ^ delta, lane))


def shfl_down(value: Any, delta: Any, width: int = LANES, mask: Any = _ALL) -> Any:
    return _from_lane(value, width, lambda lane, first: if_then_else(lane + delta < first + width, lane + delta, lane))


def shfl_up(value: Any, delta: Any, width: int = LANES, mask: Any = _ALL) -> Any:
    return _from_lane(value, width, lambda lane, first: if_then_else(lane - delta >= first, lane - delta, lane))


def _as_in_tvm(shuffle: Callable[..., Any]) -> Callable[..., Any]:
    return lambda mask, value, lane, width, warp_size: shuffle(value, lane, width)


tvm_warp_shuffle, tvm_warp_shuffle_down, tvm_warp_shuffle_up = map(_as_in_tvm, (shfl_sync, shfl_down, shfl_up))


def _butterfly(combine: Callable[[Any, Any], Any], value: Any, lanes: int = LANES) -> Any:
    for step in reversed(range(lanes.bit_length() - 1)):
        value = Value(current().let("partial", expr_of(value)), getattr(value, "dtype", None))
        value = combine(value, shfl_xor(value, 1 << step))
    return value


warp_reduce_sum, warp_reduce_max, warp_reduce_min, warp_reduce_bitand, warp_reduce_bitor = (
    functools.partial(_butterfly, functools.partial(combined, name)) for name in ("+", "max", "min", "&", "|")
)


def _truth(predicate: Any) -> Expr:
    return convert(expr_of(predicate), "bool")


def ballot_sync(predicate: Any, mask: Any = _ALL) -> Any:
    """A bit for each lane of the warp."""
    lanes = _together("lanes_with", "uint32", _truth(predicate))
    return Value(convert(apply("&", lanes.expr, convert(expr_of(mask), "uint32")), "uint64"))


ballot = ballot_sync


def any_sync(predicate: Any, mask: Any = _ALL) -> Any:
    return (ballot_sync(predicate, mask) != 0).astype("int32")


def all_sync(predicate: Any, mask: Any = _ALL) -> Any:
    return 1 - any_sync(~Value(_truth(predicate)), mask)


def match_any_sync(value: Any, mask: Any = _ALL) -> Any:
    """A bit for each lane whose value is this lane's."""
    builder, lanes = current(), ballot_sync(True, mask)
    own, equal = Value(builder.held("own", expr_of(value))), builder.variable("uint32", "equal")
    with builder.counting(integer(LANES)) as lane:
        bit = (shfl_sync(own, Value(lane)) == own).astype("uint32") << Value(lane)
        builder.store(equal, apply("|", equal, bit.expr))
    return (Value(equal) & lanes).astype("uint32")


def match_all_sync(value: Any, mask: Any = _ALL) -> Any:
    equal = match_any_sync(value, mask)
    return if_then_else(equal == ballot_sync(True, mask), equal, 0)


def syncthreads_count(predicate: Any) -> Any:
    return _together("threads_with", "int32", _truth(predicate))


def syncthreads_or(predicate: Any) -> Any:
    return (syncthreads_count(predicate) != 0).astype("int32")


def syncthreads_and(predicate: Any) -> Any:
    return 1 - syncthreads_or(~Value(_truth(predicate)))


_combiner: ContextVar[Callable[[Any, Any], Any] | None] = ContextVar("combiner", default=None)


def comm_reducer(combiner: Callable[[Any, Any], Any], identity: Sequence[Any]) -> Any:
    return combiner


@contextlib.contextmanager
def attr(node: Any, attr_key: str, value: Any) -> Iterator[None]:
    """Only "reduce_scope" has a meaning: it names the combiner of T.tvm_thread_allreduce."""
    token = _combiner.set(node if attr_key == "reduce_scope" else _combiner.get())
    try:
        yield
    finally:
        _combiner.reset(token)


def tvm_thread_allreduce(count: Any, value: Any, condition: Any, result: Any, *axes: Any, dtype: Any = None) -> None:
    """Combines `value` over the threads whose indices differ only in `axes`."""
    builder, combine = current(), _combiner.get()
    indices, sizes, chosen = builder.launch.thread_indices, get_thread_extents(), [expr_of(axis) for axis in axes]
    if combine is None or int(count) != 1 or condition is not True or not chosen or not set(chosen) <= set(indices):
        raise TileError(
            "T.tvm_thread_allreduce takes one value, True and thread indices, under T.attr(T.comm_reducer)."
        )
    target = region_of(result).at()
    if chosen == [indices[0]] and sizes[0] <= LANES and not sizes[0] & (sizes[0] - 1):
        return builder.store(target, expr_of(_butterfly(combine, value, sizes[0])))
    shown = builder.allocate(sizes[::-1], expr_of(value).dtype, "shared", "partials")
    builder.store(Load(shown, indices[::-1]), expr_of(value))
    extents = [size if var in chosen else 1 for var, size in zip(indices, sizes, strict=True)]

    def partial(flat: Expr) -> Value:
        steps = zip(indices, unflattened(flat, extents), strict=True)
        return Value(Load(shown, tuple(step if var in chosen else var for var, step in steps)[::-1]))

    builder.store(target, partial(integer(0)).expr)
    with builder.counting(integer(math.prod(extents) - 1)) as turn:
        builder.store(target, expr_of(combine(Value(target), partial((Value(turn) + 1).expr))))
    return None
