"""Reductions and scans of tiles of any shape, in terms of the reduction along a fragment's rows or columns."""

import math
from collections.abc import Callable, Sequence

from ..ir.arithmetic import apply, neutral, select, unflattened
from ..ir.nodes import Buffer, Expr, Load, Reduce, Store, TileError, Var, integer
from ..ir.types import TYPES, is_float
from .builder import Builder, whole
from .values import Region, Value


def _computed(region: Region) -> str:
    if not region.is_fixed:
        raise TileError("The shape of this tile must be known when the kernel is compiled.")
    return TYPES[region.buffer.dtype].computed.replace("bool", "int32")


def reduce(
    builder: Builder,
    source: Region,
    out: Region,
    axes: Sequence[int],
    combine: str,
    clear: bool,
    prepare: Callable[[Expr], Expr] | None = None,
) -> None:
    """Combines prepare(element) along `axes`. Unless `clear`, what `out` holds takes part."""
    dtype, name, extents = _computed(source), source.buffer.name, source.extents
    if (source.buffer.scope == "local") != (out.buffer.scope == "local"):
        raise TileError("A local array is one thread's, so it can be reduced only to or from another.")
    if combine in "&|^" and is_float(dtype):
        raise TileError(f"A reduction of bits takes integers, not {source.buffer.dtype}.")
    others = [axis for axis in range(len(extents)) if axis not in axes]
    kept, dropped = [extents[axis] for axis in others] or [1], [extents[axis] for axis in axes]
    if [n for n in out.extents if n != 1] != [n for n in kept if n != 1]:
        raise TileError(f"Reducing {extents} gives {tuple(kept)}, not {out.extents}.")

    def picked(row: Expr, col: Expr) -> Expr:
        steps = dict(zip(others, unflattened(row, kept), strict=False))
        steps |= zip(axes, unflattened(col, dropped), strict=True)
        value = source.at(*(steps[axis] for axis in sorted(steps)))
        return prepare(value) if prepare else value

    if source.buffer.scope == "local":  # a thread's own
        with builder.counting(integer(math.prod(kept))) as row:
            total = out.at_flat(row)
            builder.store(total, neutral(combine, dtype) if clear else total)
            with builder.counting(integer(math.prod(dropped))) as col:
                builder.store(total, apply(combine, total, picked(row, col)))
        return
    held, axis = source.buffer, 1
    if len(extents) <= 2 and len(axes) == 1:
        axis = axes[0] + 2 - len(extents)
        if prepare or held.scope != "fragment" or held.base or not source.is_whole or len(extents) == 1:
            held = builder.allocate((1, *extents)[-2:], dtype, "fragment", f"{name}_held")
            builder.for_each(whole(held), lambda _, x: prepare(x) if prepare else x, source)
    else:
        held = builder.allocate((math.prod(kept), math.prod(dropped)), dtype, "fragment", f"{name}_held")
        builder.over(held.sizes, lambda row, col: Store(builder.where, Load(held, (row, col)), picked(row, col)))
    word = {"+": "sum", "max": "max", "min": "min"}.get(combine, "bits")
    result = builder.allocate([math.prod(kept)], dtype, "fragment", f"{name}_{word}")
    builder.add_collective(Reduce(builder.where, held, result, axis, combine))
    shaped = result
    if sum(n != 1 for n in kept) > 1:
        shaped = Buffer(result.name, tuple(map(integer, kept)), dtype, "fragment", result.where, result)
    builder.for_each(out, lambda old, new: new if clear else apply(combine, old, new), whole(shaped))


def scan(builder: Builder, source: Region, out: Region, axis: int, combine: str, reverse: bool) -> None:
    """Each element takes in the one 1, 2, 4... places before it, so a row of n needs log2(n) steps."""
    dtype, name, extents = _computed(source), source.buffer.name, source.extents
    if "local" in (source.buffer.scope, out.buffer.scope):
        raise TileError("A local array is one thread's. Go over it with T.serial.")
    held = builder.allocate(extents, dtype, "fragment", f"{name}_scan")
    shown = builder.allocate(extents, dtype, "shared", f"{name}_shown")
    builder.for_each(whole(held), lambda _, x: x, source)
    with builder.counting(integer((extents[axis] - 1).bit_length())) as step:
        builder.for_each(whole(shown), lambda _, x: x, whole(held))
        distance = (1 << Value(step)) * (-1 if reverse else 1)

        def take_in(*loop: Var) -> Store:
            own, place = Load(held, loop), Value(loop[axis]) - distance
            earlier = Load(shown, (*loop[:axis], place.expr, *loop[axis + 1 :]))
            exists = place < extents[axis] if reverse else place >= 0
            return Store(builder.where, own, select(exists.expr, apply(combine, earlier, own), own))

        builder.over(extents, take_in)
    builder.for_each(out, lambda _, x: x, whole(held))
