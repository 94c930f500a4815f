"""What a program tells TileLang's compiler in order to be faster. Little of it changes anything here."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._arithmetic import all_of, apply, bounds, select
from .._builder import current
from .._ir import ZERO, Buffer, Const, Expr, Load, TileError, Var, integer
from .._values import Tensor, Value, constant_of, expr_of, index_of, shape_of
from .._walk import variables, with_accesses

__all__ = [
    "Fragment",
    "Layout",
    "annotate_compile_flags",
    "annotate_consumer_reg_alloc",
    "annotate_l2_hit_ratio",
    "annotate_layout",
    "annotate_min_blocks_per_sm",
    "annotate_pass_configs",
    "annotate_producer_reg_dealloc",
    "annotate_restrict_buffers",
    "annotate_safe_value",
    "assume",
    "dec_max_nreg",
    "disable_warp_group_reg_alloc",
    "evaluate",
    "func_attr",
    "import_source",
    "inc_max_nreg",
    "no_set_max_nreg",
    "pdl_sync",
    "pdl_trigger",
    "ptx_commit_group",
    "ptx_wait_group",
    "reads",
    "set_max_nreg",
    "use_swizzle",
    "writes",
]

_KEYWORDS = [
    "annotations",
    "batch",
    "coalesced_width",
    "disable_tma",
    "eviction_policy",
    "explicit",
    "group",
    "k_pack",
    "loop_layout",
    "order",
    "prefer_async",
    "prefer_instruction",
    "replication",
    "stage",
    "sync",
    "unroll_factor",
    "use_tma",
    "wg_wait",
]


def accept(hints: Mapping[str, Any]) -> None:
    """The keywords of TileLang's that never change a result."""
    if unknown := [name for name in hints if name not in _KEYWORDS]:
        raise TileError(f"This takes no {unknown[0]}=.")


def _ignored(*_: Any, **__: Any) -> None:
    """A hint. Registers, caches and the waits for copies are the compiler's business here."""


annotate_compile_flags = annotate_pass_configs = annotate_l2_hit_ratio = annotate_min_blocks_per_sm = _ignored
annotate_restrict_buffers = annotate_producer_reg_dealloc = annotate_consumer_reg_alloc = _ignored
set_max_nreg = inc_max_nreg = dec_max_nreg = no_set_max_nreg = disable_warp_group_reg_alloc = _ignored
assume = evaluate = func_attr = reads = writes = pdl_sync = pdl_trigger = ptx_commit_group = ptx_wait_group = _ignored


def import_source(source: str | None = None) -> None:
    if source:
        raise TileError("A vendor's source cannot be part of a tile program. Use a T.macro, or an anywarp.RawKernel.")


def use_swizzle(panel_size: int, order: str = "row", enable: bool = True) -> None:
    """Runs blocks in bands of that many rows or columns of the grid, so that they share the card's cache."""
    if order not in ("row", "column", "col"):
        raise TileError(f"The order is 'row' or 'column', not {order!r}.")
    current().launch.band = (constant_of(panel_size, "The panel size"), order) if enable else None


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
        return Load(view, (select(_inside(load), first, integer(-1)), *rest))

    current().rewrites.append(lambda body: with_accesses(body, change))


def _inside(load: Load) -> Expr:
    tests = []
    for index, size in zip(load.indices, load.buffer.shape, strict=True):
        tests += [apply(">=", index, ZERO)] * (bounds(index)[0] < 0)
        tests += [apply("<", index, size)] * (bounds(index)[1] >= bounds(size)[0])
    return all_of(*tests)


def annotate_safe_value(values: Mapping[Tensor, Any]) -> None:
    """What a read outside each tensor gives, in place of zero."""
    outside = {tensor.buffer: expr_of(tensor.dtype(value)) for tensor, value in values.items()}

    def change(load: Load) -> Expr:
        return select(_inside(load), load, outside[load.buffer]) if load.buffer in outside else load

    current().rewrites.append(lambda body: with_accesses(body, change, targets=False))
