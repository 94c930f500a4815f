"""Programs, their parameters and their launches."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from ..ir.nodes import Program, TileError
from ..ir.nodes import Var as _Var
from ..tracing.builder import Grid, current
from ..tracing.program import trace_prim_func
from ..tracing.syntax import Source
from ..tracing.trace import as_macro
from ..tracing.values import Ref, Value, constant_of, index_of, shape_of
from ._hints import import_source

__all__ = [
    "Kernel",
    "PrimFunc",
    "Ref",
    "Var",
    "const",
    "dynamic",
    "inline",
    "macro",
    "meta_var",
    "prim_func",
    "symbolic",
    "sync_global",
    "sync_grid",
]

_MOST_THREADS = 1024
PrimFunc = Program


def prim_func(function: Callable[..., Any] | None = None, **_: Any) -> Any:
    """Makes a program of a function whose parameters are annotated with T.Tensor, T.int32 or T.float32."""
    return trace_prim_func(Source(function, sys._getframe(1).f_locals)) if function else prim_func


def macro(function: Callable[..., Any] | None = None) -> Any:
    """Makes a function part of each program that calls it."""
    return as_macro(Source(function)) if function else macro


inline = macro


def meta_var(value: Any) -> Any:
    return value


def _one_or_all(names: str, make: Callable[[str], Any]) -> Any:
    made = tuple(map(make, names.replace(",", " ").split()))
    return made[0] if len(made) == 1 else made


def const(names: str, dtype: Any = "int32") -> Any:
    """Sizes that a call takes from its tensors. The kernel is compiled for each set of them."""
    builder = current()

    def size(name: str) -> Any:
        if builder.constants is None:
            builder.unknown.append(_Var(name, low=0))
            return Value(builder.unknown[-1])
        if name not in builder.constants:
            raise TileError(f"No given tensor has an axis of just {name}. Pass {name}= too.")
        return builder.constants[name]

    return _one_or_all(names, size)


@functools.cache
def _dynamic_size(dtype: str, name: str) -> Value:
    return Value(_Var(name, dtype, low=0, is_size=True))


def dynamic(names: str, dtype: Any = "int32") -> Any:
    """Sizes that a call takes from its tensors, and that one compiled kernel serves."""
    return _one_or_all(names, functools.partial(_dynamic_size, "int64" if "64" in str(dtype) else "int32"))


symbolic = dynamic


class _Symbols(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Value) and isinstance(value.expr, _Var)

    def __call__(cls, name: str, dtype: Any = "int32") -> Any:
        return dynamic(name, dtype)


class Var(metaclass=_Symbols):
    """Another way to say T.dynamic. `isinstance(size, T.Var)` tells such a size from a number."""


def Kernel(*grid: Any, threads: Any = None, prelude: str | None = None) -> Any:  # noqa: N802
    """`with T.Kernel(x, y, z) as (bx, by, bz)` runs its body once for each block of the grid."""
    import_source(prelude)
    shape = [constant_of(one, "The number of threads") for one in shape_of(128 if threads is None else threads)]
    if len(grid) > 3 or not 1 <= len(shape) <= 3:
        raise TileError("A grid and a block each have one to three sizes.")
    if math.prod(shape) > _MOST_THREADS:
        raise TileError(f"A block has at most {_MOST_THREADS} threads, not {math.prod(shape)}.")
    return Grid(tuple(map(index_of, grid or [1])), (*shape, 1, 1)[:3])


def sync_grid() -> None:
    """Waits for all blocks. What comes after it is a launch of its own."""
    builder = current()
    if len(builder.blocks) != 1:
        raise TileError("T.sync_grid stands directly in T.Kernel. For one in a loop, put the loop around the kernel.")
    builder.grid_syncs.append(len(builder.blocks[0]))


sync_global = sync_grid
