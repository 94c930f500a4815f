"""Writes a program's kernel for one kind of card: what the whole block does together, and the barriers between."""

import functools
import operator
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..kernels.loading import Source, Target, identifier
from ._arithmetic import neutral
from ._hazards import Touched, conflict, of_statement
from ._ir import (
    Barrier,
    Block,
    Buffer,
    Expr,
    Gemm,
    If,
    Jump,
    Launch,
    Load,
    Loop,
    Parallel,
    Program,
    Reduce,
    Statement,
    Var,
    Where,
)
from ._lines import Lines
from ._plan import Plan, plan
from ._program import sizes_of
from ._types import ROUNDED, TYPES, computed_type, is_float
from ._walk import own_exprs, variables, walk, written_by

# Headers beside tiles.h, each with the names that need it. A kernel includes no more than it uses.
_HEADERS = {
    "tile_threads.h": r"\b(value_in_lane|lanes_with|threads_with|any_lane_with|count_bits|change_atomically)\(",
    "tile_types.h": r"\b(e[2458]m[0-3](_uz)?|reinterpreted|viewed_as|from_nibble|load_packed|store_packed)\b",
}


class Written(NamedTuple):
    source: Source
    overflow: dict[str, int]  # the bytes of each tile for which shared memory has no room

    @property
    def overflow_bytes(self) -> int:
        """Of one block. If there are any, the grid is flat, and the kernel takes a workspace and its first block."""
        return sum(self.overflow.values())


class _Writer:
    def __init__(self, launch: Launch, planned: Plan) -> None:
        self.launch, self.threads = launch, planned.threads
        self.placement, self.memory = planned.placement, planned.memory
        self.out = Lines(self.placement, self.memory)
        self.spell = self.out.spell
        self._touched = Touched()
        self._jumped = Touched()  # at any `break` or `continue` of the innermost loop
        self._commented: Where | None = None
        self._fetch = ""  # the line that starts a pipeline's next copies, until it is written

    def _touches(self, statement: Statement) -> Touched:
        head_only = isinstance(statement, If | Loop)
        return of_statement(statement, self.launch.thread_indices, self.memory.in_memory, head_only)

    def _barrier(self) -> None:
        self.out.add("barrier();")
        self._touched = Touched()

    def _order(self, touches: Touched) -> None:
        if conflict(self._touched, touches, self.memory.overlap):
            self._barrier()
        self._touched |= touches

    def block(self, block: Block) -> None:
        for place, statement in enumerate(block):
            self._comment(statement)
            self._order(self._touches(statement))
            if isinstance(statement, If | Loop):
                self._branch(statement) if isinstance(statement, If) else self._loop(statement)
            elif isinstance(statement, Barrier):
                self._barrier()
            elif isinstance(statement, Parallel) and self.memory.copies_vectors(statement):
                self.out.copy_vectors(statement)
                following = block[place + 1 : place + 2]
                if not any(isinstance(one, Parallel) and self._joins(one) for one in following):
                    self.out.add("commit_copies();")
                    self.out.add("await_copies<0>();")
            elif isinstance(statement, Parallel):
                self.out.parallel(statement)
            elif isinstance(statement, Gemm):
                self._gemm(statement)
            elif isinstance(statement, Reduce):
                self._reduce(statement)
            else:
                self._jumped |= self._touched if isinstance(statement, Jump) else Touched()
                self.out.statement(statement)

    def _joins(self, copy: Parallel) -> bool:
        """Whether it can start before the copies under way have ended."""
        return self.memory.copies_vectors(copy) and not conflict(
            self._touched, self._touches(copy), self.memory.overlap
        )

    def _comment(self, statement: Statement) -> None:
        if statement.where != self._commented:
            self._commented = statement.where
            self.out.add("")
            self.out.add("// " + statement.where.text.rstrip("\\ ?/"))  # a backslash would join the next line

    def _branch(self, branch: If) -> None:
        before = self._touched
        with self.out.braces(f"if ({self.spell.text(branch.condition)})"):
            self.block(branch.body)
        taken, self._touched = self._touched, before
        if branch.otherwise:
            with self.out.braces("else"):
                self.block(branch.otherwise)
        self._touched |= taken

    def _loop(self, loop: Loop) -> None:
        if loop in self.memory.ahead:
            return self._pipeline(loop, self.memory.ahead[loop], self.memory.stages[loop])
        # A turn begins where the last one ended, so the body is written again until that adds nothing.
        start, entering, outer = len(self.out.lines), self._touched, self._jumped
        while True:
            del self.out.lines[start:]
            self._touched, self._jumped, self._commented = entering, Touched(), None
            with self.out.serial(loop):
                self.block(loop.body)
            self._touched |= entering | self._jumped
            if self._touched == entering:
                self._jumped = outer
                return None
            entering = self._touched

    def _pipeline(self, loop: Loop, copies: list[Parallel], stages: int) -> None:
        out, spell = self.out, self.spell
        tiles = written_by(tuple(copies))
        self._order(functools.reduce(operator.or_, map(self._touches, copies)))

        def name_stages() -> None:
            for tile in tiles:
                self.declare_shared(tile, f" + stage * {self.memory.elements(tile)}")

        kind, counter, start = computed_type(loop.var.dtype), spell.name(loop.var), spell.text(loop.start, 6)
        with out.braces(""):
            with out.braces(f"const auto fetch = [&]({kind} {counter}, int stage)", "};"):
                with out.braces(f"if ({out.goes_on(loop, counter)})"):
                    name_stages()
                    for copy in copies:
                        self._comment(copy)
                        out.copy_vectors(copy)
                out.add("commit_copies();")
            out.add("AW_UNROLL")
            out.add(f"for (int stage = 0; stage < {stages - 1}; ++stage) fetch({start} + stage * {loop.step}, stage);")
            out.add("int stage = 0;")
            before = self._touched
            with out.serial(loop, "AW_NO_UNROLL"):
                out.add(f"await_copies<{stages - 2}>();")
                out.add("barrier();")
                rest = tuple(one for one in loop.body if one not in copies)
                self._fetch = f"fetch({counter} + {(stages - 1) * loop.step}, stage == 0 ? {stages - 1} : stage - 1);"
                if not (self.placement.grouped and rest and isinstance(rest[0], Gemm)):  # else while that product runs
                    self._fetch_now()
                name_stages()
                self._touched = Touched()
                self.block(rest)
                out.add(f"stage = stage == {stages - 1} ? 0 : stage + 1;")
        self._touched |= before

    def _fetch_now(self) -> None:
        if self._fetch:
            self.out.add(self._fetch)
        self._fetch = ""

    def declare_shared(self, tile: Buffer, offset: str = "") -> None:
        kind = TYPES[tile.dtype].stored
        memory = self.memory
        if tile in memory.overflow:
            first = f"i64(block_x()) * {memory.overflow_bytes} + {memory.overflow[tile]}"
            found = f"viewed_as<{kind}>(args.workspace + {first})"
        elif memory.reuses and self.placement.grouped:
            found = f"aligned_tile<{kind}>({memory.scratch_bytes}, {memory.first_bytes[tile] - memory.scratch_bytes})"
        else:
            found = f"{'group' if memory.is_permuted(tile) else 'shared'}_tile<{kind}>({memory.first_bytes[tile]})"
        self.out.add(f"{kind}* const {self.spell.name(tile)} = {found}{offset};")

    def _layout_of(self, fragment: Buffer) -> str:
        return self.out.layout(self.placement.held[fragment].layout)

    def _gemm(self, product: Gemm) -> None:
        def operand(tile: Buffer, start: tuple[Expr, ...]) -> str:
            return self.spell.place(Load(tile, start)) if start else self.spell.pointer(tile)

        a, b, c = operand(product.a, product.a_start), operand(product.b, product.b_start), self.spell.name(product.c)
        layout, depth = self._layout_of(product.c), product.depth
        if self.placement.in_registers(product.a):
            self.out.add(f"gemm_chained<{layout}, {self._layout_of(product.a)}>({c}, {a}, {b});")
        elif self.placement.grouped:
            orders = f"{product.transpose_a}, {not product.transpose_b}".lower()
            self.out.add(
                "start_gemm<{}, {}, {}, {}, {}>({}, {}, {});".format(layout, *product.c.sizes, depth, orders, c, a, b)
            )
            self._fetch_now()
            self.out.add(f"GroupUnit::end({c});")
        elif not is_float(product.c.dtype):  # as pairs of bytes, in the place of 16-bit elements
            pitches = (self.memory.pitch(tile) // 2 for tile in (product.a, product.b))
            pairs = "depth_last<{}>(viewed_as<i8x2>({a})), depth_last<{}>(viewed_as<i8x2>({b}))".format(
                *pitches, a=a, b=b
            )
            self.out.add(f"gemm<{layout}, {depth // 2}>({c}, {pairs});")
        else:
            left = f"depth_{'first' if product.transpose_a else 'last'}<{self.memory.pitch(product.a)}>({a})"
            right = f"depth_{'last' if product.transpose_b else 'first'}<{self.memory.pitch(product.b)}>({b})"
            self.out.add(f"gemm<{layout}, {depth}>({c}, {left}, {right});")
        if product.c.dtype in ROUNDED:
            self.out.add("AW_UNROLL")
            self.out.add(f"for (float& at : {c}) at = rounded<{TYPES[product.c.dtype].stored}>(at);")

    def _reduce(self, reduction: Reduce) -> None:
        dtype, combine = reduction.result.dtype, reduction.combine
        kind, start = computed_type(dtype), self.spell.text(neutral(combine, dtype))
        formula = {"max": "greatest(a, b)", "min": "least(a, b)"}.get(combine, f"a {combine} b")
        self.out.add(
            f"reduce_rows<{self._layout_of(reduction.source)}, {kind}>({self.spell.name(reduction.result)}, "
            f"{self.spell.name(reduction.source)}, {start}, shared_tile<{kind}>(0), "
            f"[]({kind} a, {kind} b) {{ return {formula}; }});"
        )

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
        if launch.band and len(launch.blocks) > 1 and not self.memory.overflow:
            fast, slow = (0, 1) if launch.band[1] == "row" else (1, 0)
            indices = ", ".join(spell.name(launch.blocks[axis]) for axis in (fast, slow))
            sizes = ", ".join(f"grid_{'xy'[axis]}()" for axis in (fast, slow))
            out.add(f"take_band_order<{launch.band[0]}>({indices}, block_y() * grid_x() + block_x(), {sizes});")

    def name_thread(self, body: Block) -> None:
        used, launch, inner = variables(expr for one in walk(body) for expr in own_exprs(one)), self.launch, 1
        for var in launch.thread_indices:
            size = int(var.high) + 1
            if var in used:
                index = "thread_index()" + f" / {inner}" * (inner > 1) + f" % {size}" * (inner * size < self.threads)
                self.out.add(f"const int {self.spell.name(var)} = {index};")
            inner *= size
        if launch.is_real in used:
            self.out.add(f"const bool {self.spell.name(launch.is_real)} = thread_index() < {launch.threads};")

    def name_tiles(self) -> None:
        staged = [tile for copies in self.memory.ahead.values() for tile in written_by(tuple(copies))]
        for tile in [*self.memory.tiles, *self.memory.overflow]:
            if tile not in staged:
                self.declare_shared(tile)
        for item, held in self.placement.held.items():
            if isinstance(item, Buffer):
                slots = f"{self.out.layout(held.layout)}::{'kRowSlots' if held.by_rows else 'kSlots'}"
                self.out.add(f"{computed_type(item.dtype)} {self.spell.name(item)}[{slots}] = {{}};")


def write_source(program: Program, launch: Launch, target: Target, known: Mapping[Var, int]) -> Written:
    """`known` has a number that divides each size of the call."""
    planned = plan(launch, target, known)
    threads, matrix_unit, body, placement, memory = planned
    writer, entry = _Writer(launch, planned), f"{identifier(program.name)}_kernel"
    with writer.out.braces(f"AW_KERNEL {entry}(const Arguments args)"):
        members = writer.arguments(program)
        writer.name_block()
        writer.name_thread(body)
        writer.name_tiles()
        writer.block(body)
    layouts = [
        f"using {name} = {one.kind}<{one.rows}, {one.cols}, {one.first}, {one.second}>;"
        for one, name in writer.out.layouts.items()
    ]
    code = "\n".join(writer.out.lines)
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
    names = writer.spell.name
    return Written(source, {names(tile): memory.bytes_of(tile) for tile in memory.overflow})
