"""Writes a program's kernel for one kind of card: what the whole block does together, and the barriers between."""

from collections.abc import Mapping
from typing import NamedTuple

from ..kernels.loading import Source, Target, identifier
from ._arithmetic import limits
from ._ir import (
    HALVES,
    TYPES,
    Block,
    Buffer,
    Const,
    Gemm,
    If,
    Loop,
    Parallel,
    Program,
    Reduce,
    Statement,
    Var,
    Where,
    is_float,
    own_loads,
    read_by,
    written_by,
)
from ._lines import Lines
from ._memory import Memory
from ._placement import Placement, can_use_matrix_unit, spilled_fragments, through_registers
from ._spelling import computed_type

_MOST_THREADS_WITHOUT_SHUFFLES = 256  # kMaxThreads


class _Touched(NamedTuple):
    """Memory that some thread may have used since the last barrier. Arrays may overlap, so they count as one."""

    read: frozenset[object] = frozenset()
    written: frozenset[object] = frozenset()

    def __or__(self, other: "_Touched") -> "_Touched":
        return _Touched(self.read | other.read, self.written | other.written)

    def conflicts_with(self, later: "_Touched") -> bool:
        return bool(self.written & (later.read | later.written) or self.read & later.written)


class _Writer:
    def __init__(self, placement: Placement, memory: Memory) -> None:
        self.placement, self.memory = placement, memory
        self.out = Lines(placement, memory)
        self.spell = self.out.spell
        self._touched = _Touched()
        self._commented: Where | None = None
        self._fetch = ""  # the line that starts a pipeline's next copies, until it is written

    def _touches(self, read: list[Buffer], written: list[Buffer]) -> _Touched:
        def keys(buffers: list[Buffer]) -> frozenset[object]:
            in_memory = [one for one in buffers if one.scope == "global" or self.memory.is_shared(one)]
            return frozenset("global" if one.scope == "global" else one for one in in_memory)

        return _Touched(keys(read), keys(written))

    def _order(self, touches: _Touched) -> None:
        if self._touched.conflicts_with(touches):
            self.out.add("barrier();")
            self._touched = _Touched()
        self._touched |= touches

    def block(self, block: Block) -> None:
        for place, statement in enumerate(block):
            self._comment(statement)
            if isinstance(statement, If | Loop):
                self._order(self._touches([load.buffer for load in own_loads(statement)], []))
                self._branch(statement) if isinstance(statement, If) else self._loop(statement)
                continue
            self._order(self._touches(read_by((statement,)), written_by((statement,))))
            if isinstance(statement, Parallel) and self.memory.copies_vectors(statement):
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
                self.out.statement(statement)

    def _joins(self, copy: Parallel) -> bool:
        """Whether it can start before the copies under way have ended."""
        touches = self._touches(read_by((copy,)), written_by((copy,)))
        return self.memory.copies_vectors(copy) and not self._touched.conflicts_with(touches)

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
        start, entering = len(self.out.lines), self._touched
        while True:
            del self.out.lines[start:]
            self._touched, self._commented = entering, None
            with self.out.serial(loop):
                self.block(loop.body)
            self._touched |= entering
            if self._touched == entering:
                return None
            entering = self._touched

    def _pipeline(self, loop: Loop, copies: list[Parallel], stages: int) -> None:
        out, spell = self.out, self.spell
        tiles = written_by(tuple(copies))
        fetching = self._touches(read_by(tuple(copies)), tiles)
        self._order(fetching)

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
                self._touched = _Touched()
                self.block(rest)
                out.add(f"stage = stage == {stages - 1} ? 0 : stage + 1;")
        self._touched |= before

    def _fetch_now(self) -> None:
        if self._fetch:
            self.out.add(self._fetch)
        self._fetch = ""

    def declare_shared(self, tile: Buffer, offset: str = "") -> None:
        kind = TYPES[tile.dtype].stored
        find = "group_tile" if self.memory.is_permuted(tile) else "shared_tile"
        self.out.add(
            f"{kind}* const {self.spell.name(tile)} = {find}<{kind}>({self.memory.first_bytes[tile]}){offset};"
        )

    def _layout_of(self, fragment: Buffer) -> str:
        return self.out.layout(self.placement.held[fragment].layout)

    def _gemm(self, product: Gemm) -> None:
        a, b, c = map(self.spell.name, (product.a, product.b, product.c))
        layout, depth = self._layout_of(product.c), product.a.sizes[0 if product.transpose_a else 1]
        if self.placement.in_registers(product.a):
            self.out.add(f"gemm_chained<{layout}, {self._layout_of(product.a)}>({c}, {a}, {b});")
        elif self.placement.grouped:
            orders = f"{product.transpose_a}, {not product.transpose_b}".lower()
            self.out.add(
                "start_gemm<{}, {}, {}, {}, {}>({}, {}, {});".format(layout, *product.c.sizes, depth, orders, c, a, b)
            )
            self._fetch_now()
            self.out.add(f"GroupUnit::end({c});")
        else:
            left = f"depth_{'first' if product.transpose_a else 'last'}<{self.memory.pitch(product.a)}>({a})"
            right = f"depth_{'last' if product.transpose_b else 'first'}<{self.memory.pitch(product.b)}>({b})"
            self.out.add(f"gemm<{layout}, {depth}>({c}, {left}, {right});")
        if product.c.dtype in HALVES:
            self.out.add("AW_UNROLL")
            self.out.add(f"for (float& at : {c}) at = rounded<{TYPES[product.c.dtype].stored}>(at);")

    def _reduce(self, reduction: Reduce) -> None:
        dtype, combine = reduction.result.dtype, reduction.combine
        low, high = (-float("inf"), float("inf")) if is_float(dtype) else limits(dtype)
        kind = computed_type(dtype)
        neutral = self.spell.text(
            Const({"sum": 0.0 if is_float(dtype) else 0, "max": low, "min": high}[combine], dtype)
        )
        formula = {"sum": "a + b", "max": "greatest(a, b)", "min": "least(a, b)"}[combine]
        self.out.add(
            f"reduce_rows<{self._layout_of(reduction.source)}, {kind}>({self.spell.name(reduction.result)}, "
            f"{self.spell.name(reduction.source)}, {neutral}, shared_tile<{kind}>(0), "
            f"[]({kind} a, {kind} b) {{ return {formula}; }});"
        )

    def opening(self, program: Program) -> list[str]:
        """Names the arguments, the block and the tiles. Gives the members of the struct of arguments."""
        out, spell, members = self.out, self.spell, []
        written = written_by(program.body)
        for one in [*program.parameters, *program.sizes]:
            kind = TYPES[one.dtype].stored
            kind = kind if isinstance(one, Var) else f"{'' if one in written else 'const '}{kind}*"
            members.append(f"  alignas(8) {kind} {spell.name(one)};")
            out.add(f"[[maybe_unused]] {kind} const {spell.name(one)} = args.{spell.name(one)};")
        for var, axis in zip(program.blocks, "xyz", strict=False):
            out.add(f"[[maybe_unused]] int {spell.name(var)} = block_{axis}();")
        if program.band and len(program.blocks) > 1:
            fast, slow = (0, 1) if program.band[1] == "row" else (1, 0)
            indices = ", ".join(spell.name(program.blocks[axis]) for axis in (fast, slow))
            sizes = ", ".join(f"grid_{'xy'[axis]}()" for axis in (fast, slow))
            out.add(f"take_band_order<{program.band[0]}>({indices}, block_y() * grid_x() + block_x(), {sizes});")
        staged = [tile for copies in self.memory.ahead.values() for tile in written_by(tuple(copies))]
        for tile in self.memory.tiles:
            if tile not in staged:
                self.declare_shared(tile)
        for item, held in self.placement.held.items():
            if isinstance(item, Buffer):
                slots = f"{out.layout(held.layout)}::{'kRowSlots' if held.by_rows else 'kSlots'}"
                out.add(f"{computed_type(item.dtype)} {spell.name(item)}[{slots}] = {{}};")
        return members or ["  alignas(8) int unused;"]


def write_source(program: Program, target: Target, known: Mapping[Var, int]) -> Source:
    """`known` has a number that divides each size of the call."""
    threads = -(-program.threads // target.warp_size) * target.warp_size
    if "shuffle" not in target.fast_paths:
        threads = min(threads, _MOST_THREADS_WITHOUT_SHUFFLES)
    matrix_unit = can_use_matrix_unit(program.body, target.fast_paths)
    spilled = spilled_fragments(program.body, matrix_unit)
    body = through_registers(program.body, spilled)
    placement = Placement(body, spilled, threads, target.warp_size, matrix_unit and "group_matrix" in target.fast_paths)
    memory = Memory(program, body, placement, known, target.warp_size, target.shared_bytes)
    writer, entry = _Writer(placement, memory), f"{identifier(program.name)}_kernel"
    with writer.out.braces(f"AW_KERNEL {entry}(const Arguments args)"):
        members = writer.opening(program)
        writer.block(body)
    layouts = [
        f"using {name} = {one.kind}<{one.rows}, {one.cols}, {one.first}, {one.second}>;"
        for one, name in writer.out.layouts.items()
    ]
    lines = [
        f"// For {target.architecture}: {threads} threads, and {memory.bytes} bytes of shared memory.",
        f'#include "kernels/gpu/user/{"group_" * placement.grouped}tiles.h"',
        "",
        "namespace anywarp {",
        "",
        *("struct Arguments {", *members, "};"),
        "",
        *layouts,
        "",
        *writer.out.lines,
        "",
        "}  // namespace anywarp",
    ]
    return Source("\n".join(lines) + "\n", entry, threads, memory.bytes, matrix_unit + placement.grouped)
