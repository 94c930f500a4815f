"""Annotations that change a result: the layout of a tensor, and what a read outside one gives."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..ir.arithmetic import all_of, bounds, edge_tests, select
from ..ir.nodes import Buffer, Const, Expr, Load, TileError, Var, integer
from ..ir.walk import variables, with_accesses
from ..tracing.builder import current
from ..tracing.values import Tensor, Value, expr_of, index_of, shape_of

__all__ = ["Fragment", "Layout", "annotate_layout", "annotate_safe_value"]


class Layout:
    """`forward_fn` takes an element's indices, and gives those of its place in memory."""

    def __init__(self, shape: Any, forward_fn: Callable[..., Any] | None = None, **_: Any) -> None:
        self.shape, self.forward_fn = shape_of(shape), forward_fn

    def repeat(self, *_: Any, **__: Any) -> "Fragment":
        return Fragment(self.shape)

    replicate = repeat

    def map_forward_index(self, indices: Sequence[Any]) -> list[Any]:
        return list(shape_of(self.forward_fn(*indices)) if self.forward_fn else indices)


class Fragment(Layout):
    """Which thread holds each element. The compiler chooses that for the card."""

    def __init__(self, shape: Any, *_: Any, **__: Any) -> None:
        super().__init__(shape)


def annotate_layout(layouts: Mapping[Tensor, Layout]) -> None:
    """Tiles are laid out for the card, whatever this says. Other code sees a tensor's layout, so that holds."""
    for tensor, layout in layouts.items():
        if tensor.buffer.scope == "global":
            _rearrange(tensor.buffer, layout)


def _rearrange(buffer: Buffer, layout: Layout) -> None:
    def moved(indices: Sequence[Expr]) -> list[Expr]:
        return [index_of(index) for index in layout.map_forward_index(list(map(Value, indices)))]

    sizes = {Var("index", low=0, high=bounds(size)[1] - 1): size for size in buffer.shape}
    places = moved(list(sizes))
    whole: dict[Expr, Expr] = {place: sizes[place] for place in places if isinstance(place, Var) and place in sizes}
    mixed = [bounds(place)[1] + 1 for place in places if place not in whole]
    others = [size for var, size in sizes.items() if var not in whole]
    is_known = all(isinstance(size, Const) for size in others) and not variables(set(places) - set(whole)) & set(whole)
    if not is_known or math.prod(mixed) != math.prod(bounds(size)[1] for size in others):
        raise TileError(f"This layout does not fill {buffer.name} exactly, or divides an axis whose size is not known.")
    shape = tuple(whole.get(place) or integer(int(bounds(place)[1]) + 1) for place in places)
    view = Buffer(buffer.name, shape, buffer.dtype, "global", buffer.where, buffer.root)

    def change(load: Load) -> Load:
        if load.buffer is not buffer:
            return load
        first, *rest = moved(load.indices)
        return Load(view, (select(all_of(*edge_tests(load)), first, integer(-1)), *rest))

    current().rewrites.append(lambda body: with_accesses(body, change))


def annotate_safe_value(values: Mapping[Tensor, Any]) -> None:
    """What a read outside each tensor gives, in place of zero."""
    outside = {tensor.buffer: expr_of(tensor.dtype(value)) for tensor, value in values.items()}

    def change(load: Load) -> Expr:
        return select(all_of(*edge_tests(load)), load, outside[load.buffer]) if load.buffer in outside else load

    current().rewrites.append(lambda body: with_accesses(body, change, targets=False))
