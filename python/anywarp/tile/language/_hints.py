"""What a program tells TileLang's compiler in order to be faster. Little of it changes anything here."""

from collections.abc import Mapping
from typing import Any

from ..ir.nodes import TileError
from ..tracing.builder import current
from ..tracing.values import constant_of

__all__ = [
    "annotate_compile_flags",
    "annotate_consumer_reg_alloc",
    "annotate_l2_hit_ratio",
    "annotate_min_blocks_per_sm",
    "annotate_pass_configs",
    "annotate_producer_reg_dealloc",
    "annotate_restrict_buffers",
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
