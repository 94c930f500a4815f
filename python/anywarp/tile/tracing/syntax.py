"""A function's source, made ready for the tracer."""

import ast
import contextlib
import copy
import functools
import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any

from ..ir.arithmetic import apply, select
from ..ir.nodes import TileError, Where
from ..ir.walk import written_by
from .builder import tracing
from .values import Value, expr_of


def _on_a_condition(operand: Callable[[], Any]) -> Any:
    """Only the kernel knows whether this operand is needed, but its statements would run in any case."""
    builder = tracing.get(None)
    block = builder.blocks[-1] if builder and builder.blocks else []
    before = len(block)
    value = operand()
    if any(buffer.scope != "local" for buffer in written_by(tuple(block[before:]))):
        raise TileError("An operand of `and`, `or` or `if ... else` cannot change memory. Use an `if` statement.")
    return value


def _join(name: str, first: Callable[[], Any], *others: Callable[[], Any]) -> Any:
    left = first()
    if not others:
        return left
    if isinstance(left, Value):
        return Value(apply(name, left.expr, expr_of(_on_a_condition(lambda: _join(name, *others)))))
    return _join(name, *others) if bool(left) == (name == "&&") else left


def _choose(condition: Any, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any:
    if isinstance(condition, Value):
        return Value(select(condition.expr, expr_of(_on_a_condition(chosen)), expr_of(_on_a_condition(other))))
    return chosen() if condition else other()


class _Overloadable(ast.NodeTransformer):
    """Python cannot overload `and`, `or`, `not`, `a if b else c` and `a < b < c`, so they become calls."""

    @staticmethod
    def _call(node: ast.expr, function: str, first: ast.expr, *deferred: ast.expr) -> ast.expr:
        nothing = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        arguments = [first, *(ast.Lambda(nothing, one) for one in deferred)]
        return ast.copy_location(ast.Call(ast.Name(function, ast.Load()), arguments, []), node)

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        match node:
            case ast.BoolOp():
                name = "&&" if isinstance(node.op, ast.And) else "||"
                return self._call(node, "<join>", ast.Constant(name), *node.values)
            case ast.IfExp():
                return self._call(node, "<choose>", node.test, node.body, node.orelse)
            case ast.UnaryOp(op=ast.Not()):
                return self._call(node, "<choose>", node.operand, ast.Constant(False), ast.Constant(True))
            case ast.Compare(ops=[_, _, *_]):
                pairs = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
                links = [ast.Compare(left, [op], [right]) for left, op, right in pairs]
                return self._call(node, "<join>", ast.Constant("&&"), *links)
        return node


def own_statements(nodes: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Without those of inner functions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.If | ast.For | ast.With):
            yield from own_statements(node.body + getattr(node, "orelse", []))


class Source:
    """A function's syntax, and the names that it can see."""

    def __init__(self, function: Callable[..., Any], surroundings: Mapping[str, Any] | None = None) -> None:
        self.function = function
        self.surroundings = dict(surroundings or {})  # what only annotations name is in no closure
        self.file = function.__code__.co_filename
        try:
            self.lines, self.first_line = inspect.getsourcelines(function)
        except OSError:
            raise TileError(f"The source of {function.__name__} cannot be read. Put it in a file.") from None
        # Under a header, as a comment or a string in column 0 would defeat dedent.
        tree = ast.parse("if True:\n" + textwrap.indent("".join(self.lines), " "))
        found = next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)), None)
        if found is None:
            raise TileError("A tile program is a function written with `def`.")
        ast.increment_lineno(found, self.first_line - 2)
        self.tree: ast.FunctionDef = ast.fix_missing_locations(_Overloadable().visit(found))
        self.code = functools.cache(self._compile)

    def inner(self, tree: ast.FunctionDef, function: Callable[..., Any]) -> "Source":
        """Of a function that this one defines."""
        source = copy.copy(self)
        source.tree, source.function, source.surroundings = tree, function, {}
        return source

    def annotated_in_body(self) -> set[str]:
        """The names of lines such as `a: T.Tensor(...)`."""
        lines = (node for node in own_statements(self.tree.body) if isinstance(node, ast.AnnAssign))
        return {node.target.id for node in lines if isinstance(node.target, ast.Name) and node.value is None}

    def _compile(self, node: ast.expr) -> CodeType:
        return compile(ast.Expression(node), self.file, "eval")

    def where(self, node: ast.stmt) -> Where:
        return Where(self.file, node.lineno, self.lines[node.lineno - self.first_line].strip())

    def names(self) -> dict[str, Any]:
        names = self.function.__globals__ | self.surroundings | {"<join>": _join, "<choose>": _choose}
        for name, cell in zip(self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not yet assigned
                names[name] = cell.cell_contents
        return names
