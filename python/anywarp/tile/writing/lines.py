"""Writes the statements that each thread runs by itself, and the T.Parallel loops that hold them."""

import contextlib
import math
from collections.abc import Collection, Iterator

from ..ir.arithmetic import convert
from ..ir.nodes import (
    ZERO,
    Block,
    Buffer,
    Const,
    Declare,
    EachThread,
    If,
    Jump,
    Let,
    Load,
    Loop,
    Parallel,
    Statement,
    Store,
)
from ..ir.patterns import is_own, plain_copy
from ..ir.types import ROUNDED, TYPES, VECTOR_BYTES, computed_type
from ..ir.walk import accesses, jumps_out, own_loads, used_by, written_by
from ..planning.memory import Memory
from ..planning.placement import Layout, Placement
from .spelling import Speller

# The atomics that every card has an instruction for, and the new value in the others.
_WORDS = ("int32", "uint32")
_NATIVE = {"Add": ("float32", *_WORDS)} | dict.fromkeys(("Max", "Min", "And", "Or", "Xor", "Exch"), _WORDS)
_CHANGED = {"Add": "{} + operand", "Max": "greatest({}, operand)", "Min": "least({}, operand)"}
_CHANGED |= {"And": "{} & operand", "Or": "{} | operand", "Xor": "{} ^ operand"}


class Lines:
    def __init__(self, placement: Placement, memory: Memory, unrounded: Collection[Buffer]) -> None:
        """`unrounded` has the fragments whose stores can leave the rounding to a product."""
        self.placement, self.memory, self._unrounded = placement, memory, unrounded
        self.spell = Speller(memory)
        self.lines: list[str] = []
        self.layouts: dict[Layout, str] = {}
        self._depth = 0
        self._gathered: dict[Store, str] = {}  # stores that go to a run first
        self._writer = "thread_index() == 0"  # which threads write to memory; empty for all

    def add(self, line: str) -> None:
        self.lines.append("  " * self._depth + line if line else "")

    @contextlib.contextmanager
    def braces(self, head: str, tail: str = "}") -> Iterator[None]:
        self.add(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.add(tail)

    def layout(self, layout: Layout) -> str:
        return self.layouts.setdefault(
            layout, self.spell.names.of(layout, f"{layout.kind}{layout.rows}x{layout.cols}_")
        )

    def layout_of(self, fragment: Buffer) -> str:
        return self.layout(self.placement.held[fragment].layout)

    def tile_address(self, tile: Buffer, stage: str = "") -> str:
        kind, memory = TYPES[tile.dtype].stored, self.memory
        if tile in memory.overflow:
            first = f"i64(block_x()) * {memory.overflow_bytes} + {memory.overflow[tile]}"
            return f"viewed_as<{kind}>(args.workspace + {first})"
        found = f"shared_tile<{kind}>({memory.first_bytes[tile]})"
        if self.placement.grouped:
            found = f"aligned_tile<{kind}>({memory.scratch_bytes}, {memory.first_bytes[tile] - memory.scratch_bytes})"
        return found + f" + {stage} * {memory.elements(tile)}" * bool(stage)

    def declare_tiles(self, tiles: list[Buffer], stage: str = "") -> None:
        for tile in tiles:
            name, address = self.spell.name(tile), self.tile_address(tile, stage)
            self.add(f"[[maybe_unused]] {TYPES[tile.dtype].stored}* const {name} = {address};")

    def block(self, block: Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: Statement) -> None:
        spell = self.spell
        match statement:
            case Let():
                kind = computed_type(statement.var.dtype)
                self.add(f"const {kind} {spell.name(statement.var)} = {spell.text(statement.value)};")
            case Declare():
                buffer = statement.buffer
                self.add(f"{computed_type(buffer.dtype)} {spell.name(buffer)}[{math.prod(buffer.sizes)}] = {{}};")
            case Store():
                self._store(statement)
            case If():
                with self.braces(f"if ({spell.text(statement.condition)})"):
                    self.block(statement.body)
                if statement.otherwise:
                    self.lines.pop()
                    with self.braces("} else"):
                        self.block(statement.otherwise)
            case Jump():
                self.add(f"{statement.word};")
            case EachThread():
                writer, self._writer = self._writer, ""
                self.block(statement.body)
                self._writer = writer
            case Loop() if statement.vectorized and not self.spell.ready and self._vectorized(statement):
                pass
            case Loop():
                with self.serial(statement):
                    self.block(statement.body)
            case Parallel():  # inside another: this thread has all its turns
                with contextlib.ExitStack() as loops:
                    for name, extent in zip(map(spell.name, statement.vars), statement.extents, strict=True):
                        loops.enter_context(self.braces(f"for (int {name} = 0; {name} < {extent}; ++{name})"))
                    self.block(statement.body)

    def goes_on(self, loop: Loop, counter: str) -> str:
        return f"{counter} {'<' if loop.step > 0 else '>'} {self.spell.text(loop.stop, 9)}"

    @contextlib.contextmanager
    def serial(self, loop: Loop, pragma: str = "") -> Iterator[None]:
        name, start = self.spell.name(loop.var), self.spell.text(loop.start)
        if pragma or loop.unroll:
            self.add(pragma or "AW_UNROLL")
        step = f"++{name}" if loop.step == 1 else f"{name} += {loop.step}"
        head = f"{computed_type(loop.var.dtype)} {name} = {start}; {self.goes_on(loop, name)}; {step}"
        with self.braces(f"for ({head if loop.step else ';;'})"):
            yield
        self.spell.names.release(loop.var)

    def _guarded(self, line: str, *conditions: str) -> None:
        condition = " && ".join(filter(None, conditions))
        self.add(f"if ({condition}) {line}" if condition else line)

    def _store(self, store: Store) -> None:
        spell, target, buffer = self.spell, store.target, store.target.buffer
        in_registers = buffer.scope == "local" or self.placement.in_registers(buffer)
        value = spell.to_store(store.value, buffer, in_registers)
        if store in self._gathered:
            self.add(f"{self._gathered[store]} = {value};")
        elif self.placement.in_registers(buffer):
            value = spell.text(convert(store.value, "float32")) if buffer in self._unrounded else value
            self.add(f"{spell.ready[target]} = {value};")
        elif store.atomic:
            self._atomic(store)
        else:
            line = f"{spell.element(target)} = {value};"
            if buffer.is_packed:
                kind = TYPES[buffer.dtype].stored
                line = f"store_packed({spell.place(target)}, Run<{kind}, 1>{{{{static_cast<{kind}>({value})}}}});"
            self._guarded(line, "" if in_registers else self._writer, spell.inside(target))

    def _atomic(self, store: Store) -> None:
        spell, dtype, name = self.spell, store.target.buffer.dtype, store.atomic or ""
        place, stored = f"&{spell.element(store.target)}", TYPES[dtype].stored
        value = spell.to_store(store.value, store.target.buffer, in_registers=True)
        if dtype in _NATIVE.get(name, ()):
            call = f"atomic{name}({place}, {value})"
        else:
            changed = _CHANGED.get(name, "operand").format(
                "to_float(found)" if dtype in ROUNDED else f"{computed_type(dtype)}(found)"
            )
            changed = f"from_float<{stored}>({changed})" if dtype in ROUNDED else f"static_cast<{stored}>({changed})"
            capture = "" if name == "Load" else f"operand = {computed_type(dtype)}({value})"
            change = f"[{capture}]({stored} found) {{ return {'found' if name == 'Load' else changed}; }}"
            call = f"change_atomically({place}, {change})"
        if store.previous:
            call = f"{spell.name(store.previous)}[0] = {'to_float' * (dtype in ROUNDED)}({call})"
        line = f"{{ __threadfence(); {call}; __threadfence(); }}" if store.fenced else f"{call};"
        self._guarded(line, self._writer, spell.inside(store.target))

    def parallel(self, loop: Parallel) -> None:
        held = self.placement.held[loop]
        layout, writer = self.layout(held.layout), self._writer
        self._writer = f"leads_row<{layout}>()" if held.by_rows else ""
        if held.by_rows:
            self._over_rows(loop, layout)
        elif wide := self._wide_accesses(loop, held.layout.run):
            with (
                self._slots(loop, layout, "first", f"first += {layout}::kRun"),
                self._run(loop, f"{layout}::kRun", wide),
            ):
                self._turn(loop, layout)
        else:
            with self._slots(loop, layout, "slot", "++slot"):
                self._turn(loop, layout)
        self._writer = writer
        self.spell.ready.clear()

    def _vectorized(self, loop: Loop) -> bool:
        """Writes a thread's short loop with wide accesses, if it has any."""
        if loop.start != ZERO or not isinstance(loop.stop, Const) or loop.step != 1 or not loop.body or self._writer:
            return False
        turns = Parallel(loop.where, (loop.var,), loop.body)
        sizes = [load.buffer.itemsize for load in accesses(loop.body) if self.memory.in_memory(load.buffer)]
        run = math.gcd(VECTOR_BYTES // min(sizes, default=VECTOR_BYTES), turns.extents[0])
        if (
            jumps_out(loop.body)
            or self._gathered
            or self.spell.fetched
            or not (wide := self._wide_accesses(turns, run))
        ):
            return False
        self.add("AW_UNROLL")
        with self.braces(f"for (int first = 0; first < {turns.extents[0]}; first += {run})"):
            self.add(f"int {self.spell.name(loop.var)} = first;")
            with self._run(turns, str(run), wide):
                self.block(loop.body)
        self.spell.names.release(loop.var)
        return True

    def copy_vectors(self, loop: Parallel) -> None:
        """Only starts the copy."""
        spell, layout = self.spell, self.layout(self.placement.held[loop].layout)
        pair = plain_copy(loop)
        assert pair is not None
        target, source = pair
        with self._slots(loop, layout, "first", f"first += {layout}::kRun"):
            copy = f"copy_async(&{spell.element(target)}, &{spell.element(source)}, {spell.inside(source) or 'true'});"
            self._guarded(copy, spell.inside(target))

    def _over_rows(self, loop: Parallel, layout: str) -> None:
        self.add("AW_UNROLL")
        with self.braces(f"for (int slot = 0; slot < {layout}::kRowSlots; ++slot)"):
            self.add(f"if (!{layout}::holds_row(slot)) continue;")
            self.add(f"[[maybe_unused]] const int {self.spell.name(loop.vars[0])} = {layout}::row_of(slot);")
            self._turn(loop, layout)
        self.spell.names.release(loop.vars[0])

    @contextlib.contextmanager
    def _slots(self, loop: Parallel, layout: str, slot: str, step: str) -> Iterator[None]:
        """Gives the loop's indices the values of each of the thread's slots."""
        in_registers = any(map(self.placement.in_registers, used_by(loop.body)))
        self.add("AW_UNROLL" if in_registers or math.prod(loop.extents) <= 1 << 15 else "AW_NO_UNROLL")
        with self.braces(f"for (int {slot} = 0; {slot} < {layout}::kSlots; {step})"):
            self.add(f"if (!{layout}::holds({slot})) continue;")
            row, values = f"{layout}::row_of({layout}::row_slot({slot}))", []
            for axis, extent in enumerate(loop.extents[:-1]):
                inner = math.prod(loop.extents[axis + 1 : -1])
                values.append(row + f" / {inner}" * (inner > 1) + f" % {extent}" * (axis > 0))
            for var, value in zip(loop.vars, [*values, f"{layout}::col({slot})"], strict=True):
                self.add(f"[[maybe_unused]] int {self.spell.name(var)} = {value};")
            yield
        for var in loop.vars:
            self.spell.names.release(var)

    def _turn(self, loop: Parallel, layout: str) -> None:
        for load in accesses(loop.body):
            if self.placement.in_registers(load.buffer):
                slot = "slot" if is_own(load, loop) else f"{layout}::row_slot(slot)"
                self.spell.ready[load] = f"{self.spell.name(load.buffer)}[{slot}]"
        self.block(loop.body)

    def _wide_accesses(self, loop: Parallel, run: int) -> list[Load | Store]:
        """Loads can come first, and stores last, if nothing in the turn would notice."""
        found: dict[Load | Store, None] = {}

        def suits(load: Load) -> bool:
            return run > 1 and self.memory.in_memory(load.buffer) and self.memory.is_wide(load, loop, run)

        for place, statement in enumerate(loop.body):
            written = written_by(loop.body[:place])
            if isinstance(statement, Store | Let):
                found |= {load: None for load in own_loads(statement) if suits(load)}
            later = loop.body[place + 1 :]
            if isinstance(statement, Store) and not statement.atomic and suits(statement.target):
                found |= {} if statement.target.buffer.root in [*written, *used_by(later)] else {statement: None}
        changed = set(written_by(loop.body)) - {store.target.buffer.root for store in found if isinstance(store, Store)}
        return [one for one in found if isinstance(one, Store) or one.buffer.root not in changed]

    @contextlib.contextmanager
    def _run(self, loop: Parallel, length: str, wide: list[Load | Store]) -> Iterator[None]:
        """Goes over `length` slots from `first` on, between the wide loads and the wide stores."""
        spell = self.spell
        last, endings = spell.name(loop.vars[-1]), []
        for one in wide:
            load = one.target if isinstance(one, Store) else one
            run = spell.names.of((one, "run"), f"{load.buffer.name}_{'out' if isinstance(one, Store) else 'in'}")
            place, inside, kind = spell.place(load), spell.inside(load), "packed" if load.buffer.is_packed else "wide"
            if isinstance(one, Store):
                self.add(f"Run<{TYPES[load.buffer.dtype].stored}, {length}> {run};")
                self._gathered[one] = f"{run}.at[slot - first]"
                endings.append((f"store_{kind}({place}, {run});", inside))
            else:
                self.add(f"const auto {run} = load_{kind}<{length}>({place}{', ' * bool(inside)}{inside});")
                spell.fetched[one] = f"{run}.at[slot - first]"
        self.add("AW_UNROLL")
        with self.braces(f"for (int slot = first; slot < first + {length}; ++slot, ++{last})"):
            yield
        if endings:
            self.add(f"{last} -= {length};")
        for line, inside in endings:
            self._guarded(line, inside)
        for one in wide:
            spell.names.release((one, "run"))
        spell.fetched.clear()
        self._gathered.clear()
