"""Printing and asserting in a kernel."""

import contextlib
import math
from typing import Any

from ..ir.nodes import Message, integer
from ..tracing.builder import current, region_of
from ..tracing.control import check
from ..tracing.messages import send
from ..tracing.values import Region, Tensor, expr_of
from ._threads import LANES, flat_thread_index

__all__ = ["device_assert", "print"]


def print(obj: Any = None, msg: str = "", warp_group_id: int = 0, warp_id: int = 0) -> None:
    """Every thread prints a number, a local array or `msg` alone. One thread prints a tile. It shows after the call."""
    builder = current()
    if obj is None or isinstance(obj, str):
        return send(builder, Message(builder.where, obj or msg))
    if not isinstance(obj, Tensor | Region):
        return send(builder, Message(builder.where, msg, expr_of(obj).dtype), expr_of(obj))
    region = region_of(obj)
    printer = flat_thread_index() == (warp_group_id * 4 + warp_id) * LANES
    with contextlib.ExitStack() as blocks:
        if region.buffer.scope != "local":
            blocks.enter_context(builder.only_if(printer.expr))
        flat = blocks.enter_context(builder.counting(integer(math.prod(region.extents))))
        value = region.at_flat(flat)
        return send(builder, Message(builder.where, f"{msg} {region.buffer.name}".lstrip(), value.dtype), value, flat)


def device_assert(condition: Any, msg: str = "", no_stack_info: bool = False) -> None:
    """The call raises AssertionError when the kernel has ended."""
    check(current(), condition, msg)
