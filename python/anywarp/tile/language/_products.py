"""Products of tiles."""

import enum
from typing import Any

from ..ir.arithmetic import all_of, apply, bounds, multiple, select
from ..ir.nodes import ZERO, Buffer, Expr, Gemm, Load, Loop, Store, TileError, Var, counters, integer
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

    def compute_warp_partition(self, *_: Any) -> None:
        raise TileError("How warps share a product depends on the card, so a program cannot ask. T.gemm sees to it.")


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


def _by_elements(left: Buffer, right: Buffer, sums: Buffer, a_order: int, b_order: int) -> None:
    """For float64, which the product loops do not take. An order is -1 for an operand that is transposed."""
    builder = current()

    def add_terms(row: Var, col: Var) -> Loop:
        (k,), total = counters([left.sizes[::a_order][1]]), Load(sums, (row, col))
        term = apply("*", Load(left, (row, k)[::a_order]), Load(right, (k, col)[::b_order]))
        adding = Store(builder.where, total, apply("+", total, term))
        return Loop(builder.where, k, ZERO, integer(int(k.high) + 1), 1, (adding,))

    builder.over(sums.sizes, add_terms)


def _check_types(a: str, b: str, c: str) -> None:
    of_floats = all(is_float(kind) and kind not in ("float64", "float8_e8m0fnu") for kind in (a, b, c))
    of_integers = a in _INTEGERS and b in _INTEGERS and c in ("int32", "float32")
    if not (of_floats or of_integers or a == b == c == "float64"):
        raise TileError(
            "T.gemm takes floats of up to 32 bits, float64 alone, or integers of 4 or 8 bits with sums in int32. "
            f"These are {a} and {b}, with sums in {c}."
        )


def _clear_if(condition: Any, sums: Region) -> None:
    if isinstance(condition, Value):
        with current().only_if(condition.expr):
            clear(sums)
    elif condition:
        clear(sums)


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
    """C += A @ B, with sums in float32 or float64, or exact for integers."""
    accept(hints)
    builder, (a, b, c) = current(), map(region_of, (A, B, C))
    a_sizes, b_sizes, c_sizes = _sizes(a, "A"), _sizes(b, "B"), _sizes(c, "C")
    a_order, b_order = -1 if transpose_A else 1, -1 if transpose_B else 1
    (rows, depth), (other_depth, cols) = a_sizes[::a_order], b_sizes[::b_order]
    if depth != other_depth or (rows, cols) != c_sizes:
        raise TileError(f"A product of {rows} x {depth} and {other_depth} x {cols} cannot give {c_sizes}.")
    if rows % TILE:
        raise TileError(f"T.gemm takes rows in multiples of {TILE}, not {rows}.")
    kinds = [one.buffer.dtype for one in (a, b, c)]
    _check_types(*kinds)
    in_float64 = "float64" in kinds
    if in_float64:
        left, right = builder.copy_of(a, a_sizes, "shared"), builder.copy_of(b, b_sizes, "shared")
    else:
        left, a_start = _operand(a, a_sizes, a.buffer is c.buffer)
        right, b_start = _operand(b, b_sizes, b.buffer is c.buffer)
    _clear_if(clear_accum, c)
    is_ready = c.is_whole and c.extents == c_sizes and c.buffer.scope == "fragment" and not c.buffer.base
    sums = c.buffer if is_ready else builder.copy_of(c, c_sizes, "fragment")
    if in_float64:
        _by_elements(left, right, sums, a_order, b_order)
    else:
        how = bool(transpose_A), bool(transpose_B), GemmWarpPolicy(policy).name, -(-depth // TILE) * TILE
        builder.add_collective(Gemm(builder.where, left, right, sums, *how, a_start, b_start))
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
