"""Gathers the statements of the program that is being traced."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from ..ir.arithmetic import all_of, apply, bounds, multiple
from ..ir.nodes import (
    TRUE,
    ZERO,
    Block,
    Buffer,
    Const,
    Declare,
    Expr,
    If,
    Launch,
    Let,
    Load,
    Loop,
    Parallel,
    Program,
    Scope,
    Statement,
    Store,
    TileError,
    Var,
    counters,
    integer,
)
from ..ir.types import TYPES
from ..ir.walk import parts
from .values import DType, Region, Tensor, TensorType, Value, index_of, shape_of

_MOST_INLINED_PARTS = 24


@dataclass(frozen=True)
class Grid:
    sizes: tuple[Expr, ...]
    threads: tuple[int, ...]


@dataclass(frozen=True)
class Range:
    start: Expr
    stop: Expr
    step: int = 1
    stages: int = 0
    unroll: bool = False
    vectorized: bool = False


@dataclass(frozen=True)
class ParallelRange:
    extents: tuple[Expr, ...]


@dataclass(frozen=True)
class Turns:
    """Any other kind of loop. The context opens it, and gives its indices."""

    open: Callable[[], contextlib.AbstractContextManager[Sequence[Value]]]


class Builder:
    def __init__(self, program: Program, constants: Mapping[str, int] | None = None) -> None:
        self.program = program
        self.where = program.where
        self.constants = constants  # of T.const; None while they are still being looked for
        self.unknown: list[Var] = []  # what T.const gave then
        self.strides: dict[Expr, tuple[str, int]] = {}  # the parameter and the axis of each that is annotated
        self.blocks: list[list[Statement]] = []
        self.in_parallel = False
        self.loops: list[bool] = []  # for each one that is open, whether `break` can leave it
        self.reducers: dict[Buffer, str] = {}  # how each combines
        self.rewrites: list[Callable[[Block], Block]] = []  # for the body of the open kernel, once it is complete
        self.grid_syncs: list[int] = []  # places in that body

    @property
    def launch(self) -> Launch:
        """The one that is open."""
        self._require_kernel()
        return self.program.launches[-1]

    def _require_kernel(self) -> None:
        if not self.blocks:
            raise TileError("This belongs inside `with T.Kernel(...)`.")

    def add(self, statement: Statement) -> None:
        self._require_kernel()
        self.blocks[-1].append(statement)

    def add_collective(self, statement: Statement) -> None:
        if self.in_parallel:
            raise TileError("The whole block does this together, so it cannot stand inside T.Parallel.")
        self.add(statement)

    @contextlib.contextmanager
    def block(self) -> Iterator[list[Statement]]:
        self.blocks.append([])
        try:
            yield self.blocks[-1]
        finally:
            self.blocks.pop()

    @contextlib.contextmanager
    def only_if(self, condition: Expr) -> Iterator[None]:
        with self.block() as body:
            yield
        self.add(If(self.where, condition, tuple(body), ()))

    @contextlib.contextmanager
    def counting(self, stop: Expr) -> Iterator[Var]:
        var = Var("k", stop.dtype, 0, max(bounds(stop)[1] - 1, 0))
        with self.block() as body:
            yield var
        self.add(Loop(self.where, var, ZERO, stop, 1, tuple(body)))

    def let(self, name: str, value: Expr) -> Var:
        var = Var(name, value.dtype)
        if "int" in var.dtype:
            (var.low, var.high), var.multiple = bounds(value), multiple(value, {})
        self.add(Let(self.where, var, value))
        return var

    def held(self, name: str, value: Expr) -> Expr:
        """Short index arithmetic stays open to analysis. Other values are computed now."""
        inner = list(parts(value))
        is_short = len(inner) <= _MOST_INLINED_PARTS and not any(isinstance(part, Load) for part in inner)
        return value if is_short or not self.blocks else self.let(name, value)

    def variable(self, dtype: str, name: str = "") -> Load:
        """A local of one element, which starts as zero."""
        buffer = self.allocate([1], dtype, "local", name)
        self.add(Declare(self.where, buffer))
        return Load(buffer, (ZERO,))

    def allocate(self, sizes: Sequence[int], dtype: str, scope: Scope, name: str = "") -> Buffer:
        if not self.blocks:
            raise TileError("Tiles are allocated inside `with T.Kernel(...)`.")
        return Buffer(name, tuple(map(integer, sizes)), str(DType(dtype)), scope, self.where)

    def tensor(self, name: str, kind: TensorType) -> Buffer:
        shape = tuple(map(index_of, shape_of(kind.shape)))
        buffer = Buffer(name, shape, str(DType(kind.dtype)), "global", self.where)
        if not shape or min(buffer.sizes, default=0) < 0:
            raise TileError(f"The shape of {name or 'a tensor'} needs at least one axis, and no size below 0.")
        if buffer.is_packed and isinstance(size := shape[-1], Const) and size.value % 2:
            raise TileError(f"Two elements of {buffer.dtype} share a byte, so the last size must be even.")
        return buffer

    def parameter(self, name: str, kind: object) -> Tensor | Value:
        if isinstance(kind, TensorType):
            self.strides |= {index_of(stride): (name, axis) for axis, stride in enumerate(kind.strides)}
            self.program.parameters.append(buffer := self.tensor(name, kind))
            return Tensor(buffer)
        if not isinstance(kind, DType):
            raise TileError(f"Annotate {name} with T.Tensor(shape, dtype), or as a number with T.int32 or T.float32.")
        self.program.parameters.append(var := Var(name, TYPES[kind].computed))
        return kind(Value(var))

    def store(self, target: Load, value: Expr) -> None:
        self.add(Store(self.where, target, value))

    def over(self, extents: Sequence[int], body: Callable[..., Statement]) -> None:
        """A parallel loop of the one statement that `body` makes of its indices."""
        loop = counters(extents)
        self.add_collective(Parallel(self.where, loop, (body(*loop),)))

    def for_each(
        self,
        target: Region,
        value: Callable[..., Expr],
        *sources: Region,
        atomic: str | None = None,
        fenced: bool = False,
    ) -> None:
        """Sets each element of `target` to value(its own, that of each source). Axes of length 1 are ignored."""
        regions = (target, *sources)
        if len({tuple(n for n in region.extents if n != 1) for region in regions}) > 1:
            raise TileError(f"The shapes {sources[0].extents} and {target.extents} do not match.")
        if 0 in target.extents:
            raise TileError(f"The length of this part of {target.buffer.name} is not known. Slice it by constants.")
        # A fragment stays in registers only if the loop has exactly its axes.
        held = [region.extents for region in regions if region.buffer.scope == "fragment"]
        extents = max(held, key=len, default=tuple(n for n in target.extents if n != 1) or (1,))
        loop = counters(extents)
        elements = [element_of(region, loop) for region in regions]
        statement: Statement = Store(self.where, elements[0], value(*elements), atomic, fenced=fenced)
        ends = zip(_steps(target, loop), target.lengths, strict=False)
        if (inside := all_of(*(apply("<", step, length) for step, length in ends if length))) != TRUE:
            statement = If(self.where, inside, (statement,), ())
        is_own = any(region.buffer.scope == "local" for region in regions) and not atomic
        if is_own or (self.in_parallel and extents == (1,)):  # each thread does all of it
            self.add(serial(Parallel(self.where, loop, (statement,))))
        else:
            self.add_collective(Parallel(self.where, loop, (statement,)))

    def fill(self, target: Region, value: Expr) -> None:
        self.for_each(target, lambda _: value)

    def copy_of(self, source: Region, sizes: Sequence[int], scope: Scope) -> Buffer:
        buffer = self.allocate(sizes, source.buffer.dtype, scope, f"{source.buffer.name}_{scope}")
        self.for_each(whole(buffer), lambda _, element: element, source)
        return buffer


def serial(loop: Parallel) -> Statement:
    """The same turns, one after another."""
    body = loop.body
    for var in reversed(loop.vars):
        stop = integer(int(var.high) + 1)
        body = (Loop(loop.where, var, ZERO, stop, 1, body, unroll=True, vectorized=var is loop.vars[-1]),)
    return body[0]


def _steps(region: Region, loop: tuple[Var, ...]) -> list[Expr]:
    if region.extents == tuple(var.high + 1 for var in loop):
        return list(loop)
    moving = iter(var for var in loop if var.high > 0)
    return [ZERO if extent == 1 else next(moving) for extent in region.extents]


def element_of(region: Region, loop: tuple[Var, ...]) -> Load:
    return region.at(*_steps(region, loop))


def whole(buffer: Buffer) -> Region:
    if len(buffer.sizes) != len(buffer.shape) or 0 in buffer.sizes:
        raise TileError(f"The shape of {buffer.name} is not known when the kernel is compiled. Slice it.")
    return Region(buffer, (ZERO,) * len(buffer.shape), buffer.sizes)


def region_of(tile: object, like: object = None) -> Region:
    """An element stands for the box that starts at it and has the shape of `like`."""
    if isinstance(tile, Region):
        return tile
    if isinstance(tile, Tensor):
        return whole(tile.buffer)
    if isinstance(tile, Value) and isinstance(tile.expr, Load):
        rank = len(tile.expr.indices)
        other = region_of(like) if isinstance(like, Tensor | Region) else Region(tile.expr.buffer, (), ())
        axes = list(zip(other.extents, other.lengths or (None,) * len(other.extents), strict=True))
        if len(axes) > rank:
            axes = [axis for axis in axes if axis[0] != 1]
        extents, lengths = zip(*([(1, None)] * rank + axes)[-rank:], strict=True)
        return Region(tile.expr.buffer, tile.expr.indices, extents, lengths)
    raise TileError(f"A tile or a slice of a tensor is needed here, not {type(tile).__name__}.")


tracing: ContextVar[Builder] = ContextVar("tracing")


def current() -> Builder:
    if (builder := tracing.get(None)) is None:
        raise TileError("This works only in a function under @T.prim_func, @T.macro or @jit.")
    return builder
