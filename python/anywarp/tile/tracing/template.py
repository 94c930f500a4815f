"""Functions under @jit, which take tensors and settings together, and annotate the tensors in their bodies."""

import ast
import contextlib
import inspect
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..ir.nodes import Buffer, Program, TileError
from .program import annotation_of, finished, open_tracer
from .syntax import Source, own_statements
from .trace import Tracer
from .values import DType, TensorType


def holds_kernel(source: Source) -> bool:
    """Else it is a function that returns a program."""
    own = list(own_statements(source.tree.body))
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
        annotated = source.annotated_in_body()
        self.in_signature: dict[str, TensorType | DType] = {}
        for name, parameter in self.signature.parameters.items():
            with contextlib.suppress(NameError):  # a postponed annotation of a setting may name anything
                if isinstance(kind := annotation_of(parameter, source.names()), TensorType | DType):
                    self.in_signature[name] = kind
        # What each call passes to the kernel. The other parameters are settings.
        self.passed = [name for name in self.signature.parameters if name in annotated or name in self.in_signature]

    def _start(self, tracer: Tracer, settings: Mapping[str, Any]) -> None:
        tracer.await_annotations(set(self.passed) - self.in_signature.keys())
        with tracer.at(self.source.tree):
            for name, kind in self.in_signature.items():
                tracer.bind(name, tracer.builder.parameter(name, kind))
        for name, value in settings.items():
            tracer.bind(name, value)

    def find_constants(self, settings: Mapping[str, Any]) -> dict[str, Place | None]:
        """For each T.const, a parameter and its axis of that size.

        The lines before the kernel run with unknown sizes. Those that cannot are left to the real trace.
        """
        with open_tracer(self.source, None) as tracer:
            self._start(tracer, settings)
            for node in self.source.tree.body:
                if any(isinstance(one, ast.With | ast.Return) for one in own_statements([node])):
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
        with open_tracer(self.source, constants) as tracer:
            self._start(tracer, settings)
            return finished(tracer, self.passed)
