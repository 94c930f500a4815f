"""What the names of a traced function stand for, and where that ends."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ..ir.nodes import Load, TileError, Var
from .builder import Builder
from .values import Tensor, Value, Variable, expr_of


class Names:
    """Python binds a name once, while it traces. So no name carries a value out of a loop or branch of the kernel."""

    def __init__(self, names: dict[str, Any], builder: Builder) -> None:
        self.builder = builder
        self.names = names
        self.depths: dict[str, int] = {}  # how many of the kernel's blocks were open when each name was assigned
        self.depth = 0
        self.ended: set[str] = set()
        self.shadowed: set[str] = set()  # names from outside that the open block has assigned
        self.copied: set[str] = set()  # parameters of a macro that were given a variable's value
        self.loops: list[tuple[ast.stmt, int, bool]] = []  # those open, the depth at each, and whether Python runs it

    def _assign_name(self, target: ast.Name, value: Any) -> None:
        name, old = target.id, self.names.get(target.id)
        is_new = isinstance(value, Tensor) or (isinstance(value, Variable) and not value.expr.buffer.name)
        if isinstance(old, Variable) and not is_new:
            return self.builder.store(old.expr, expr_of(value))
        if name in self.copied:
            raise TileError(f"{name} was given a variable's value. To change that variable, annotate it with T.Ref.")
        # A name from outside gets a new meaning until this block ends. A loop's next turn would not see that.
        depth = self.depths.get(name, self.depth)
        for loop in (loop for loop, outside, by_python in self.loops if outside >= depth and not by_python):
            if depth < self.depth and name in _read_until(loop, self.builder.where.line):
                raise TileError(
                    f"{name} was assigned outside this loop, and cannot change in it. "
                    "Make it with T.alloc_var, or choose another name."
                )
        if depth < self.depth:
            self.shadowed.add(name)
        return self.bind(name, self._held(name, value))

    def _held(self, name: str, value: Any) -> Any:
        """What a name stands for. Short index arithmetic stays open to analysis; other values are computed now."""
        if isinstance(value, Tensor):
            value.buffer.name = value.buffer.name or name
        elif isinstance(value, Variable) and not value.expr.buffer.name:
            value.expr.buffer.name = name
        elif isinstance(value, Value):
            return Value(self.builder.held(name, value.expr), value.dtype)
        return value

    def bind(self, name: str, value: Any) -> None:
        self.names[name] = value
        self.depths[name] = self.depth

    def bind_argument(self, name: str, value: Any, by_reference: bool) -> None:
        if by_reference and isinstance(value, Value):
            if not isinstance(value.expr, Load):
                raise TileError(f"{name} is a T.Ref, so it takes a variable or an element.")
            indices = tuple(self.builder.held("index", index) for index in value.expr.indices)
            return self.bind(name, Variable(Load(value.expr.buffer, indices)))
        if isinstance(value, Variable):
            self.copied.add(name)
            value = value[0]
        return self.bind(name, self._held(name, value))

    @contextlib.contextmanager
    def _scope(self) -> Iterator[set[str]]:
        """Names that are assigned in it end with it. Gives the set of those that were there before, when it ends."""
        names, depths, outer = dict(self.names), dict(self.depths), self.shadowed
        self.depth += 1
        self.shadowed = set()
        yield self.shadowed
        self.depth -= 1
        self.ended |= self.names.keys() - names.keys()
        self.names.clear()
        self.names |= names
        self.depths, self.shadowed = depths, outer

    def _forget(self, names: set[str]) -> None:
        """Which of two values they have after a block, only the kernel would know."""
        for name in names:
            self.names.pop(name, None)
            self.shadowed |= {name} if self.depths.pop(name, self.depth) < self.depth else set()
        self.ended |= names

    def _bind_indices(self, target: ast.expr, given: Sequence[Value]) -> None:
        if isinstance(target, ast.Name) and len(given) > 1:
            return self.bind(target.id, tuple(given))
        targets = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        names = [one.id for one in targets if isinstance(one, ast.Name)]
        if not len(names) == len(targets) == len(given):
            raise TileError(f"This gives {len(given)} indices, so it needs as many names.")
        for name, index in zip(names, given, strict=True):
            if isinstance(index.expr, Var):
                index.expr.name = name
            self.bind(name, index)
        return None


def _read_until(loop: ast.stmt, line: int) -> set[str]:
    """The names that a loop reads up to the end of the statement on that line."""
    statements = [one for one in ast.walk(loop) if isinstance(one, ast.Assign | ast.AugAssign) and one.lineno == line]
    end = max((one.end_lineno or line for one in statements), default=line)
    heads = set(ast.walk(loop.iter)) if isinstance(loop, ast.For) else set()
    names = [one for one in ast.walk(loop) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Load)]
    names += [one.target for one in statements if isinstance(one, ast.AugAssign) and isinstance(one.target, ast.Name)]
    return {one.id for one in names if one.lineno <= end and one not in heads}
