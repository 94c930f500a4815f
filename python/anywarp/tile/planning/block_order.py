"""The order in which a launch's blocks start."""

from typing import NamedTuple

from ..ir.arithmetic import apply, evaluate
from ..ir.nodes import Gemm, Launch, Loop, TileError, Var
from ..ir.walk import variables, walk

_BAND = 8  # attention's keys and values of so many heads stay in the card's cache
_LARGE = 1 << 20  # stands for a size that only a call tells


class Order(NamedTuple):
    band: tuple[int, str] | None  # as of T.use_swizzle
    reversed_axis: int | None = None


def _grows_with(loop: Loop, block: Var) -> bool:
    turns = apply("-", loop.stop, loop.start)
    values = {var: _LARGE if var.is_size else 0 for var in variables([turns])}
    try:
        first, last = (evaluate(turns, values | {block: index}) for index in (0, int(min(block.high, _LARGE))))
    except (TileError, ZeroDivisionError):
        return False
    return bool(last > first)


def order_of(launch: Launch) -> Order:
    """Blocks with more products, as in causal attention, start first. The short ones then fill the end."""
    loops = [one for one in walk(launch.body) if isinstance(one, Loop)]
    if any(loop.step == 0 for loop in loops):  # a `while` may be waiting for an earlier block
        return Order(launch.band)
    loops = [loop for loop in loops if loop.step > 0 and any(isinstance(one, Gemm) for one in walk(loop.body))]
    for axis, block in enumerate(launch.blocks):
        if any(_grows_with(loop, block) for loop in loops):
            return Order(launch.band or ((_BAND, "row") if axis == 0 else None), axis)
    return Order(launch.band)
