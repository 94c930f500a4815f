"""Products of tiles."""

import enum
from typing import Any

from ..ir.arithmetic import all_of, apply, bounds, multiple, select
from ..ir.nodes import ZERO, Buffer, Expr, Gemm, Load, Store, TileError, Var, integer
from ..ir.types import TILE, VECTOR_BYTES, is_float
from ..tracing.builder import current, element_of, region_of, whole
from ..tracing.values import Region, Value
from ._copies import clear
from ._hints import accept

__all__ = ["GemmWarpPolicy", "dp4a", "gemm", "gemm_v1", "gemm_v2"]

_INTEGERS = ("int8", "uint8", "int4", "uint4")


class GemmWarpPolicy(enum.IntEnum):
    """How warps share the result of T.gemm. It can change the speed, never the result."""

    Square = 0
    FullRow = 1
    FullCol = 2


def _sizes(region: Region, name: str) -> tuple[int, int]:
    sizes = region.extents if len(region.extents) == 2 else [n for n in region.extents if n != 1]
    if len(sizes) != 2 or not region.is_fixed:
        raise TileError(f"{name} of T.gemm needs two axes of known size, but has {region.extents}.")
    return sizes[0], sizes[1]


def _lies_ready(region: Region, sizes: tuple[int, int]) -> bool:
    """Whether a part of a shared tile can be multiplied where it is."""
    tile = region.buffer
    ends = zip(map(bounds, region.starts), region.extents, tile.sizes, strict=False)
    steps = multiple(region.starts[-1], {}), tile.sizes[-1] if tile.sizes else 1
    return (
        tile.scope == "shared"
        and region.extents[-2:] == sizes
        and all(low >= 0 and high + extent <= size for (low, high), extent, size in ends)
        and all(step * tile.itemsize % VECTOR_BYTES == 0 for step in steps)
    )


def _operand(region: Region, sizes: tuple[int, int], must_copy: bool) -> tuple[Buffer, tuple[Expr, ...]]:
    """Its buffer and its start there. What the matrix unit cannot take as it is, is copied and filled up with zeros."""
    builder, tile = current(), region.buffer
    padded = [-(-size // TILE) * TILE for size in sizes]
    if list(sizes) != padded:
        made = builder.allocate(padded, tile.dtype, "shared", f"{tile.name}_padded")

        def fill_up(*loop: Var) -> Store:
            inside = all_of(*(apply("<", var, integer(size)) for var, size in zip(loop, sizes, strict=True)))
            return Store(builder.where, Load(made, loop), select(inside, element_of(region, loop), ZERO))

        builder.over(padded, fill_up)
        return made, ()
    is_tile = tile.scope == "shared" or (tile.scope == "fragment" and not tile.base)
    if region.is_whole and len(region.extents) == 2 and is_tile and not must_copy:
        return tile, ()
    return (tile, region.starts) if _lies_ready(region, sizes) else (builder.copy_of(region, sizes, "shared"), ())


def gemm(
    A: Any,  # noqa: N803
    B: Any,  # noqa: N803
    C: Any,  # noqa: N803
    transpose_A: bool = False,  # noqa: N803
    transpose_B: bool = False,  # noqa: N803
    policy: GemmWarpPolicy = GemmWarpPolicy.Square,
    clear_accum: Any = False,
    **hints: Any,
) -> None:
    """C += A @ B, with sums in float32, or exact for integers."""
    accept(hints)
    builder, (a, b, c) = current(), map(region_of, (A, B, C))
    a_sizes, b_sizes, c_sizes = _sizes(a, "A"), _sizes(b, "B"), _sizes(c, "C")
    (rows, depth), (other_depth, cols) = a_sizes[:: -1 if transpose_A else 1], b_sizes[:: -1 if transpose_B else 1]
    if depth != other_depth or (rows, cols) != c_sizes:
        raise TileError(f"A product of {rows} x {depth} and {other_depth} x {cols} cannot give {c_sizes}.")
    if rows % TILE:
        raise TileError(f"T.gemm takes rows in multiples of {TILE}, not {rows}.")
    kinds = [one.buffer.dtype for one in (a, b, c)]
    of_floats = all(is_float(kind) and kind not in ("float64", "float8_e8m0fnu") for kind in kinds)
    if not of_floats and not (kinds[0] in _INTEGERS and kinds[1] in _INTEGERS and kinds[2] in ("int32", "float32")):
        raise TileError(
            "T.gemm takes floats of up to 32 bits, or integers of 4 or 8 bits with sums in int32. "
            f"These are {kinds[0]} and {kinds[1]}, with sums in {kinds[2]}."
        )
    left, a_start = _operand(a, a_sizes, a.buffer is c.buffer)
    right, b_start = _operand(b, b_sizes, b.buffer is c.buffer)
    if isinstance(clear_accum, Value):
        with builder.only_if(clear_accum.expr):
            clear(c)
    elif clear_accum:
        clear(c)
    is_ready = c.is_whole and c.extents == c_sizes and c.buffer.scope == "fragment" and not c.buffer.base
    sums = c.buffer if is_ready else builder.copy_of(c, c_sizes, "fragment")
    orders = bool(transpose_A), bool(transpose_B), GemmWarpPolicy(policy).name
    builder.add_collective(Gemm(builder.where, left, right, sums, *orders, -(-depth // TILE) * TILE, a_start, b_start))
    if not is_ready:
        builder.for_each(c, lambda _, value: value, whole(sums))


gemm_v1 = gemm_v2 = gemm


def dp4a(A: Any, B: Any, C: Any) -> None:  # noqa: N803
    """C += the dot product of the four bytes from A on with those from B on."""
    a, b, c = (region_of(one) for one in (A, B, C))
    total: Expr = c.at()
    for step in map(integer, range(4)):
        total = apply("+", total, apply("*", a.at(step), b.at(step)))
    current().store(c.at(), total)
