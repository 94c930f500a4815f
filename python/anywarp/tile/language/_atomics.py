"""Changing elements that other threads and blocks may change at the same time."""

from collections.abc import Callable
from typing import Any

from ..ir.nodes import ZERO, Expr, Load, Store, TileError, integer
from ..ir.types import NIBBLES, is_float
from ..tracing.builder import current, region_of
from ..tracing.values import Region, Tensor, Value, Variable, expr_of
from ._copies import paired
from ._hints import accept

__all__ = [
    "atomic_add",
    "atomic_addx2",
    "atomic_addx4",
    "atomic_load",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_store",
]

_ORDERS = (None, "relaxed", "consume", "acquire", "release", "acq_rel", "seq_cst")


def _checked(target: Region, name: str, memory_order: str | None) -> Region:
    buffer = target.buffer
    if memory_order not in _ORDERS:
        raise TileError(f"There is no memory order {memory_order!r}. Choose from {', '.join(map(str, _ORDERS[1:]))}.")
    if buffer.scope not in ("global", "shared") or buffer.dtype in NIBBLES or (name == "Or" and is_float(buffer.dtype)):
        raise TileError(f"This atomic cannot change {buffer.dtype} in {buffer.scope} memory.")
    return target


def _on_element(name: str, dst: Any, value: Expr, memory_order: str | None, returns: bool) -> Any:
    builder, target = current(), _checked(region_of(dst), name, memory_order)
    previous = builder.variable(target.buffer.dtype, "previous") if returns else None
    place, fenced = Load(target.buffer, target.starts), memory_order not in _ORDERS[:2]
    builder.add(Store(builder.where, place, value, name, previous.buffer if previous else None, fenced))
    return previous and Value(previous)


def _atomic(name: str) -> Callable[..., Any]:
    def change(dst: Any, value: Any, memory_order: str | None = None, return_prev: bool = False, **hints: Any) -> Any:
        """Changes an element or a tile. Outside T.Parallel, every thread changes the element."""
        accept(hints)
        is_tile = isinstance(value, Tensor | Region)
        if isinstance(dst, Value) and not is_tile:
            return _on_element(name, dst, expr_of(value), memory_order, return_prev)
        if return_prev:
            raise TileError("An atomic on a whole tile returns nothing. Index it in T.Parallel.")
        how: dict[str, Any] = {"atomic": name, "fenced": memory_order not in _ORDERS[:2]}
        if is_tile or (isinstance(value, Value) and isinstance(value.expr, Load) and not isinstance(value, Variable)):
            source, target = paired(value, dst)
            return current().for_each(_checked(target, name, memory_order), lambda _, given: given, source, **how)
        return current().for_each(_checked(region_of(dst), name, memory_order), lambda _: expr_of(value), **how)

    return change


atomic_add, atomic_max, atomic_min, atomic_or = map(_atomic, ("Add", "Max", "Min", "Or"))


def _adding(count: int) -> Callable[..., None]:
    def add(dst: Any, value: Any, return_prev: bool = False) -> None:
        """Adds that many neighbours, each atomically."""
        if return_prev:
            raise TileError("This cannot return a vector. Use T.atomic_add with return_prev on each element.")
        for step in range(count):
            target, source = (region_of(one).at(integer(step)) for one in (dst, value))
            _on_element("Add", Value(target), source, None, returns=False)

    return add


atomic_addx2, atomic_addx4 = _adding(2), _adding(4)


def atomic_load(src: Any, memory_order: str = "seq_cst") -> Any:
    return _on_element("Load", src, ZERO, memory_order, returns=True)


def atomic_store(dst: Any, src: Any, memory_order: str = "seq_cst") -> None:
    _on_element("Exch", dst, expr_of(src), memory_order, returns=False)
