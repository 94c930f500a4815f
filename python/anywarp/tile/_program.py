"""Turns functions into programs: under @T.prim_func, or under @jit with their tensors annotated in the body."""

import ast
import contextlib
import inspect
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ._arithmetic import evaluate, linear
from ._builder import Builder, tracing
from ._ir import Buffer, Program, TileError, Var
from ._syntax import Source
from ._trace import Tracer
from ._values import DType, Tensor, TensorType
from ._walk import own_exprs, parts, variables, walk


@contextlib.contextmanager
def _tracer(source: Source, constants: Mapping[str, int] | None) -> Iterator[Tracer]:
    builder = Builder(Program(source.function.__name__, source.where(source.tree)), constants)
    token = tracing.set(builder)
    try:
        yield Tracer(source, builder)
    finally:
        tracing.reset(token)


def tensors_of(program: Program) -> list[Buffer]:
    return [one for one in [*program.parameters, *program.scratch] if isinstance(one, Buffer)]


def sizes_of(program: Program) -> list[Var]:
    """The sizes that only the arrays of a call tell."""
    found = (part for buffer in tensors_of(program) for size in buffer.shape for part in parts(size))
    return [var for var in dict.fromkeys(found) if isinstance(var, Var) and var not in program.parameters]


def _checked(program: Program) -> Program:
    if not program.launches:
        raise program.where.error(f"{program.name} has no `with T.Kernel(...)`.")
    # T.dynamic("n") is the same size wherever it is written, so the given tensors tell it: as n, or as 2 * n + 1.
    given = [one for one in program.parameters if one not in program.results]
    sums = [linear(size)[0] for one in given for size in (one.shape if isinstance(one, Buffer) else [one])]
    told = {term for terms in sums if len(terms) == 1 for term in terms}
    on_host = [size for one in tensors_of(program) for size in one.shape]
    on_host += [size for launch in program.launches for size in launch.grid]
    on_host += [condition for condition, _ in program.conditions]
    in_kernels = variables(expr for launch in program.launches for one in walk(launch.body) for expr in own_exprs(one))
    if unknown := [var for var in variables(on_host) | {var for var in in_kernels if var.is_size} if var not in told]:
        raise program.where.error(f"No given tensor has an axis of just {unknown[0].name}, so a call cannot tell it.")
    for size in on_host:
        try:
            evaluate(size, dict.fromkeys(variables([size]), 1))
        except ZeroDivisionError:
            continue
        except TileError as error:
            raise program.where.error(str(error)) from None
    return program


def _annotation(parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
    kind = parameter.annotation
    return eval(kind, names) if isinstance(kind, str) and not isinstance(kind, DType) else kind  # postponed


def trace_prim_func(source: Source) -> Program:
    with _tracer(source, {}) as tracer:
        with tracer.at(source.tree):
            for name, parameter in inspect.signature(source.function).parameters.items():
                tracer.bind(name, tracer.builder.parameter(name, _annotation(parameter, tracer.names)))
        tracer.run()
        return _checked(tracer.builder.program)


def _own_statements(nodes: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Without those of inner functions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.If | ast.For | ast.With):
            yield from _own_statements(node.body + getattr(node, "orelse", []))


def holds_kernel(source: Source) -> bool:
    """Else it is a function that returns a program."""
    own = list(_own_statements(source.tree.body))
    kinds = [n.annotation for n in own if isinstance(n, ast.AnnAssign) and n.value is None]
    kinds += [one.annotation for one in source.tree.args.args if isinstance(one.annotation, ast.Call | ast.Subscript)]
    if any(re.match(r"\w+\.(Strided)?Tensor[(\[]", ast.unparse(kind)) for kind in kinds):
        return True  # its kernel may be in a macro
    entered = (n.items[0].context_expr for n in own if isinstance(n, ast.With))
    return any(isinstance(one, ast.Call) and ast.unparse(one.func).endswith("Kernel") for one in entered)


class Place(NamedTuple):
    """Where a call finds a size."""

    tensor: str
    axis: int
    factor: int = 1  # 2 where two elements share a byte
    is_stride: bool = False

    def size_in(self, shape: Sequence[int]) -> int:
        """A kernel sees dense tensors, whatever strides a call's have."""
        return math.prod(shape[self.axis + 1 :]) if self.is_stride else int(shape[self.axis]) * self.factor


class Template:
    """A function that takes tensors and settings together. It is a program for each choice of shapes and settings."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.signature = inspect.signature(source.function)
        annotated = {
            node.target.id
            for node in _own_statements(source.tree.body)
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) and node.value is None
        }
        self.in_signature: dict[str, TensorType | DType] = {}
        for name, parameter in self.signature.parameters.items():
            with contextlib.suppress(NameError):  # a postponed annotation of a setting may name anything
                if isinstance(kind := _annotation(parameter, source.names()), TensorType | DType):
                    self.in_signature[name] = kind
        # What each call passes to the kernel. The other parameters are settings.
        self.passed = [name for name in self.signature.parameters if name in annotated or name in self.in_signature]

    def _start(self, tracer: Tracer, settings: Mapping[str, Any]) -> None:
        tracer.undeclared = set(self.passed) - self.in_signature.keys()
        for name in tracer.undeclared:
            tracer.names.pop(name, None)
        with tracer.at(self.source.tree):
            for name, kind in self.in_signature.items():
                tracer.bind(name, tracer.builder.parameter(name, kind))
        for name, value in settings.items():
            tracer.bind(name, value)

    def find_constants(self, settings: Mapping[str, Any]) -> dict[str, Place | None]:
        """For each T.const, a parameter and its axis of that size.

        The lines before the kernel run with unknown sizes. Those that cannot are left to the real trace.
        """
        with _tracer(self.source, None) as tracer:
            self._start(tracer, settings)
            for node in self.source.tree.body:
                if any(isinstance(one, ast.With | ast.Return) for one in _own_statements([node])):
                    break
                with contextlib.suppress(TileError):
                    tracer.run_all([node])
            tensors = [one for one in tracer.builder.program.parameters if isinstance(one, Buffer)]
            places = {
                size: Place(tensor.name, axis, 2 if tensor.is_packed and axis == len(tensor.shape) - 1 else 1)
                for tensor in reversed(tensors)
                for axis, size in enumerate(tensor.shape)
                if tensor.name in self.passed
            }
            strides = tracer.builder.strides.items()
            places = {stride: Place(name, axis, is_stride=True) for stride, (name, axis) in strides} | places
            return {var.name: places.get(var) for var in tracer.builder.unknown}

    def trace(self, settings: Mapping[str, Any], constants: Mapping[str, int]) -> Program:
        with _tracer(self.source, constants) as tracer:
            self._start(tracer, settings)
            returned = tracer.run()
            program = tracer.builder.program
        results = returned if isinstance(returned, tuple | list) else [] if returned is None else [returned]
        made = [one for one in program.parameters if one.name not in self.passed]
        if not all(isinstance(one, Tensor) and one.buffer in made for one in results):
            raise self.source.where(self.source.tree).error("The function can return only tensors of T.empty.")
        program.results = list(dict.fromkeys(one.buffer for one in results))
        if unreturned := [one for one in made if isinstance(one, Buffer) and one not in program.results]:
            raise unreturned[0].where.error("A tensor of T.empty must be returned.")
        by_name = {one.name: one for one in program.parameters}
        program.parameters = [*(by_name[name] for name in self.passed if name in by_name), *program.results]
        return _checked(program)
