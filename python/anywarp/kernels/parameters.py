"""The parameters of an ElementwiseKernel or a ReductionKernel, and how arguments reach them."""

import re
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

from ..arrays.core import Array, as_number
from ..arrays.devices import Device
from ..arrays.dlpack import handed_back
from ..arrays.dtypes import BY_NAME, DType, as_dtype
from ..errors import InvalidArgumentError
from . import cuda_c, tensors
from .arguments import rounded_to_odd
from .loading import word

TYPE_NAMES = cuda_c.TYPE_NAMES | {
    "float16": "anywarp::user::Widened<anywarp::f16>",
    "bfloat16": "anywarp::user::Widened<anywarp::bf16>",
}


class Parameter(NamedTuple):
    name: str
    kind: str  # a type's name, or a letter that stands for one
    raw: bool
    written: bool

    def declared(self, types: dict[str, DType]) -> str:
        """As a local variable that stands for one element."""
        name = TYPE_NAMES[types[self.kind].name]
        return f"{name}& {self.name}" if self.written else f"const {name} {self.name}"

    def element(self, types: dict[str, DType]) -> str:
        return f"{'' if self.written else 'const '}{TYPE_NAMES[types[self.kind].name]}"


def _parsed(text: str, written: bool) -> list[Parameter]:
    parameters = []
    for part in filter(str.strip, text.split(",")):
        found = re.fullmatch(r"\s*(raw\s+)?(\w+)\s+([A-Za-z_]\w*)\s*", part, re.ASCII)
        if not found or not (found[2] in BY_NAME or re.fullmatch("[A-Za-z]", found[2])):
            raise InvalidArgumentError(f"{part.strip()!r} is no parameter. Write 'float32 x', 'T x' or 'raw T x'.")
        parameters.append(Parameter(found[3], found[2], bool(found[1]), written))
    return parameters


def merged(shape: Sequence[int], strides: Sequence[int]) -> tuple[list[int], list[int]]:
    """The fewest axes that reach the same elements in the same order."""
    sizes: list[int] = []
    steps: list[int] = []
    for size, step in zip(shape, strides, strict=True):
        if sizes and steps[-1] == size * step:
            sizes[-1], steps[-1] = sizes[-1] * size, step
        elif size != 1:
            sizes.append(size)
            steps.append(step)
    return sizes, steps


def axes_bytes(shape: Sequence[int], strides: Sequence[int]) -> bytes:
    """Of user::Axes."""
    return struct.pack(f"{2 * len(shape) + 2}q", *shape, 0, *strides, 0)


def scalar(value: Any, dtype: DType) -> tuple[str, bytes]:
    """Its type and its bytes, as a member of the struct of arguments."""
    if dtype.kind == "f" and dtype.itemsize == 2:
        return "float", word("f", rounded_to_odd(float(value)))
    name = dtype.name
    with numpy.errstate(over="ignore"):
        if dtype.kind == "c":
            return f"user::Record<{dtype.itemsize}>", numpy.dtype(name).type(value).tobytes()
        number = numpy.dtype(name).type(value) if dtype.kind in "fb" else as_number(value)
    return cuda_c.TYPE_NAMES[name], word(cuda_c.STRUCT_CODES[name], number)


def read_scalar(member: str, dtype: DType) -> str:
    """The expression for what `scalar` packed."""
    return f"{member}.operator {TYPE_NAMES[dtype.name]}()" if dtype.kind == "c" else member


class Signature:
    def __init__(self, kernel: str, in_params: str, out_params: str, reserved: str) -> None:
        inputs, outputs = _parsed(in_params, False), _parsed(out_params, True)
        self.kernel, self.parameters, self.nin, self.nout = kernel, inputs + outputs, len(inputs), len(outputs)
        names = [one.name for one in self.parameters]
        if len({*names, reserved}) <= len(names):
            raise InvalidArgumentError(
                f"The parameters are {', '.join(names)}. Each needs its own name, and not {reserved}."
            )

    def values_of(self, args: Sequence[Any]) -> tuple[list[Any], Device]:
        """Other libraries' tensors become arrays on the same memory."""
        if len(args) not in (self.nin, self.nin + self.nout):
            raise TypeError(
                f"{self.kernel} takes {self.nin} inputs and maybe {self.nout} outputs, not {len(args)} in all."
            )
        values = [
            tensors.shared(one, at >= self.nin) if hasattr(one, "__dlpack__") else one for at, one in enumerate(args)
        ]
        return values, tensors.device_of([value for value in values if isinstance(value, Array)])

    def results(self, args: Sequence[Any], values: Sequence[Any]) -> tuple[Any, ...]:
        """After the launch. New outputs are of the library of the first foreign argument, if there is one."""
        foreign = [(one, value) for one, value in zip(args, values, strict=False) if one is not value]
        tensors.order_after([one for one, _ in foreign], [value for _, value in foreign])
        made = [handed_back(value, foreign[0][0]) if foreign else value for value in values[len(args) :]]
        return (*args[self.nin :], *made)

    def types(self, values: Sequence[Any], device: Device, uses_float64: bool) -> dict[str, DType]:
        """Arrays decide what a letter stands for, then NumPy's scalars, then Python's."""
        types = {one.kind: BY_NAME[one.kind] for one in self.parameters if one.kind in BY_NAME}
        pairs = list(zip(self.parameters, values, strict=False))
        for one, value in pairs:
            if not isinstance(value, Array):
                if one.raw or one.written:
                    raise TypeError(f"{one.name} must be an array, not {type(value).__name__}.")
            elif types.setdefault(one.kind, value.dtype) != value.dtype:
                raise TypeError(f"{one.name} must be {types[one.kind]}, but is {value.dtype}. Convert it with astype.")
        for one, value in sorted(pairs, key=lambda pair: not hasattr(pair[1], "dtype")):
            if one.kind not in types:
                typed = hasattr(value, "dtype") or isinstance(value, complex)
                types[one.kind] = as_dtype(numpy.asarray(value if typed else as_number(value)).dtype)
        for one in self.parameters:
            if one.kind not in types:
                raise TypeError(f"No input tells what type {one.kind} is. Pass {one.name} too.")
        if uses_float64 or any(map(tensors.needs_float64, types.values())):
            tensors.require_float64(device)
        return types

    def typedefs(self, types: dict[str, DType]) -> str:
        letters = {kind: dtype.name for kind, dtype in types.items() if len(kind) == 1}
        named = {"float16": "float16", "bfloat16": "bfloat16"} | letters
        return "".join(f"typedef {TYPE_NAMES[name]} {alias};\n" for alias, name in named.items())


def broadcast_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    if shapes and all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    try:
        return numpy.broadcast_shapes(*shapes)
    except ValueError:
        raise InvalidArgumentError(f"The shapes {', '.join(map(str, shapes))} do not broadcast.") from None
