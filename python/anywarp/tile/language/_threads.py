"""Threads by name: their indices, barriers, shuffles and votes, and what they print. A warp always has 32 lanes."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from .._arithmetic import apply, convert, unflattened
from .._builder import current, region_of
from .._control import check
from .._ir import Barrier, Expr, Let, Load, Message, Op, TileError, Var, integer
from .._messages import send
from .._values import Region, Tensor, Value, combined, constant_of, element, expr_of, index_of, plain
from ._numbers import if_then_else

__all__ = [
    "all_sync",
    "any_sync",
    "attr",
    "ballot",
    "ballot_sync",
    "comm_reducer",
    "device_assert",
    "get_block_binding",
    "get_block_bindings",
    "get_block_extent",
    "get_block_extents",
    "get_lane_idx",
    "get_thread_binding",
    "get_thread_bindings",
    "get_thread_extent",
    "get_thread_extents",
    "get_warp_group_idx",
    "get_warp_idx",
    "get_warp_idx_sync",
    "match_all_sync",
    "match_any_sync",
    "print",
    "shfl_down",
    "shfl_sync",
    "shfl_up",
    "shfl_xor",
    "sync_threads",
    "sync_warp",
    "syncthreads_and",
    "syncthreads_count",
    "syncthreads_or",
    "thread_binding",
    "tvm_storage_sync",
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

_LANES = 32
_ALL = 0xFFFFFFFF

# ---- Indices ----


def get_thread_bindings() -> list[Any]:
    return list(map(Value, current().launch.thread_indices))


def get_thread_extents() -> list[int]:
    return [int(var.high) + 1 for var in current().launch.thread_indices]


def get_block_bindings() -> list[Any]:
    return [*map(Value, current().launch.blocks), 0, 0][:3]


def get_block_extents() -> list[Any]:
    return [*map(plain, current().launch.grid), 1, 1][:3]


def _of_axis(of_all: Callable[[], list[Any]]) -> Callable[..., Any]:
    return lambda dim=0: of_all()[dim]


get_thread_binding, get_thread_extent = _of_axis(get_thread_bindings), _of_axis(get_thread_extents)
get_block_binding, get_block_extent = _of_axis(get_block_bindings), _of_axis(get_block_extents)


def thread_binding(start: Any, stop: Any = None, thread: str = "threadIdx.x") -> Any:
    if stop is None or isinstance(stop, str):
        start, stop, thread = 0, start, stop or thread
    axes = ["threadIdx.x", "threadIdx.y", "threadIdx.z"]
    if thread not in axes or (start, stop) != (0, get_thread_extent(axes.index(thread))):
        raise TileError("T.thread_binding takes an axis of threadIdx, from 0 to the size that T.Kernel gives it.")
    return get_thread_binding(axes.index(thread))


def _flat() -> Any:
    (x, y, z), (width, height, depth) = get_thread_bindings(), get_thread_extents()
    return x if height * depth == 1 else x + width * (y + height * z)


def get_lane_idx(warp_size: int | None = None) -> Any:
    return _flat() % (warp_size or _LANES)


def get_warp_idx(warp_size: int | None = None) -> Any:
    return _flat() // (warp_size or _LANES)


get_warp_idx_sync = get_warp_idx


def get_warp_group_idx(warp_size: int | None = None, warps_per_group: int | None = None) -> Any:
    return get_warp_idx(warp_size) // (warps_per_group or 4)


# ---- Barriers ----


def sync_threads(barrier_id: int | None = None, arrive_count: int | None = None) -> None:
    """The whole block waits, even if only `arrive_count` threads take the branch in which this stands."""
    current().add_collective(Barrier(current().where, arrive_count))


def sync_warp(mask: Any = None) -> None:
    sync_threads(arrive_count=1)


def tvm_storage_sync(scope: str = "shared") -> None:
    sync_threads()


# ---- Shuffles and votes ----


def _together(name: str, dtype: str, *args: Expr) -> Value:
    builder, var = current(), Var("exchanged", dtype)
    builder.add_collective(Let(builder.where, var, Op(name, args, dtype)))
    return Value(var)


def _from_lane(value: Any, width: int, source: Callable[[Any, Any], Any]) -> Any:
    """`source` takes the lane and the first lane of its group of `width`, and gives the lane to read."""
    if constant_of(width, "The width of a shuffle") > _LANES or width & (width - 1):
        raise TileError(f"The width of a shuffle is a power of two up to {_LANES} on every card, not {width}.")
    lane, expr = get_lane_idx(), expr_of(value)
    wide = convert(expr, "int32") if expr.dtype == "bool" else expr
    found = _together("value_in_lane", wide.dtype, wide, index_of(source(lane, lane // width * width)))
    return Value(convert(found.expr, expr.dtype), value.dtype if isinstance(value, Value) else None)


def shfl_sync(value: Any, srcLane: Any, width: int = _LANES, mask: Any = _ALL) -> Any:  # noqa: N803
    return _from_lane(value, width, lambda _, first: first + (srcLane & (width - 1)))


def shfl_xor(value: Any, delta: Any, width: int = _LANES, mask: Any = _ALL) -> Any:
    if width == _LANES:
        return _from_lane(value, width, lambda lane, _: lane ^ delta)
    return _from_lane(value, width, lambda lane, first: if_then_else(lane ^ delta < first + width, lane ^ delta, lane))


def shfl_down(value: Any, delta: Any, width: int = _LANES, mask: Any = _ALL) -> Any:
    return _from_lane(value, width, lambda lane, first: if_then_else(lane + delta < first + width, lane + delta, lane))


def shfl_up(value: Any, delta: Any, width: int = _LANES, mask: Any = _ALL) -> Any:
    return _from_lane(value, width, lambda lane, first: if_then_else(lane - delta >= first, lane - delta, lane))


def _as_in_tvm(shuffle: Callable[..., Any]) -> Callable[..., Any]:
    return lambda mask, value, lane, width, warp_size: shuffle(value, lane, width)


tvm_warp_shuffle, tvm_warp_shuffle_down, tvm_warp_shuffle_up = map(_as_in_tvm, (shfl_sync, shfl_down, shfl_up))


def _butterfly(combine: Callable[[Any, Any], Any], value: Any, lanes: int = _LANES) -> Any:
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
    with builder.counting(integer(_LANES)) as lane:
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


# ---- TVM's reduction over threads ----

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
    target = Load(region_of(result).buffer, region_of(result).starts)
    if chosen == [indices[0]] and sizes[0] <= _LANES and not sizes[0] & (sizes[0] - 1):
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


# ---- Messages ----


def print(obj: Any = None, msg: str = "", warp_group_id: int = 0, warp_id: int = 0) -> None:
    """Every thread prints a number, a local array or `msg` alone. One thread prints a tile. It shows after the call."""
    builder = current()
    if obj is None or isinstance(obj, str):
        return send(builder, Message(builder.where, obj or msg))
    if not isinstance(obj, Tensor | Region):
        return send(builder, Message(builder.where, msg, expr_of(obj).dtype), expr_of(obj))
    region = region_of(obj)
    printer = _flat() == (warp_group_id * 4 + warp_id) * _LANES
    with contextlib.ExitStack() as blocks:
        if region.buffer.scope != "local":
            blocks.enter_context(builder.only_if(printer.expr))
        flat = blocks.enter_context(builder.counting(integer(math.prod(region.extents))))
        steps = zip(region.starts, unflattened(flat, region.extents), strict=True)
        value = element(region.buffer, tuple(apply("+", first, step) for first, step in steps))
        return send(builder, Message(builder.where, f"{msg} {region.buffer.name}".lstrip(), value.dtype), value, flat)


def device_assert(condition: Any, msg: str = "", no_stack_info: bool = False) -> None:
    """The call raises AssertionError when the kernel has ended."""
    check(current(), condition, msg)
