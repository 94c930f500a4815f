"""Writes a program's kernel for one kind of card."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ...kernels.loading import Source, Target, identifier
from ..ir.arithmetic import evaluate
from ..ir.nodes import Block, Buffer, Gemm, Launch, Program, Var
from ..ir.types import TYPES, computed_type
from ..ir.walk import free_variables, sizes_of, walk, written_by
from ..planning.block_order import order_of
from ..planning.coarsening import coarsened
from ..planning.plan import plan
from ..planning.shortcuts import rounded_by_products
from .blocks import Blocks
from .lines import Lines

# Headers beside tiles.h, each with the names that need it. A kernel includes no more than it uses.
_HEADERS = {
    "tile_threads.h": r"\b(value_in_lane|lanes_with|threads_with|any_lane_with|count_bits|change_atomically)\(",
    "tile_types.h": r"\b(e[2458]m[0-3](_uz)?|reinterpreted|viewed_as|from_nibble|load_packed|store_packed)\b",
}


class Written(NamedTuple):
    source: Source
    overflow: dict[str, int]  # the bytes of each tile for which shared memory has no room
    grid: list[int] | None  # in place of the program's, if blocks were merged

    @property
    def overflow_bytes(self) -> int:
        """Of one block. If there are any, the grid is flat, and the kernel takes a workspace and its first block."""
        return sum(self.overflow.values())


class _Opening:
    """Writes the names that a kernel's statements use."""

    def __init__(self, launch: Launch, threads: int, out: Lines) -> None:
        self.launch, self.threads = launch, threads
        self.out, self.spell, self.placement, self.memory = out, out.spell, out.placement, out.memory

    def arguments(self, program: Program) -> list[str]:
        """Names them, and gives the members of their struct."""
        members, written = [], written_by(self.launch.body)
        for one in [*program.parameters, *program.scratch, *sizes_of(program)]:
            kind, name = TYPES[one.dtype].stored, self.spell.name(one)
            kind = kind if isinstance(one, Var) else f"{'' if one in written else 'const '}{kind}*"
            members.append(f"{kind} {name}")
            self.out.add(f"[[maybe_unused]] {kind} const {name} = args.{name};")
        members += ["char* workspace", "i64 first_block"] if self.memory.overflow else []
        return [f"  alignas(8) {member};" for member in members or ["int unused"]]

    def name_block(self) -> None:
        out, spell, launch = self.out, self.spell, self.launch
        flat = "(args.first_block + block_x())"
        for var, axis, size in zip(launch.blocks, "xyz", launch.grid, strict=False):
            index = f"int({flat} % {spell.text(size, 1)})" if self.memory.overflow else f"block_{axis}()"
            out.add(f"[[maybe_unused]] int {spell.name(var)} = {index};")
            flat += f" / {spell.text(size, 1)}"
        band, reversed_axis = (None, None) if self.memory.overflow else order_of(launch)
        if band and len(launch.blocks) > 1:
            fast, slow = (0, 1) if band[1] == "row" else (1, 0)
            indices = ", ".join(spell.name(launch.blocks[axis]) for axis in (fast, slow))
            sizes = ", ".join(f"grid_{'xy'[axis]}()" for axis in (fast, slow))
            out.add(f"take_band_order<{band[0]}>({indices}, block_y() * grid_x() + block_x(), {sizes});")
        if reversed_axis is not None:
            index = spell.name(launch.blocks[reversed_axis])
            out.add(f"{index} = {spell.text(launch.grid[reversed_axis], 6)} - 1 - {index};")

    def name_thread(self, body: Block) -> None:
        used, launch, inner = free_variables(body), self.launch, 1
        for var in launch.thread_indices:
            size = int(var.high) + 1
            if var in used:
                index = "thread_index()" + f" / {inner}" * (inner > 1) + f" % {size}" * (inner * size < self.threads)
                self.out.add(f"const int {self.spell.name(var)} = {index};")
            inner *= size
        if self.placement.grouped:
            index = "GroupUnit::index()" if self.placement.groups > 1 else "0"
            self.out.add(f"[[maybe_unused]] const int own_group = {index};")
        if launch.is_real in used:
            self.out.add(f"const bool {self.spell.name(launch.is_real)} = thread_index() < {launch.threads};")

    def name_tiles(self) -> None:
        staged = [tile for copies in self.memory.ahead.values() for tile in written_by(tuple(copies))]
        self.out.declare_tiles([tile for tile in [*self.memory.tiles, *self.memory.overflow] if tile not in staged])
        for item, held in self.placement.held.items():
            if isinstance(item, Buffer):
                slots = f"{self.out.layout(held.layout)}::{'kRowSlots' if held.by_rows else 'kSlots'}"
                self.out.add(f"{computed_type(item.dtype)} {self.spell.name(item)}[{slots}] = {{}};")


def write_source(program: Program, traced: Launch, target: Target, known: Mapping[Var, int]) -> Written:
    """`known` has a number that divides each size of the call."""
    launch = coarsened(traced, target)
    threads, matrix_unit, body, placement, memory = plan(launch, target, known)
    out = Lines(placement, memory, rounded_by_products(body) if matrix_unit else ())
    opening, blocks = _Opening(launch, threads, out), Blocks(out, launch.thread_indices)
    entry = f"{identifier(program.name)}_kernel"
    with out.braces(f"AW_KERNEL {entry}(const Arguments args)"):
        members = opening.arguments(program)
        opening.name_block()
        opening.name_thread(body)
        opening.name_tiles()
        for fragment in dict.fromkeys(one.a for one in walk(body) if isinstance(one, Gemm)):
            if placement.grouped and placement.in_registers(fragment):
                blocks.products.declare_operand(fragment)
        blocks.block(body)
    layouts = [
        f"using {name} = {one.kind}<{one.rows}, {one.cols}, {one.first}, {one.second}>;"
        for one, name in out.layouts.items()
    ]
    code = "\n".join(out.lines)
    headers = [
        "group_" * placement.grouped + "tiles.h",
        *(one for one, use in _HEADERS.items() if re.search(use, code)),
    ]
    lines = [
        f"// For {target.architecture}: {threads} threads, and {memory.bytes} bytes of shared memory.",
        *(f'#include "kernels/gpu/user/{header}"' for header in headers),
        "",
        "namespace anywarp {",
        "",
        *("struct Arguments {", *members, "};"),
        "",
        *layouts,
        "",
        code,
        "",
        "}  // namespace anywarp",
    ]
    source = Source("\n".join(lines) + "\n", entry, threads, memory.bytes, matrix_unit + placement.grouped)
    grid = None if launch is traced else [evaluate(size, {}) for size in launch.grid]
    return Written(source, {out.spell.name(tile): memory.bytes_of(tile) for tile in memory.overflow}, grid)
