"""What the shapes of a call's tensors tell: its dynamic sizes, the shapes of its results, and its grids."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..arrays.dtypes import AnyDType
from ..errors import InvalidArgumentError
from ._reports import failed
from .ir.arithmetic import evaluate, linear
from .ir.nodes import Buffer, Expr, Program, Var
from .ir.types import array_type
from .ir.walk import sizes_of


class Given(NamedTuple):
    buffer: Buffer
    shape: tuple[int, ...]
    dtype: AnyDType


class Sizes(NamedTuple):
    dynamic: dict[Var, int]
    made: dict[Buffer, tuple[int, ...]]  # the shape of each result and scratch tensor
    grids: list[list[int]]


def array_shape(buffer: Buffer, numbers: Mapping[Var, Any]) -> tuple[int, ...]:
    try:
        *outer, last = (int(evaluate(size, numbers)) for size in buffer.shape)
    except KeyError as missing:
        raise InvalidArgumentError(f"No given tensor tells the size {missing.args[0].name} of {buffer.name}.") from None
    if buffer.is_packed and last % 2:
        raise InvalidArgumentError(f"Two elements of {buffer.name} share a byte, so its last size cannot be {last}.")
    return *outer, last // 2 if buffer.is_packed else last


def _told(tensors: Sequence[Given]) -> dict[Var, int]:
    """By an axis of just that size if there is one, else by one such as 2 * n + 1."""
    axes: list[tuple[Expr, int]] = []
    for buffer, shape, _ in tensors:
        lengths = [*shape[:-1], *(n * (2 if buffer.is_packed else 1) for n in shape[-1:])]
        axes += zip(buffer.shape, lengths, strict=False)
    found: dict[Var, int] = {}
    for size, length in sorted(axes, key=lambda axis: not isinstance(axis[0], Var)):
        terms, constant = linear(size)
        for var, factor in terms.items():
            if isinstance(var, Var) and len(terms) == 1:
                found.setdefault(var, max((length - constant) // factor, 0))
    return found


def _check(program: Program, tensor: Given, numbers: Mapping[Var, Any]) -> None:
    buffer = tensor.buffer
    shape = array_shape(buffer, numbers) if len(tensor.shape) == len(buffer.shape) else f"{len(buffer.shape)} axes"
    kinds = ("int8", "uint8") if buffer.is_packed else (array_type(buffer.dtype),)
    if tensor.shape != shape or tensor.dtype.name not in kinds:
        remedy = "" if buffer.dtype in kinds else f" An array holds its bits as {kinds[-1]}."
        raise InvalidArgumentError(
            f"{buffer.name} of {program.name} must be {buffer.dtype} of {shape}, "
            f"but is {tensor.dtype.name} of {tensor.shape}.{remedy}"
        )


def sizes_of_call(
    program: Program, results: Sequence[Buffer], tensors: Sequence[Given], scalars: Sequence[tuple[Var, Any]]
) -> Sizes:
    """Checks the tensors, and what the program asserts of them."""
    numbers = _told(tensors) | dict(scalars)
    for tensor in tensors:
        _check(program, tensor, numbers)
    made = {buffer: array_shape(buffer, numbers) for buffer in [*results, *program.scratch]}
    if untold := [size.name for size in sizes_of(program) if size not in numbers]:
        raise InvalidArgumentError(f"No given tensor tells the size {untold[0]} of {program.name}.")
    for condition, message in program.conditions:
        if not evaluate(condition, numbers):
            raise failed(message)
    grids = [[max(int(evaluate(size, numbers)), 0) for size in launch.grid] for launch in program.launches]
    return Sizes({size: numbers[size] for size in sizes_of(program)}, made, grids)
