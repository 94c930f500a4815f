"""Turns a function under @T.prim_func into a program, and checks that a call can tell its sizes."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..ir.arithmetic import evaluate, linear
from ..ir.nodes import Buffer, Program, TileError
from ..ir.walk import own_exprs, tensors_of, variables, walk
from .builder import Builder, tracing
from .syntax import Source
from .trace import Tracer
from .values import DType, Tensor


@contextlib.contextmanager
def open_tracer(source: Source, constants: Mapping[str, int] | None) -> Iterator[Tracer]:
    builder = Builder(Program(source.function.__name__, source.where(source.tree)), constants)
    token = tracing.set(builder)
    try:
        yield Tracer(source, builder)
    finally:
        tracing.reset(token)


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


def annotation_of(parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
    kind = parameter.annotation
    return eval(kind, names) if isinstance(kind, str) and not isinstance(kind, DType) else kind  # postponed


def finished(tracer: Tracer, passed: Sequence[str]) -> Program:
    """Runs the function. Its program takes the parameters that a call passes, and then the tensors that it returns."""
    returned, program = tracer.run(), tracer.builder.program
    results = returned if isinstance(returned, tuple | list) else [] if returned is None else [returned]
    made = [one for one in program.parameters if one.name not in passed]
    if not all(isinstance(one, Tensor) and one.buffer in made for one in results):
        raise program.where.error("The function can return only tensors of T.empty.")
    program.results = list(dict.fromkeys(one.buffer for one in results))
    if unreturned := [one for one in made if isinstance(one, Buffer) and one not in program.results]:
        raise unreturned[0].where.error("A tensor of T.empty must be returned.")
    by_name = {one.name: one for one in program.parameters}
    program.parameters = [*(by_name[name] for name in passed if name in by_name), *program.results]
    return _checked(program)


def trace_prim_func(source: Source) -> Program:
    parameters = inspect.signature(source.function).parameters
    in_body = {name for name, one in parameters.items() if one.annotation is one.empty} & source.annotated_in_body()
    with open_tracer(source, {}) as tracer:
        with tracer.at(source.tree):
            for name in (name for name in parameters if name not in in_body):
                tracer.bind(name, tracer.builder.parameter(name, annotation_of(parameters[name], tracer.names)))
        tracer.await_annotations(in_body)
        return finished(tracer, list(parameters))
