"""Writes what the whole block does together, and the barriers between."""

import contextlib
import functools
import operator
from collections.abc import Sequence
from dataclasses import replace

from ..ir.arithmetic import apply, neutral
from ..ir.nodes import Barrier, Block, Gemm, If, Jump, Loop, Parallel, Reduce, Statement, Var, Where, integer
from ..ir.types import computed_type
from ..ir.walk import used_by, with_its_lets, written_by
from ..planning.hazards import Touched, conflict, of_statement
from ..planning.pipelines import Pipeline, keeps_to_registers, pipeline_of
from .lines import Lines
from .multiplying import Products


class Blocks:
    def __init__(self, out: Lines, threads: Sequence[Var]) -> None:
        self.out, self.spell, self.placement, self.memory = out, out.spell, out.placement, out.memory
        self.products = Products(out)
        self._threads = threads
        self._touched = Touched()
        self._jumped = Touched()  # at any `break` or `continue` of the innermost loop
        self._commented: Where | None = None

    def _touches(self, statement: Statement) -> Touched:
        head_only = isinstance(statement, If | Loop)
        return of_statement(statement, self._threads, self.memory.in_memory, head_only)

    def _await_copies(self, groups_left: int = 0) -> None:
        self.out.add(f"await_copies<{groups_left}>();")
        if self.placement.grouped:
            self.out.add("GroupUnit::publish();")

    def _barrier(self) -> None:
        """Copies and products are awaited only here, since whatever would disturb one needs a barrier first."""
        if self._touched.copying:
            self._await_copies()
        self.products.finish()
        self.out.add("barrier();")
        self._touched = Touched()

    def _order(self, touches: Touched) -> None:
        if conflict(self._touched, touches, self.memory.overlap):
            self._barrier()
        self._touched |= touches

    def block(self, block: Block) -> None:
        """No product runs before or after it."""
        running, self.products.running = self.products.running, []
        self._statements(block)
        self.products.finish()
        self.products.running = running

    def _statements(self, block: Block) -> None:
        for place, statement in enumerate(block):
            if any(self.products.replaces(statement, one) for one in block[place + 1 : place + 2]):
                continue
            self._comment(statement)
            self._order(self._touches(statement))
            if isinstance(statement, Gemm):
                self.products.write(statement, not (place and self.products.replaces(block[place - 1], statement)))
                continue
            if isinstance(statement, If | Loop | Jump) and not keeps_to_registers((statement,), self.memory):
                self.products.finish()
            self.products.finish_writing(used_by((statement,)))
            self._statement(statement)

    def _statement(self, statement: Statement) -> None:
        if isinstance(statement, If):
            self._branch(statement)
        elif isinstance(statement, Loop) and statement in self.memory.ahead:
            self._pipeline(pipeline_of(statement, self.placement, self.memory))
        elif isinstance(statement, Loop):
            self._loop(statement)
        elif isinstance(statement, Barrier):
            self._barrier()
        elif isinstance(statement, Parallel) and self.memory.copies_vectors(statement):
            self.out.copy_vectors(statement)
            self.out.add("commit_copies();")
            self._touched |= Touched(copying=True)
        elif isinstance(statement, Reduce):
            self._reduce(statement)
        else:
            self._jumped |= self._touched if isinstance(statement, Jump) else Touched()
            self.out.parallel(statement) if isinstance(statement, Parallel) else self.out.statement(statement)
            if any(map(self.memory.is_permuted, written_by((statement,)))):
                self.out.add("GroupUnit::publish();")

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
                return
            entering = self._touched

    # ---- Pipelines ----

    def _pipeline(self, pipeline: Pipeline) -> None:
        out, loop = self.out, pipeline.loop
        self._order(functools.reduce(operator.or_, map(self._touches, pipeline.copies)))
        before = self._touched
        with out.braces(""):
            self._start_copies(pipeline)
            if pipeline.late:
                with out.braces(f"if ({out.goes_on(loop, self.spell.text(loop.start, 9))})"):
                    self._turns_with_late_product(pipeline, pipeline.late)
            else:
                self.products.running = list(pipeline.carried)
                with out.serial(loop, "AW_NO_UNROLL"):
                    self._turn(pipeline)
                    self.products.finish(keep=len(pipeline.carried))
                self.products.finish()
        self._touched |= before

    def _start_copies(self, pipeline: Pipeline) -> None:
        out, loop = self.out, pipeline.loop
        counter, start = self.spell.name(loop.var), self.spell.text(loop.start, 6)
        with out.braces(f"const auto fetch = [&]({computed_type(loop.var.dtype)} {counter}, int stage)", "};"):
            with out.braces(f"if ({out.goes_on(loop, counter)})"):
                out.declare_tiles(pipeline.tiles, "stage")
                for one in with_its_lets(tuple(pipeline.copies), loop.body):
                    self._comment(one)
                    out.copy_vectors(one) if isinstance(one, Parallel) else out.statement(one)
            out.add("commit_copies();")
        out.add("AW_UNROLL")
        out.add(f"for (int stage = 0; stage < {pipeline.ahead}; ++stage) fetch({start} + stage * {loop.step}, stage);")
        out.add("int stage = 0;")

    def _meet(self, pipeline: Pipeline, turns_on: int = 0) -> None:
        """The barrier of this turn or a later one, and the copies that it makes room for.

        They start before the products, since the next publish() waits for them too.
        """
        out, loop, ahead = self.out, pipeline.loop, pipeline.ahead + turns_on
        self._await_copies(pipeline.ahead - 1)
        out.add("GroupUnit::meet<kThreads>();" if pipeline.staggered else "barrier();")
        behind = pipeline.stages - ahead
        free = f"stage < {behind} ? stage + {ahead} : stage - {behind}"
        out.add(f"fetch({self.spell.name(loop.var)} + {ahead * loop.step}, {free});")

    def _turn(self, pipeline: Pipeline, late: Gemm | None = None) -> None:
        out, loop = self.out, pipeline.loop
        with out.braces("if (leads)") if pipeline.staggered else contextlib.nullcontext():
            self._meet(pipeline)
        self._touched = Touched()
        out.declare_tiles(pipeline.tiles, "stage")
        self._statements(pipeline.opening)
        if late:
            self._start_late(pipeline, late)
        if pipeline.staggered:
            with out.braces(f"if (!leads && {out.goes_on(loop, f'{self.spell.name(loop.var)} + {loop.step}')})"):
                out.add("GroupUnit::await<0>();")
                self._meet(pipeline, turns_on=1)
        self._statements(pipeline.middle)
        if self._touched.copying:
            self._await_copies()
        out.add(f"stage = stage == {pipeline.stages - 1} ? 0 : stage + 1;")

    def _turns_with_late_product(self, pipeline: Pipeline, late: Gemm) -> None:
        """The wait for it opens a turn. At the end of one, the assembler would move it ahead of the arithmetic."""
        out, loop, products = self.out, pipeline.loop, self.products

        def prepare() -> None:
            products.running = [late]
            products.finish()
            self._statements(pipeline.before_late)
            self._comment(late)
            products.narrow(late)
            out.add(f"GroupUnit::settle({self.spell.name(late.c)});")

        if pipeline.staggered:
            out.add("const bool leads = own_group % 2 == 0;")
        with out.braces(""):
            counter = f"{computed_type(loop.var.dtype)} {self.spell.name(loop.var)}"
            out.add(f"const {counter} = {self.spell.text(loop.start)};")
            if pipeline.staggered:
                with out.braces("if (!leads)"):
                    self._meet(pipeline)
            self._turn(pipeline)
            products.finish()
        with out.serial(replace(loop, start=apply("+", loop.start, integer(loop.step))), "AW_NO_UNROLL"):
            prepare()
            self._turn(pipeline, late)
            products.finish(keep=int(products.running[-1:] == [late]))
        prepare()
        self._start_late(pipeline, late)
        products.finish()

    def _start_late(self, pipeline: Pipeline, late: Gemm) -> None:
        self._comment(late)
        self._touched |= self._touches(late)
        self.products.start(late, self.out.tile_address(late.b, f"(stage == 0 ? {pipeline.stages - 1} : stage - 1)"))

    def _reduce(self, reduction: Reduce) -> None:
        dtype, combine = reduction.result.dtype, reduction.combine
        kind, start = computed_type(dtype), self.spell.text(neutral(combine, dtype))
        formula = {"max": "greatest(a, b)", "min": "least(a, b)"}.get(combine, f"a {combine} b")
        self.out.add(
            f"reduce_rows<{self.out.layout_of(reduction.source)}, {kind}>({self.spell.name(reduction.result)}, "
            f"{self.spell.name(reduction.source)}, {start}, shared_tile<{kind}>(0), "
            f"[]({kind} a, {kind} b) {{ return {formula}; }});"
        )
