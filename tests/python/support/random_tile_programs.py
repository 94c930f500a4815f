"""Random programs over tiles, each written twice: in the tile language and in NumPy.

All values are small integers, so the two must agree exactly. The programs mix what the compiler has to get right
together: the places of fragments, barriers, memory that tiles share, pipelines, and products that are still running.
"""

import random
import runpy
from typing import NamedTuple

import numpy as np

import anywarp as aw

SIDE, LONGEST, BLOCKS = 200, 128, 2  # the side of the input, the longest of a tile, and the grid


class Tile(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    scope: str


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.threads = self.pick([64, 128, 128, 256])
        self.rows, self.cols = self.pick([16, 64, 64, 128]), self.pick([24, 32, 32, 48, 64])
        self.tiles, self.filled, self.turns, self.outputs = [], [], ["block"], []
        self.lines, self.reference, self.depth = [], [], 0

    def add(self, lines, reference):
        self.lines += ["    " * (self.depth + 2) + line for line in lines.splitlines()]
        self.reference.append("    " * (self.depth + 1) + reference)

    def target(self, shape, dtype=None, scope=None, besides=()):
        """An old tile or a new one, which the caller fills."""
        dtype, scope = dtype or self.pick(["float32", "float16"]), scope or self.pick(["shared", "fragment"])
        old = [one for one in self.tiles if one[1:] == (shape, dtype, scope) and one not in besides]
        if not old or (len(old) < 2 and self.random.random() < 0.5):
            old = [Tile(f"t{len(self.tiles)}", shape, dtype, scope)]
            self.tiles += old
        self.filled.append(self.pick(old))
        return self.filled[-1]

    def source(self, shape, dtype=None, scope=None, besides=(), fresh=False):
        """A tile that holds values."""
        old = [one for one in self.filled if one.shape == shape and one not in besides]
        old = [one for one in old if dtype in (None, one.dtype) and scope in (None, one.scope)]
        if old and not fresh:
            return self.pick(old[-3:])
        made = self.target(shape, dtype, scope, besides)
        top, left = (f"{self.pick(self.turns)} * {self.pick([8, 32])} + {self.pick([0, 0, 8, 3, 152])}" for _ in "ij")
        self.add(f"T.copy(x[{top}, {left}], {made.name})", f"{made.name}[...] = window({top}, {left}, {shape})")
        return made

    def shape(self):
        return self.rows, self.pick([self.cols, self.cols, 32])

    def elementwise(self):
        rows, cols = shape = self.shape()
        own, other = self.source(shape), self.source(shape)
        extra = self.pick(
            [lambda: f"{self.source((rows,)).name}[i]"] * 2 + [lambda: f"{self.source((cols,)).name}[j]"]
        )()
        place = self.pick(["i, j"] * 4 + [f"{rows - 1} - i, j", f"i, (j + 1) % {cols}"])
        made = self.target(shape, besides=[other] * (place != "i, j"))
        value = f"(j + {own.name}[i, j] + {other.name}[{place}] * 2 + {extra}) % 5 - 2"
        self.add(
            f"for i, j in T.Parallel{shape}:\n    {made.name}[i, j] = {value}",
            f"i, j = np.indices({shape}); {made.name}[...] = {value}",
        )

    def vector(self):
        length = self.pick([self.rows, self.rows, self.cols])
        one, other = self.source((length,)), self.source((length,))
        made, value = self.target((length,)), f"(i + {one.name}[i] - {other.name}[i]) % 7"
        self.add(
            f"for i in T.Parallel({length}):\n    {made.name}[i] = {value}",
            f"i = np.arange({length}); {made.name}[...] = {value}",
        )

    def copy(self):
        shape = self.shape()
        given = self.source(shape)
        if self.random.random() < 0.7:
            made = self.target(shape, besides=[given])
            self.add(f"T.copy({given.name}, {made.name})", f"{made.name}[...] = {given.name}")
        else:
            to, part = f"{self.source(shape, besides=[given]).name}[8:16, :16]", f"{given.name}[:8, 8:24]"
            self.add(f"T.copy({part}, {to})", f"{to} = {part}")

    def reduce(self):
        shape, axis, clear = self.shape(), self.pick([0, 1, 1]), self.pick([True, False])
        given, (word, combine) = self.source(shape, "float32"), self.pick([("sum", "add"), ("max", "maximum")])
        made = (self.target if clear else self.source)((shape[1 - axis],), "float32").name
        value = f"{given.name}.{word}({axis})"
        self.add(
            f"T.reduce_{word}({given.name}, {made}, dim={axis}, clear={clear})",
            f"{made}[...] = " + (value if clear else f"np.{combine}({made}, {value})"),
        )

    def scan(self):
        given, axis = self.source(self.shape(), "float32").name, self.pick([0, 1])
        self.add(f"T.cummax({given}, dim={axis})", f"{given}[...] = np.maximum.accumulate({given}, {axis})")

    def element(self):
        to, given = (self.source(self.shape()).name for _ in range(2))
        line = f"{to}[{self.pick(self.turns)}, 5] = {given}[9, {self.pick(self.turns)}] % 3"
        self.add(line, line)

    def product(self):
        (rows, cols), depth, clear = self.shape(), self.pick([32, self.cols]), self.pick([True, False, False])
        flip_a, flip_b = self.random.random() < 0.15, self.random.random() < 0.4
        scope, fresh = self.pick(["shared", "shared", "fragment"]), self.pick([True, False])
        b = self.source(
            (cols, depth) if flip_b else (depth, cols), "float16", "shared", fresh=self.random.random() < 0.7
        )
        a = self.source((depth, rows) if flip_a else (rows, depth), "float16", scope, [b], fresh and scope == "shared")
        c = (self.target if clear else self.source)((rows, cols), "float32", "fragment").name
        self.add(
            f"T.gemm({a.name}, {b.name}, {c}, {flip_a}, {flip_b}, clear_accum={clear})",
            f"{c}[...] = {a.name}{'.T' * flip_a}.astype(float) @ {b.name}{'.T' * flip_b} + {0 if clear else c}",
        )

    def output(self, given):
        box = ":{}, :{}" if len(given.shape) == 2 else "0, :{}"
        part = f"out[block, {len(self.outputs)}, {box.format(*given.shape)}]"
        self.outputs.append(given)
        self.add(f"T.copy({given.name}, {part})", f"{part} = {given.name}")

    def nested(self, head, reference, count):
        self.add(head, reference)
        before, self.depth = list(self.filled), self.depth + 1
        self.statements(count)
        if self.random.random() < 0.4:
            self.output(self.filled[-1])
        self.filled, self.depth = before, self.depth - 1

    def loop(self):
        name, stop = f"turn{len(self.lines)}", self.pick(["4", "3", "block * 3", "block + 1"])
        head = f"for {name} in T.Pipelined({stop}, num_stages={self.pick([0, 1, 2, 2, 3])}):"
        self.source(self.shape(), "float32", "fragment")  # sums that outlive it
        self.turns += [name] * 3
        self.nested(head, f"for {name} in range({stop}):", self.random.randint(1, 4))
        del self.turns[-3:]

    def branch(self):
        head = f"if {self.pick(self.turns)} % 2 == {self.pick([0, 1])}:"
        self.nested(head, head, self.random.randint(1, 2))

    def statements(self, count):
        kinds = [self.elementwise, self.reduce, self.copy] * 2 + [self.product] * (4 + 3 * self.depth)
        kinds += (
            [self.vector, self.scan, self.element]
            + [self.loop] * (6, 1, 0)[self.depth]
            + [self.branch] * (self.depth < 2)
        )
        for _ in range(count):
            self.pick(kinds)()

    def text(self):
        self.statements(5)
        for given in dict.fromkeys(self.filled[-5:] + [one for one in self.filled if one.dtype == "float32"]):
            self.output(given)
        head = [
            "import numpy as np, anywarp as aw, anywarp.tile.language as T",
            "@aw.tile.jit",
            "def program(x, out):",
            f"    x: T.Tensor({SIDE, SIDE}, 'float16')",
            f"    out: T.Tensor({BLOCKS, len(self.outputs), LONGEST, LONGEST}, 'float32')",
            f"    with T.Kernel({BLOCKS}, threads={self.threads}) as block:",
            *(f"        {name} = T.alloc_{scope}({shape}, {dtype!r})" for name, shape, dtype, scope in self.tiles),
        ]
        arrays = [f"    {name} = np.zeros({shape}, {dtype!r})" for name, shape, dtype, _ in self.tiles]
        return "\n".join([*head, *self.lines, "def reference(window, out, block):", *arrays, *self.reference, ""])


def results_of(seed, folder):
    """Those of the kernel on the current device, and NumPy's."""
    writer, path = Writer(seed), folder / f"program_{seed}.py"
    path.write_text(writer.text())
    made = runpy.run_path(str(path))
    x = np.random.default_rng(seed).integers(-2, 3, (SIDE, SIDE)).astype(np.float16)
    expected = np.zeros((BLOCKS, len(writer.outputs), LONGEST, LONGEST), np.float32)
    found = aw.asarray(expected.copy())

    def window(top, left, shape):
        rows, cols = (1, *shape)[-2:]
        return np.pad(x, (0, 2 * SIDE))[top : top + rows, left : left + cols].reshape(shape)

    made["program"](aw.asarray(x), found)
    for block in range(BLOCKS):
        made["reference"](window, expected, block)
    return found.get(), expected
