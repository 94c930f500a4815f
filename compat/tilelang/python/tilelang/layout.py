"""Layouts of tiles. anywarp lays tiles out for the card, so a swizzle is only a hint."""

from typing import Any

from anywarp.tile.language import Fragment, Layout

__all__ = ["Fragment", "Layout", "make_swizzled_layout"]


def make_swizzled_layout(buffer: Any = None, *_: Any, **__: Any) -> Layout:
    return Layout(getattr(buffer, "shape", ()))


def __getattr__(name: str) -> Any:
    """TileLang has a function for the layout of each matrix instruction."""
    if not name.startswith("make_"):
        raise AttributeError(f"tilelang.layout has no {name}.")
    return make_swizzled_layout
