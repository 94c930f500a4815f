"""Reductions and scans of tiles."""

import math
from collections.abc import Callable
from typing import Any

from ..ir.arithmetic import apply, convert, neutral, select
from ..ir.nodes import FALSE, TRUE, Const, Expr, Load, TileError, integer
from ..ir.types import TYPES, is_float
from ..tracing.builder import current, region_of, whole
from ..tracing.reducing import reduce as _reduce
from ..tracing.reducing import scan
from ..tracing.values import Region, Tensor, Value, expr_of
from ._buffers import alloc_fragment
from ._copies import copy, fill
from ._hints import accept

__all__ = [
    "all_of",
    "alloc_reducer",
    "any_of",
    "cummax",
    "cumsum",
    "finalize_reducer",
    "reduce",
    "reduce_absmax",
    "reduce_abssum",
    "reduce_bitand",
    "reduce_bitor",
    "reduce_bitxor",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "reducer_init",
    "reducer_update",
]

_COMBINES = {"sum": "+", "max": "max", "min": "min", "bitand": "&", "bitor": "|", "bitxor": "^"}


def _axis(region: Region, dim: int) -> int:
    if not -len(region.extents) <= dim < len(region.extents):
        raise TileError(f"A tile of {region.extents} has no axis {dim}.")
    return dim % len(region.extents)


def reduce(
    buffer: Any,
    out: Any,
    reduce_type: str,
    dim: int = -1,
    clear: bool = True,
    nan_propagate: bool = False,
    **hints: Any,
) -> None:
    """Reduces a tile along `dim`. Unless `clear`, what `out` holds takes part."""
    accept(hints)
    builder, source, target = current(), region_of(buffer), region_of(out)
    if (combine := _COMBINES.get(reduce_type.removeprefix("abs"))) is None:
        raise TileError(f"There is no reduction {reduce_type!r}. Choose from {', '.join(_COMBINES)}, abssum, absmax.")
    axes = [_axis(source, dim)]
    has_nans = nan_propagate and is_float(source.buffer.dtype)
    if has_nans:  # max and min pass over a NaN, but a sum keeps it
        nans = whole(builder.allocate(target.extents, "float32", "fragment", "nans"))
        builder.for_each(nans, lambda _, old: FALSE if clear else _nan_or_zero(old), target)
        _reduce(builder, source, nans, axes, "+", False, _nan_or_zero)
    _reduce(builder, source, target, axes, combine, clear, _size if reduce_type.startswith("abs") else None)
    if has_nans:
        builder.for_each(target, lambda old, nan: apply("+", old, nan), nans)


def _size(value: Expr) -> Expr:
    return abs(Value(value)).expr


def _nan_or_zero(value: Expr) -> Expr:
    return select(apply("!=", value, value), value, Const(0.0, "float32"))


def _reduction(kind: str) -> Callable[..., None]:
    return lambda buffer, out, dim=-1, clear=True, **hints: reduce(buffer, out, kind, dim, clear, **hints)


reduce_sum, reduce_max, reduce_min, reduce_bitand, reduce_bitor, reduce_bitxor = map(_reduction, _COMBINES)
reduce_abssum, reduce_absmax = map(_reduction, ("abssum", "absmax"))


def _scan(combine: str) -> Callable[..., None]:
    def run(src: Any, dst: Any = None, dim: int = 0, reverse: bool = False, **hints: Any) -> None:
        """Each element with all before it along `dim`, or all after it. In place, unless `dst` is given."""
        accept(hints)
        source = region_of(src)
        scan(current(), source, source if dst is None else region_of(dst), _axis(source, dim), combine, reverse)

    return run


cumsum, cummax = _scan("+"), _scan("max")


def alloc_reducer(shape: Any, dtype: Any, op: str = "sum", **hints: Any) -> Any:
    """A fragment whose elements many turns of T.Parallel may update at once, until T.finalize_reducer."""
    accept(hints)
    if op not in _COMBINES:
        raise TileError(f"A reducer's op is one of {', '.join(_COMBINES)}, not {op!r}.")
    tensor = alloc_fragment(shape, dtype)
    current().reducers[tensor.buffer] = _COMBINES[op]
    return tensor


def _combine_of(reducer: Any) -> str:
    buffer = region_of(reducer).buffer
    if buffer not in current().reducers:
        raise TileError(f"{buffer.name} is not of T.alloc_reducer.")
    return current().reducers[buffer]


def reducer_init(reducer: Tensor, init: Any = None) -> None:
    fill(reducer, Value(neutral(_combine_of(reducer), TYPES[reducer.dtype].computed)) if init is None else init)


def reducer_update(target: Value, value: Any) -> None:
    combine = _combine_of(target)
    assert isinstance(target.expr, Load)
    current().store(target.expr, apply(combine, target.expr, expr_of(value)))


def finalize_reducer(reducer: Tensor, dst: Any = None, **hints: Any) -> None:
    """Each loop has already reduced its updates."""
    accept(hints)
    _combine_of(reducer)
    if dst is not None:
        copy(reducer, dst)


def _test(combine: str, start: Expr) -> Callable[[Any], Value]:
    def test(tile: Any) -> Value:
        builder, region = current(), region_of(tile)
        if not region.is_fixed:
            raise TileError("The length of this slice must be known when the kernel is compiled.")
        found = builder.variable("bool", "found_so_far")
        builder.store(found, start)
        with builder.counting(integer(math.prod(region.extents))) as flat:
            builder.store(found, apply(combine, found, convert(region.at_flat(flat), "bool")))
        return Value(found)

    return test


any_of, all_of = _test("||", FALSE), _test("&&", TRUE)
