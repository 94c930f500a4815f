"""A kernel made of what happens to one element."""

import math
import re
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

from .. import settings
from ..arrays.core import Array, as_number, empty
from ..arrays.creation import full
from ..arrays.devices import Device, Stream
from ..arrays.dlpack import handed_back
from ..arrays.dtypes import BY_NAME, DType, as_dtype, float64
from ..arrays.shapes import broadcast_to
from ..errors import InvalidArgumentError
from . import cuda_c, declarations, tensors
from .arguments import rounded_to_odd
from .loading import Source, identifier, launch, word

_THREADS = 256
_ELEMENTS_PER_THREAD = 2  # fewer blocks to start; more would leave small arrays too few threads
_MOST_BLOCKS = 1 << 22  # HIP counts a grid in threads, with 32 bits
_MOST_AXES = 8
_TYPE_NAMES = cuda_c.TYPE_NAMES | {
    "float16": "anywarp::user::Widened<anywarp::f16>",
    "bfloat16": "anywarp::user::Widened<anywarp::bf16>",
}


class _Parameter(NamedTuple):
    name: str
    kind: str  # a type's name, or a letter that stands for one
    raw: bool
    written: bool


def _parameters(text: str, written: bool) -> list[_Parameter]:
    parameters = []
    for part in filter(str.strip, text.split(",")):
        found = re.fullmatch(r"\s*(raw\s+)?(\w+)\s+([A-Za-z_]\w*)\s*", part, re.ASCII)
        if not found or not (found[2] in BY_NAME or re.fullmatch("[A-Za-z]", found[2])):
            raise InvalidArgumentError(f"{part.strip()!r} is no parameter. Write 'float32 x', 'T x' or 'raw T x'.")
        parameters.append(_Parameter(found[3], found[2], bool(found[1]), written))
    return parameters


def _view(array: Array, any_layout: bool) -> tuple[int, bytes]:
    """The rank and the bytes of its View. Neighbouring axes are merged, unless one View must serve every layout."""
    sizes: list[int] = []
    steps: list[int] = []
    for size, step in zip(array.shape, array._steps, strict=True) if not array.is_contiguous else ():
        if sizes and steps[-1] == size * step:
            sizes[-1], steps[-1] = sizes[-1] * size, step
        elif size != 1:
            sizes.append(size)
            steps.append(step)
    if any_layout:
        sizes, steps = [1] * (_MOST_AXES - array.ndim) + [*array.shape], [0] * (_MOST_AXES - array.ndim) + array._steps
    return len(sizes), struct.pack(f"P{2 * len(sizes) + 3}q", array.data_ptr, array.size, *sizes, 0, *steps, 0)


def _scalar(value: Any, dtype: DType) -> tuple[str, bytes]:
    if dtype.kind == "f" and dtype.itemsize == 2:
        return "float", word("f", rounded_to_odd(float(value)))
    name = dtype.name
    with numpy.errstate(over="ignore"):
        number = numpy.dtype(name).type(value) if dtype.kind in "fb" else as_number(value)
    return cuda_c.TYPE_NAMES[name], word(cuda_c.STRUCT_CODES[name], number)


class ElementwiseKernel:
    """Runs `operation` for each element `i` of its broadcast arguments. A `raw` one is indexed by hand."""

    def __init__(
        self,
        in_params: str,
        out_params: str,
        operation: str,
        name: str = "kernel",
        reduce_dims: bool = True,
        preamble: str = "",
        no_return: bool = False,
        return_tuple: bool = False,
        *,
        options: Sequence[str] = (),
        loop_prep: str = "",
        after_loop: str = "",
    ) -> None:
        inputs, outputs = _parameters(in_params, False), _parameters(out_params, True)
        self._parameters = inputs + outputs
        names = [one.name for one in self._parameters]
        if len({*names, "i"}) <= len(names):
            raise InvalidArgumentError(f"The parameters are {', '.join(names)}. Each needs its own name, and not i.")
        self.name, self.operation, self.nin, self.nout = name, operation, len(inputs), len(outputs)
        self.reduce_dims, self.no_return, self.return_tuple = reduce_dims, no_return, return_tuple
        self._preamble = cuda_c.defines(options) + cuda_c.marked(preamble, "preamble")
        self._parts = [
            cuda_c.marked(code, file)
            for code, file in ((loop_prep, "loop_prep"), (operation, "operation"), (after_loop, "after_loop"))
        ]
        self._loaded: dict[tuple[Any, ...], int] = {}
        text = ";\n".join([self._preamble, *self._parts])
        self._uses_float64 = declarations.uses_float64(text)
        # Each compiled kernel has its own copy of such variables, so only the types may then choose the kernel.
        self._has_variables = declarations.has_variables(text)

    def __call__(self, *args: Any, size: int | None = None, stream: Stream | None = None) -> Any:
        """Takes the inputs, or those and the outputs. `size` is the number of elements, if no argument tells it."""
        if stream is not None:
            with stream:
                return self(*args, size=size)
        if len(args) not in (self.nin, self.nin + self.nout):
            raise TypeError(
                f"{self.name} takes {self.nin} inputs and maybe {self.nout} outputs, not {len(args)} in all."
            )
        values = [
            tensors.shared(one, at >= self.nin) if hasattr(one, "__dlpack__") else one for at, one in enumerate(args)
        ]
        foreign = [(one, value) for one, value in zip(args, values, strict=True) if one is not value]
        device = tensors.device_of([value for value in values if isinstance(value, Array)])
        types, shape = self._types(values, device), self._shape(values, size)
        values += [empty(shape, types[one.kind], device=device) for one in self._parameters[len(values) :]]
        self._launch(device, types, values, shape)
        tensors.order_after([one for one, _ in foreign], [value for _, value in foreign])
        made = [handed_back(value, foreign[0][0]) if foreign else value for value in values[len(args) :]]
        results = (*args[self.nin :], *made)
        return None if self.no_return else results[0] if len(results) == 1 and not self.return_tuple else results

    def _types(self, values: Sequence[Any], device: Device) -> dict[str, DType]:
        """Arrays decide what a letter stands for, then NumPy's scalars, then Python's."""
        types = dict(BY_NAME)
        pairs = list(zip(self._parameters, values, strict=False))
        for one, value in pairs:
            if not isinstance(value, Array):
                if one.raw or one.written:
                    raise TypeError(f"{one.name} must be an array, not {type(value).__name__}.")
            elif types.setdefault(one.kind, value.dtype) is not value.dtype:
                raise TypeError(f"{one.name} must be {types[one.kind]}, but is {value.dtype}. Convert it with astype.")
        for one, value in sorted(pairs, key=lambda pair: not hasattr(pair[1], "dtype")):
            if one.kind not in types:
                own = numpy.asarray(value if hasattr(value, "dtype") else as_number(value)).dtype
                types[one.kind] = as_dtype(own)
        for one in self._parameters:
            if one.kind not in types:
                raise TypeError(f"No input tells what type {one.kind} is. Pass {one.name} too.")
        if self._uses_float64 or any(types[one.kind] is float64 for one in self._parameters):
            tensors.require_float64(device)
        return types

    def _shape(self, values: Sequence[Any], size: int | None) -> tuple[int, ...]:
        pairs = [(one, value) for one, value in zip(self._parameters, values, strict=False) if not one.raw]
        shapes = [value.shape for _, value in pairs if isinstance(value, Array)]
        if (size is None) != bool(shapes):
            raise InvalidArgumentError("Give size= if, and only if, every array is raw.")
        if size is not None:
            return (settings.integer("size", size, 0, 2**56),)
        try:
            shape = numpy.broadcast_shapes(*shapes)
        except ValueError:
            raise InvalidArgumentError(f"The shapes {', '.join(map(str, shapes))} do not broadcast.") from None
        for one, value in pairs:
            if one.written and value.shape != shape:
                raise InvalidArgumentError(f"The output {one.name} has the shape {value.shape}, but needs {shape}.")
        return shape

    def _launch(self, device: Device, types: dict[str, DType], values: list[Any], shape: tuple[int, ...]) -> None:
        count = math.prod(shape)
        kinds, packed = ["user::Indexer"], word("q", count)
        if self._has_variables:
            values = [
                value if isinstance(value, Array) else full((), value, types[one.kind], device=device)
                for one, value in zip(self._parameters, values, strict=True)
            ]
        for one, value in zip(self._parameters, values, strict=True):
            if isinstance(value, Array):
                spread = value if one.raw or value.shape == shape else broadcast_to(value, shape)
                rank, data = _view(spread, self._has_variables)
                kind = f"user::View<{'' if one.written else 'const '}{_TYPE_NAMES[value.dtype.name]}, {rank}>"
            else:
                kind, data = _scalar(value, types[one.kind])
            kinds.append(kind)
            packed += data
        key = (device, *kinds, *(types[one.kind].name for one in self._parameters))
        if key not in self._loaded:
            self._loaded[key] = self._source(kinds, types).load(device)
        blocks = min(-(-count // (_THREADS * _ELEMENTS_PER_THREAD)), _MOST_BLOCKS)
        launch(self._loaded[key], [blocks], packed, [value for value in values if isinstance(value, Array)])

    def _source(self, kinds: list[str], types: dict[str, DType]) -> Source:
        names = {one.kind: _TYPE_NAMES[types[one.kind].name] for one in self._parameters}
        letters = "".join(f"typedef {name} {kind};\n" for kind, name in names.items() if len(kind) == 1)
        outside, inside = "const auto _ind = aw_args.a0;\n", ""
        for number, one in enumerate(self._parameters, 1):
            if one.raw:
                outside += f"const auto {one.name} = aw_args.a{number};\n"
            elif "View" not in kinds[number]:
                outside += f"const {names[one.kind]} {one.name} = aw_args.a{number};\n"
            else:
                declared = f"{names[one.kind]}&" if one.written else f"const {names[one.kind]}"
                inside += f"{declared} {one.name} = aw_args.a{number}[i];\n"
        before, operation, after = self._parts
        body = (
            f"{outside}{before};\n"
            f"for (long long i = blockIdx.x * {_THREADS}LL + threadIdx.x; i < _ind.size();"
            f" i += gridDim.x * {_THREADS}LL) {{\n{inside}{operation};\n}}\n{after};"
        )
        entry = f"launch_{identifier(self.name)}"
        halves = "".join(f"typedef {_TYPE_NAMES[name]} {name};\n" for name in ("float16", "bfloat16"))
        header = cuda_c.launch_header("elementwise.h", (_THREADS, 1, 1), kinds)
        return Source(cuda_c.wrapped(entry, header, halves + letters + self._preamble, body), entry, _THREADS)
