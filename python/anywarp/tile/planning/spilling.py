"""Decides which fragments stay in registers.

A fragment stays if every loop takes its elements by the loop's own indices, or for a vector reads it by the row's.
Any other lives in shared memory, where every thread can reach every element.
"""

import math
from collections.abc import Collection
from dataclasses import replace

from ..ir.nodes import (
    Block,
    Buffer,
    EachThread,
    Gemm,
    If,
    Load,
    Loop,
    Parallel,
    Reduce,
    Statement,
    Store,
    counters,
    integer,
)
from ..ir.patterns import is_of_row, is_own
from ..ir.types import TILE
from ..ir.walk import accesses, collectives, loads, own_loads, stores, with_bodies, written_by

MOST_REGISTERS = 255
OTHER_REGISTERS = 48  # about what a thread needs beside the fragments of products


def _irregular(statement: Statement, matrix_unit: bool) -> list[Buffer]:
    match statement:
        case Parallel():
            written = written_by(statement.body)
            # The threads that share a row would read what one of them may have changed already.
            changes = any(store.previous for store in stores(statement.body)) or any(
                load.buffer.root in written and load.buffer.scope in ("global", "shared")
                for load in loads(statement.body)
            )
            return [
                load.buffer
                for load in accesses(statement.body)
                if (changes and len(statement.vars) == 1)
                or not (is_own(load, statement) or (is_of_row(load, statement) and load.buffer not in written))
            ]
        case Gemm():
            chains = not statement.transpose_a and not statement.transpose_b
            chains &= statement.a.dtype == statement.b.dtype or not matrix_unit
            chains &= not (statement.a_start or statement.b_start or statement.b.root.has_views)
            found = [statement.b] if chains else [statement.a, statement.b]
            return found + [load.buffer for load in own_loads(statement)]
        case Reduce():
            return [statement.source] if statement.axis == 0 else []
        case Store() | EachThread():
            return [load.buffer for load in accesses((statement,))]
    return [load.buffer for load in own_loads(statement)]


def product_registers(products: Collection[Gemm]) -> int:
    """Of a block: for the sums, and for left operands, whose elements share a register in pairs."""
    held = {one.a for one in products if one.a.scope == "fragment"}
    return sum(math.prod(c.sizes) for c in {one.c for one in products}) + sum(math.prod(a.sizes) // 2 for a in held)


def would_spill(products: Collection[Gemm], threads: int) -> bool:
    return product_registers(products) // threads + OTHER_REGISTERS > MOST_REGISTERS


def spilled_fragments(block: Block, matrix_unit: bool, threads: int, warp_size: int) -> set[Buffer]:
    found = [buffer for statement in collectives(block) for buffer in _irregular(statement, matrix_unit)]
    # With its left operand in registers, a product gives each warp whole rows, however many sums those are.
    for product in (one for one in collectives(block) if isinstance(one, Gemm)):
        rows, cols = product.c.sizes
        if rows // TILE < threads // warp_size and TILE * cols // warp_size > MOST_REGISTERS:
            found.append(product.a)
    return {buffer for buffer in found if buffer.scope == "fragment"}


def through_registers(block: Block, spilled: set[Buffer]) -> Block:
    """Gives products and reductions of spilled fragments new ones to work on, and makes reductions go along rows."""
    return tuple(made for statement in block for made in _through_registers(statement, spilled))


def _through_registers(statement: Statement, spilled: set[Buffer]) -> Block:
    def twin(buffer: Buffer, order: int = 1) -> Buffer:
        return replace(buffer, name=f"{buffer.name}_held", shape=tuple(map(integer, buffer.sizes[::order])))

    def copy(target: Buffer, source: Buffer, order: int = 1) -> Parallel:
        loop = counters(target.sizes)
        return Parallel(
            statement.where, loop, (Store(statement.where, Load(target, loop), Load(source, loop[::order])),)
        )

    match statement:
        case If() | Loop():
            return (with_bodies(statement, lambda body: through_registers(body, spilled)),)
        case Gemm() if statement.c in spilled:
            held = twin(statement.c)
            return copy(held, statement.c), replace(statement, c=held), copy(statement.c, held)
        case Reduce() if statement.result in spilled:
            held = twin(statement.result)
            return *_through_registers(replace(statement, result=held), spilled), copy(statement.result, held)
        case Reduce() if statement.source in spilled:
            order = 1 if statement.axis == 1 else -1
            held = twin(statement.source, order)
            return copy(held, statement.source, order), replace(statement, source=held, axis=1)
    return (statement,)
