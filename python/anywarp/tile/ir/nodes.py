"""Expressions, buffers, statements and programs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...errors import CompileError
from .types import NIBBLES, TYPES


class TileError(CompileError):
    """A program says something that the tile language cannot express. The message names the line."""

    where: Where | None = None


class Where(NamedTuple):
    file: str
    line: int
    text: str

    def error(self, message: str) -> TileError:
        error = TileError(f"{self.file}:{self.line}: {message}\n    {self.text}")
        error.where = self
        return error


@dataclass(frozen=True)
class Const:
    value: int | float
    dtype: str


@dataclass(eq=False)
class Var:
    name: str
    dtype: str = "int32"
    low: float = -math.inf
    high: float = math.inf  # inclusive
    multiple: int = 1
    is_size: bool = False  # of T.dynamic


@dataclass(frozen=True)
class Op:
    name: str  # a C operator, a function, "select", "cast TO" or "reinterpret FROM TO"
    args: tuple[Expr, ...]
    dtype: str


@dataclass(frozen=True)
class Load:
    buffer: Buffer
    indices: tuple[Expr, ...]

    @property
    def dtype(self) -> str:
        return TYPES[self.buffer.dtype].computed


Expr = Const | Var | Op | Load
Scope = Literal["global", "shared", "fragment", "local"]
# Functions of tile_threads.h that threads call together. Each is the whole value of a Let.
OF_WARP, OF_BLOCK = ("value_in_lane", "lanes_with", "any_lane_with"), ("threads_with",)


@dataclass(eq=False)
class Buffer:
    name: str
    shape: tuple[Expr, ...]
    dtype: str
    scope: Scope
    where: Where
    base: Buffer | None = None  # of a view: the buffer whose memory it is
    has_views: bool = False  # of a shared tile: its rows must then follow each other, in order and with no padding

    @property
    def root(self) -> Buffer:
        return self.base or self

    @property
    def is_packed(self) -> bool:
        """Whether two elements share a byte."""
        return self.scope == "global" and self.dtype in NIBBLES

    @property
    def sizes(self) -> tuple[int, ...]:
        """Only a global buffer's shape can hold anything but constants."""
        return tuple(int(size.value) for size in self.shape if isinstance(size, Const))

    @property
    def itemsize(self) -> int:
        return TYPES[self.dtype].itemsize


@dataclass(frozen=True, eq=False)
class Store:
    where: Where
    target: Load
    value: Expr
    atomic: str | None = None  # "Add", "Max", "Min", "And", "Or", "Xor", "Exch" or "Load"
    previous: Buffer | None = None  # a local of one element, which gets what an atomic found
    fenced: bool = False  # whether other accesses keep their order around an atomic


@dataclass(frozen=True, eq=False)
class Let:
    where: Where
    var: Var
    value: Expr


@dataclass(frozen=True, eq=False)
class Declare:
    """Of a local buffer."""

    where: Where
    buffer: Buffer


@dataclass(frozen=True, eq=False)
class If:
    where: Where
    condition: Expr
    body: Block
    otherwise: Block


@dataclass(frozen=True, eq=False)
class Loop:
    where: Where
    var: Var
    start: Expr
    stop: Expr
    step: int  # 0 if only `break` ends it
    body: Block
    stages: int = 0
    unroll: bool = False
    vectorized: bool = False


@dataclass(frozen=True, eq=False)
class Jump:
    where: Where
    word: Literal["break", "continue"]


@dataclass(frozen=True, eq=False)
class Barrier:
    where: Where
    threads: int | None = None  # how many it waits for, if not all


@dataclass(frozen=True, eq=False)
class EachThread:
    """Statements in which threads have values of their own, and need no barrier. Its names outlive it."""

    where: Where
    body: Block


@dataclass(frozen=True, eq=False)
class Parallel:
    """Each of `vars` runs from 0 to its `high`. Copies and fills are such loops too."""

    where: Where
    vars: tuple[Var, ...]
    body: Block

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(int(var.high) + 1 for var in self.vars)


@dataclass(frozen=True, eq=False)
class Gemm:
    """An operand is a matrix on the last two axes of its buffer, from its start on."""

    where: Where
    a: Buffer
    b: Buffer
    c: Buffer
    transpose_a: bool
    transpose_b: bool
    policy: str
    depth: int
    a_start: tuple[Expr, ...] = ()  # empty if the operand is the whole buffer
    b_start: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False)
class Reduce:
    """`source` has two axes, and `result` the one that is not `axis`."""

    where: Where
    source: Buffer
    result: Buffer
    axis: int
    combine: str  # "+", "max", "min", "&", "|" or "^"


Statement = Store | Let | Declare | If | Loop | Jump | Barrier | EachThread | Parallel | Gemm | Reduce
Block = tuple[Statement, ...]


@dataclass(eq=False)
class Launch:
    """One `with T.Kernel(...)`."""

    where: Where
    grid: tuple[Expr, ...]
    blocks: tuple[Var, ...]
    thread_indices: tuple[Var, ...]  # x, y and z
    is_real: Var  # false in the threads that only fill up the last warp
    band: tuple[int, str] | None = None  # of T.use_swizzle: its size and order
    body: Block = ()

    @property
    def threads(self) -> int:
        return math.prod(int(var.high) + 1 for var in self.thread_indices)


class Message(NamedTuple):
    """What a kernel may report: a value of T.print, or an assertion that failed."""

    where: Where
    text: str
    dtype: str | None = None
    is_failure: bool = False


@dataclass(eq=False)
class Program:
    name: str
    where: Where
    parameters: list[Buffer | Var] = field(default_factory=list)
    results: list[Buffer] = field(default_factory=list)  # the parameters that a function returns
    scratch: list[Buffer] = field(default_factory=list)  # in global memory, for one call
    launches: list[Launch] = field(default_factory=list)
    conditions: list[tuple[Expr, Message]] = field(default_factory=list)  # asserted of a call's sizes and numbers
    messages: list[Message] = field(default_factory=list)
    log: tuple[Buffer, Buffer] | None = None  # scratch: how many messages were sent, and their records


def integer(value: int) -> Const:
    return Const(value, "int32" if -(2**31) <= value < 2**31 else "int64" if value < 2**63 else "uint64")


ZERO = integer(0)
TRUE, FALSE = Const(True, "bool"), Const(False, "bool")


def counters(extents: Iterable[int]) -> tuple[Var, ...]:
    return tuple(Var("ijklmnpq"[axis % 8], low=0, high=extent - 1) for axis, extent in enumerate(extents))


def endless(where: Where, body: Block) -> Loop:
    return Loop(where, Var("turn"), ZERO, ZERO, 0, body)


def unless(where: Where, condition: Expr, body: Block) -> If:
    return If(where, Op("!", (condition,), "bool"), body, ())
