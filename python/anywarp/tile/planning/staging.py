"""Brings the operands of products into shared memory, and into a type that the card multiplies."""

import math
from collections.abc import Collection
from dataclasses import replace

from ..ir.arithmetic import apply, convert
from ..ir.nodes import (
    ZERO,
    Block,
    Buffer,
    Const,
    Expr,
    Gemm,
    Load,
    Loop,
    Parallel,
    Scope,
    Statement,
    Store,
    Var,
    counters,
    integer,
)
from ..ir.types import HALVES, is_float
from ..ir.walk import with_bodies

_MULTIPLIED = (*HALVES, "float32")
_MOST_STAGED_BYTES = 16 << 10
_INT8_DEPTH = 32  # of one matrix instruction
_EXACT_DEPTH = 256  # so many products of bytes add up to less than 2**24, which float32 holds exactly


def with_staged_operands(block: Block, overflow: Collection[Buffer], has_int8_unit: bool) -> Block:
    """`overflow` has the tiles that lie in global memory."""
    made: list[Statement] = []
    for one in block:
        if not isinstance(one, Gemm):
            made.append(with_bodies(one, lambda body: with_staged_operands(body, overflow, has_int8_unit)))
        elif is_float(one.c.dtype):
            made += _of_floats(one, overflow)
        elif has_int8_unit and one.depth % _INT8_DEPTH == 0 and "uint8" not in (one.a.dtype, one.b.dtype):
            made += _of_bytes(one, overflow)
        else:
            made += _through_floats(one, overflow)
    return tuple(made)


def _like(tile: Buffer, suffix: str, sizes: tuple[int, ...], dtype: str, scope: Scope) -> Buffer:
    return Buffer(f"{tile.name}_{suffix}", tuple(map(integer, sizes)), dtype, scope, tile.where)


def _in_pieces(product: Gemm, depth: int) -> tuple[Var, Gemm]:
    """The product over `depth` terms of the sum, from the variable on."""
    first = Var("depth", low=0, high=product.depth - depth, multiple=depth)
    if depth == product.depth:
        return first, product

    def moved(tile: Buffer, start: tuple[Expr, ...], depth_last: bool) -> tuple[Expr, ...]:
        indices, axis = list(start or [ZERO] * len(tile.shape)), -1 if depth_last else -2
        indices[axis] = apply("+", indices[axis], first)
        return tuple(indices)

    a_start = moved(product.a, product.a_start, not product.transpose_a)
    return first, replace(
        product, depth=depth, a_start=a_start, b_start=moved(product.b, product.b_start, product.transpose_b)
    )


def _staged(product: Gemm, a_type: str | None, b_type: str | None) -> Block:
    """Copies each operand that is given a type to a small tile of that type, a piece at a time."""
    if not a_type and not b_type:
        return (product,)
    (rows, cols), of_bytes = product.c.sizes, not is_float(product.c.dtype)
    longest = max(rows * bool(a_type), cols * bool(b_type))
    least = _INT8_DEPTH if of_bytes else 16
    fitting = (n for n in (64, 32) if product.depth % n == 0 and 2 * n * longest <= _MOST_STAGED_BYTES)
    first, piece = _in_pieces(product, next(fitting, least))
    copies = []

    def stage(tile: Buffer, start: tuple[Expr, ...], length: int, depth_last: bool, dtype: str) -> Buffer:
        """A unit takes bytes only with the depth last."""
        sizes = (-(-length // 16) * 16, piece.depth)[:: 1 if depth_last else -1]
        order = -1 if of_bytes and not depth_last else 1
        made, loop = _like(tile, "staged", sizes[::order], dtype, "shared"), counters(sizes)
        *outer, top, left = start or (ZERO, ZERO)
        source = Load(tile, (*outer, apply("+", top, loop[0]), apply("+", left, loop[1])))
        copies.append(Parallel(product.where, loop, (Store(product.where, Load(made, loop[::order]), source),)))
        return made

    if a_type:
        piece = replace(piece, a=stage(piece.a, piece.a_start, rows, not piece.transpose_a, a_type), a_start=())
    if b_type:
        piece = replace(piece, b=stage(piece.b, piece.b_start, cols, piece.transpose_b, b_type), b_start=())
    piece = replace(piece, transpose_a=False, transpose_b=True) if of_bytes else piece
    return (Loop(product.where, first, ZERO, integer(product.depth), piece.depth, (*copies, piece)),)


def _of_floats(product: Gemm, overflow: Collection[Buffer]) -> Block:
    """float16 and bfloat16 hold every value of the smaller types, so widening changes nothing."""
    tiles = product.a, product.b
    wide = next((tile.dtype for tile in tiles if tile.dtype in _MULTIPLIED), "float16")
    types = (wide if one.dtype not in _MULTIPLIED else one.dtype if one.root in overflow else None for one in tiles)
    return _staged(product, *types)


def _of_bytes(product: Gemm, overflow: Collection[Buffer]) -> Block:
    """An element of four bits is a signed byte in a tile."""
    operands = (product.a, not product.transpose_a), (product.b, product.transpose_b)
    return _staged(product, *(None if last and tile.root not in overflow else "int8" for tile, last in operands))


def _through_floats(product: Gemm, overflow: Collection[Buffer]) -> Block:
    where, c = product.where, product.c
    first, piece = _in_pieces(product, math.gcd(product.depth, _EXACT_DEPTH))
    sums = _like(c, "part", c.sizes, "float32", "fragment")
    clearing, adding = counters(c.sizes), counters(c.sizes)
    total = apply("+", Load(c, adding), convert(Load(sums, adding), "int32"))
    body = (
        Parallel(where, clearing, (Store(where, Load(sums, clearing), Const(0.0, "float32")),)),
        *_of_floats(replace(piece, c=sums), overflow),
        Parallel(where, adding, (Store(where, Load(c, adding), total),)),
    )
    return (Loop(where, first, ZERO, integer(product.depth), piece.depth, body),)
