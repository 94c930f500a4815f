"""Views with strides of the caller's choice."""

from anywarp.arrays import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
