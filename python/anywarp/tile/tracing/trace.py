"""Runs a program's Python one statement at a time.

What Python knows is decided here, and what depends on a value of the kernel becomes a statement of the program.
"""

import ast
import contextlib
import copy
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from ..ir.arithmetic import bounds, convert, multiple
from ..ir.nodes import Block, Const, If, Jump, Load, Loop, TileError, Var, endless, unless
from ..ir.walk import jumps_out
from .builder import Builder, Grid, ParallelRange, Range, Turns, current, region_of
from .control import check, jump, serial_range
from .launches import kernel
from .names import Names
from .parallel import parallel
from .syntax import Source
from .values import Ref, Region, Tensor, Value, Variable, expr_of, plain

_IN_PLACE = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
}


def as_macro(source: Source) -> Callable[..., Any]:
    signature = inspect.signature(source.function)
    written = {one.arg: one.annotation for one in ast.walk(source.tree.args) if isinstance(one, ast.arg)}
    by_reference = {name for name, kind in written.items() if kind and ast.unparse(kind).endswith(Ref.__name__)}

    @functools.wraps(source.function)
    def expand(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords)
        given.apply_defaults()
        tracer = Tracer(source, current())
        for name, value in given.arguments.items():
            tracer.bind_argument(name, value, name in by_reference)
        return tracer.run()

    return expand


class _Leave(Exception):  # noqa: N818
    """The `break` or `continue` of a loop that Python runs."""


class _Return(Exception):  # noqa: N818
    pass


class Tracer(Names):
    """Of one call of a program or a macro."""

    def __init__(self, source: Source, builder: Builder) -> None:
        super().__init__(source.names(), builder)
        self.source = source
        self.undeclared: set[str] = set()  # parameters that an annotation in the body is still to describe

    def await_annotations(self, parameters: set[str]) -> None:
        """Until a line of the body describes one, its name stands for nothing."""
        self.undeclared = parameters
        for name in parameters:
            self.names.pop(name, None)

    def run(self) -> Any:
        try:
            self.run_all(self.source.tree.body)
        except _Return as returned:
            return returned.args[0]
        return None

    def run_all(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            with self.at(node):
                self._run(node)

    @contextlib.contextmanager
    def at(self, node: ast.stmt) -> Iterator[None]:
        """Gives the line to the statements that are made, and to errors."""
        outer, self.builder.where = self.builder.where, self.source.where(node)
        try:
            yield
        except (_Return, _Leave):
            raise
        except Exception as error:
            if isinstance(error, TileError) and error.where:
                raise
            message = str(error) if isinstance(error, TileError) else f"{type(error).__name__}: {error}"
            if isinstance(error, NameError) and error.name in self.ended:
                message = f"{error.name} was assigned in a loop or branch that has ended. Use T.alloc_var for it."
            raise self.source.where(node).error(message) from (None if isinstance(error, TileError) else error)
        finally:
            self.builder.where = outer

    def evaluate(self, node: ast.expr) -> Any:
        return eval(self.source.code(node), self.names)

    def _run(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr():
                self.evaluate(node.value)
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    self._assign(target, value)
            case ast.AnnAssign(target=ast.Name(id=name), value=None) if name in self.undeclared:
                self.undeclared.remove(name)
                self.bind(name, self.builder.parameter(name, self.evaluate(node.annotation)))
            case ast.AnnAssign():
                if node.value is not None:
                    self._assign(node.target, self.evaluate(node.value))
            case ast.AugAssign() if type(node.op) in _IN_PLACE:
                old = self._read(node.target)
                self._assign(node.target, _IN_PLACE[type(node.op)](old, self.evaluate(node.value)))
            case ast.If():
                self._branch(node)
            case ast.For(orelse=[]):
                self._loop(node)
            case ast.While(orelse=[]):
                self._while(node)
            case ast.Break() | ast.Continue():
                self._jump("break" if isinstance(node, ast.Break) else "continue")
            case ast.With():
                self._with(node, node.items)
            case ast.Assert():
                holds = self.evaluate(node.test)
                needs_text = node.msg and (isinstance(holds, Value) or not holds)
                check(self.builder, holds, str(self.evaluate(node.msg)) if node.msg and needs_text else "")
            case ast.Return():
                if self.depth:
                    raise TileError("`return` cannot leave a kernel, or one of its loops or branches. Use `if`.")
                raise _Return(self.evaluate(node.value) if node.value else None)
            case ast.FunctionDef(decorator_list=[decorator]) if ast.unparse(decorator).endswith("macro"):
                plain_function = copy.copy(node)
                plain_function.decorator_list = []
                self._execute(plain_function)
                self.bind(node.name, as_macro(self.source.inner(node, self.names[node.name])))
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Delete():
                self._execute(node)
            case ast.Raise() if self.depth == self._kernel_depth():
                self._execute(node)
            case ast.Nonlocal() | ast.Global():
                pass  # it can read those names in any case
            case _:
                raise TileError(f"The tile language has no such `{self.builder.where.text.split()[0]}` statement.")

    def _execute(self, node: ast.stmt) -> None:
        exec(compile(ast.Module([node], []), self.source.file, "exec"), self.names)

    def _kernel_depth(self) -> int:
        """What `depth` is where no loop or branch of the kernel is open."""
        return self.depth - max(len(self.builder.blocks) - 1, 0)

    def _read(self, target: ast.expr) -> Any:
        reading = copy.copy(target)
        reading.ctx = ast.Load()  # type: ignore[attr-defined]
        return eval(compile(ast.Expression(reading), self.source.file, "eval"), self.names)

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            values = [self._held("value", one) if self._is_stored(target) else one for one in value]
            for part, one in zip(target.elts, values, strict=True):
                self._assign(part, one)
        elif isinstance(target, ast.Name):
            self._assign_name(target, value)
        elif not isinstance(target, ast.Subscript | ast.Attribute):
            raise TileError("Only names and the elements of tensors can be assigned to.")
        elif isinstance(owner := self.evaluate(target.value), Tensor | Variable):
            place = self._read(target)
            if isinstance(place, Value) and isinstance(place.expr, Load):
                self.builder.store(place.expr, expr_of(value))
            elif isinstance(value, Tensor | Region):
                self.builder.for_each(place, lambda _, element: element, region_of(value))
            else:
                held = expr_of(self._held(f"{place.buffer.name}_value", value))
                self.builder.fill(place, held)
        elif self.depth != self._kernel_depth():
            raise TileError("A Python object cannot change in a loop or branch of the kernel. Use T.alloc_local.")
        elif isinstance(target, ast.Attribute):
            setattr(owner, target.attr, self._held(target.attr, value))
        else:
            owner[self.evaluate(target.slice)] = self._held("value", value)

    def _is_stored(self, targets: ast.Tuple | ast.List) -> bool:
        """Then `a[0], a[1] = a[1], a[0]` must read both before it writes."""
        return any(not isinstance(t, ast.Name) or isinstance(self.names.get(t.id), Variable) for t in targets.elts)

    def _block(self, nodes: list[ast.stmt]) -> tuple[Block, set[str]]:
        with self._scope() as shadowed, self.builder.block() as statements:
            self.run_all(nodes)
        return tuple(statements), shadowed

    def _branch(self, node: ast.If) -> None:
        condition = self.evaluate(node.test)
        if not isinstance(condition, Value) or isinstance(condition.expr, Const):
            return self.run_all(node.body if condition else node.orelse)
        (body, first), (otherwise, second) = self._block(node.body), self._block(node.orelse)
        self._forget(first | second)
        return self.builder.add(If(self.builder.where, condition.expr, body, otherwise))

    def _jump(self, word: str) -> None:
        _, depth, by_python = self.loops[-1]
        if not by_python:
            return jump(self.builder, word)
        if depth != self.depth:
            raise TileError(f"Python runs this loop, so `{word}` cannot depend on the kernel. Use T.serial.")
        raise _Leave(word)

    def _python_turn(self, node: ast.For | ast.While) -> bool:
        """Whether the loop goes on."""
        self.loops.append((node, self.depth, True))
        try:
            self.run_all(node.body)
        except _Leave as leave:
            return bool(leave.args[0] == "continue")
        finally:
            self.loops.pop()
        return True

    @contextlib.contextmanager
    def _turn(self, node: ast.For | ast.While, can_jump: bool = True) -> Iterator[None]:
        """The scope of the body of a loop that the kernel runs."""
        self.loops.append((node, self.depth, False))
        self.builder.loops.append(can_jump)
        with self._scope() as shadowed:
            yield
        self.builder.loops.pop()
        self.loops.pop()
        self._forget(shadowed)

    def _while(self, node: ast.While) -> None:
        builder = self.builder
        if not builder.blocks:
            while self.evaluate(node.test) and self._python_turn(node):
                pass
            return
        with self._turn(node), builder.block() as body:
            condition = convert(expr_of(self.evaluate(node.test)), "bool")
            if condition != Const(True, "bool"):
                builder.add(unless(builder.where, condition, (Jump(builder.where, "break"),)))
            self.run_all(node.body)
        if isinstance(condition, Const) and condition.value and not jumps_out(tuple(body)):
            raise TileError("This loop never ends. A condition that changes needs a variable of T.alloc_var.")
        builder.add(endless(builder.where, tuple(body)))

    def _loop(self, node: ast.For) -> None:
        turns: Any
        match node.iter:
            case ast.Call(func=ast.Name(id="range")) if self.builder.blocks and "range" not in self.names:
                turns = serial_range(*map(self.evaluate, node.iter.args))
            case _:
                turns = self.evaluate(node.iter)
        if isinstance(turns, Range) and not self.builder.blocks:  # around kernels
            turns = range(plain(turns.start), plain(turns.stop), turns.step)
        if isinstance(turns, Value) and turns.expr in self.builder.launch.thread_indices:  # of T.thread_binding
            self._bind_indices(node.target, [turns])
            self.run_all(node.body)
        elif isinstance(turns, Range):
            self._serial(node, turns)
        elif isinstance(turns, ParallelRange | Turns):
            opened = turns.open() if isinstance(turns, Turns) else parallel(self.builder, turns.extents)
            with opened as indices, self._turn(node, isinstance(turns, Turns)):
                self._bind_indices(node.target, indices)
                self.run_all(node.body)
        else:
            for value in turns:
                self._assign(node.target, value)
                if not self._python_turn(node):
                    break

    def _serial(self, node: ast.For, turns: Range) -> None:
        builder = self.builder
        start, stop = (builder.held("bound", end) for end in (turns.start, turns.stop))
        var = Var("k", "int64" if "int64" in (start.dtype, stop.dtype) else "int32")
        if turns.step > 0:
            var.low, var.high = bounds(start)[0], bounds(stop)[1] - 1
        else:
            var.low, var.high = bounds(stop)[0] + 1, bounds(start)[1]
        var.multiple = math.gcd(multiple(start, {}), turns.step)
        if math.isfinite(var.high):
            var.high -= var.high % var.multiple
        with self._turn(node), builder.block() as body:
            self._bind_indices(node.target, [Value(var)])
            self.run_all(node.body if var.low <= var.high else [])
        hints = turns.stages, turns.unroll, turns.vectorized
        builder.add(Loop(builder.where, var, start, stop, turns.step, tuple(body), *hints))

    def _with(self, node: ast.With, items: list[ast.withitem]) -> None:
        if not items:
            return self.run_all(node.body)
        entered, target = self.evaluate(items[0].context_expr), items[0].optional_vars
        if not isinstance(entered, Grid):
            with entered as value:
                if target:
                    self._assign(target, value)
                return self._with(node, items[1:])
        with kernel(self.builder, entered) as blocks, self._scope():
            self.depths = dict.fromkeys(self.depths, self.depth)  # its body runs once, so it may assign them anew
            if target:
                self._bind_indices(target, blocks)
            self._with(node, items[1:])
            lasting = {name: value for name, value in self.names.items() if not _is_the_kernels(value)}
        self.names |= lasting
        return None


def _is_the_kernels(value: object) -> bool:
    return isinstance(value, Value | Region) or (isinstance(value, Tensor) and value.buffer.scope != "global")
