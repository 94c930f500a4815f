"""Turns a function under @T.prim_func into a program, and checks that a call can tell its sizes."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from ..ir.arithmetic import evaluate, linear
from ..ir.nodes import Buffer, Program, TileError
from ..ir.walk import own_exprs, tensors_of, variables, walk
from .builder import Builder, tracing
from .syntax import Source
from .trace import Tracer
from .values import DType


@contextlib.contextmanager
def open_tracer(source: Source, constants: Mapping[str, int] | None) -> Iterator[Tracer]:
    builder = Builder(Program(source.function.__name__, source.where(source.tree)), constants)
    token = tracing.set(builder)
    try:
        yield Tracer(source, builder)
    finally:
        tracing.reset(token)


def checked(program: Program) -> Program:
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


def trace_prim_func(source: Source) -> Program:
    with open_tracer(source, {}) as tracer:
        with tracer.at(source.tree):
            for name, parameter in inspect.signature(source.function).parameters.items():
                tracer.bind(name, tracer.builder.parameter(name, annotation_of(parameter, tracer.names)))
        tracer.run()
        return checked(tracer.builder.program)
