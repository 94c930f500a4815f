"""A kernel made of what happens to one element."""

import math
import re
import struct
from collections.abc import Sequence
from typing import Any

from .. import settings
from ..arrays.core import Array, empty
from ..arrays.creation import full
from ..arrays.devices import Device, Stream
from ..arrays.dtypes import DType
from ..arrays.shapes import broadcast_to
from ..errors import InvalidArgumentError
from . import cuda_c, declarations, includes
from .loading import Source, identifier, launch, word
from .options import parsed
from .parameters import Signature, axes_bytes, broadcast_shape, merged, read_scalar, scalar

_THREADS = 256
_ELEMENTS_PER_THREAD = 2  # fewer blocks to start; more would leave small arrays too few threads
_MOST_BLOCKS = 1 << 22  # HIP counts a grid in threads, with 32 bits
_USUAL_AXES = 8
_ASKS_FOR_AXES = re.compile(r"\b(?:shape|strides|get)\s*\(|\bndim\b|\b_raw_")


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
        self._signature = Signature(name, in_params, out_params, reserved="i")
        self.name, self.operation, self.nin, self.nout = name, operation, self._signature.nin, self._signature.nout
        self.reduce_dims, self.no_return, self.return_tuple = reduce_dims, no_return, return_tuple
        macros, folders = parsed(options)
        self._preamble = macros + includes.marked(preamble, "preamble", folders)
        self._parts = [
            includes.marked(code, file, folders)
            for code, file in ((loop_prep, "loop_prep"), (operation, "operation"), (after_loop, "after_loop"))
        ]
        self._loaded: dict[tuple[Any, ...], int] = {}
        text = ";\n".join([self._preamble, *self._parts])
        self._uses_float64 = declarations.uses_float64(text)
        # Each compiled kernel has its own copy of such variables, so only the types may then choose the kernel.
        self._has_variables = declarations.has_variables(text)
        self._keeps_axes = bool(_ASKS_FOR_AXES.search(declarations.bare(text)))

    def __call__(
        self, *args: Any, size: int | None = None, stream: Stream | None = None, block_size: int = _THREADS
    ) -> Any:
        """Takes the inputs, or those and the outputs. `size` is the number of elements, if no argument tells it."""
        if stream is not None:
            with stream:
                return self(*args, size=size, block_size=block_size)
        values, device = self._signature.values_of(args)
        types, shape = self._signature.types(values, device, self._uses_float64), self._shape(values, size)
        values += [empty(shape, types[one.kind], device=device) for one in self._signature.parameters[len(values) :]]
        self._launch(device, types, values, shape, settings.integer("block_size", block_size, 1, 1024))
        results = self._signature.results(args, values)
        return None if self.no_return else results[0] if len(results) == 1 and not self.return_tuple else results

    def _shape(self, values: Sequence[Any], size: int | None) -> tuple[int, ...]:
        pairs = [(one, value) for one, value in zip(self._signature.parameters, values, strict=False) if not one.raw]
        shapes = [value.shape for _, value in pairs if isinstance(value, Array)]
        if size is None and not shapes and not any(one.raw for one in self._signature.parameters):
            return ()
        if (size is None) != bool(shapes):
            raise InvalidArgumentError("Give size= if, and only if, every array is raw.")
        if size is not None:
            return (settings.integer("size", size, 0, 2**56),)
        shape = broadcast_shape(shapes)
        for one, value in pairs:
            if one.written and value.shape != shape:
                raise InvalidArgumentError(f"The output {one.name} has the shape {value.shape}, but needs {shape}.")
        return shape

    def _view(self, array: Array, element: str) -> tuple[str, bytes]:
        """The type and the bytes of its View."""
        dense = array.is_contiguous and not self._has_variables
        shape, strides = list(array.shape), list(array.strides)
        if self._has_variables and not self._keeps_axes:  # one View must serve every layout
            missing = max(_USUAL_AXES - array.ndim, 0)
            shape, strides = [1] * missing + shape, [0] * missing + strides
        elif not self._keeps_axes:
            shape, strides = ([], []) if dense else merged(shape, strides)
        kind = f"user::View<{element}, {len(shape)}, {int(dense)}>"
        return kind, struct.pack("Pq", array.data_ptr, array.size) + axes_bytes(shape, strides)

    def _launch(
        self, device: Device, types: dict[str, DType], values: list[Any], shape: tuple[int, ...], threads: int
    ) -> None:
        count, parameters = math.prod(shape), self._signature.parameters
        indexed = shape if self._keeps_axes else ()
        kinds, packed = [f"user::Indexer<{len(indexed)}>"], word("q", count) + axes_bytes(indexed, [0] * len(indexed))
        if self._has_variables:
            threads = _THREADS
            values = [
                value if isinstance(value, Array) else full((), value, types[one.kind], device=device)
                for one, value in zip(parameters, values, strict=True)
            ]
        for one, value in zip(parameters, values, strict=True):
            if isinstance(value, Array):
                spread = value if one.raw or value.shape == shape else broadcast_to(value, shape)
                kind, data = self._view(spread, one.element(types))
            else:
                kind, data = scalar(value, types[one.kind])
            kinds.append(kind)
            packed += data
        key = (device, threads, *kinds, *types.values())
        if key not in self._loaded:
            self._loaded[key] = self._source(kinds, types, threads).load(device)
        blocks = min(-(-count // (threads * _ELEMENTS_PER_THREAD)), _MOST_BLOCKS * _THREADS // max(threads, _THREADS))
        launch(self._loaded[key], [blocks], packed, [value for value in values if isinstance(value, Array)])

    def _source(self, kinds: list[str], types: dict[str, DType], threads: int) -> Source:
        outside, inside = "auto _ind = aw_args.a0.cursor();\n", ""
        for number, one in enumerate(self._signature.parameters, 1):
            member = f"aw_args.a{number}"
            if one.raw:
                outside += f"const auto {one.name} = {member};\n"
            elif "View" not in kinds[number]:
                outside += f"{one.declared(types)} = {read_scalar(member, types[one.kind])};\n"
            else:
                outside += f"const auto _raw_{one.name} = {member};\n" if self._keeps_axes else ""
                inside += f"{one.declared(types)} = {member}[i];\n"
        before, operation, after = self._parts
        body = (
            f"{outside}{before};\n"
            f"for (long long i = blockIdx.x * {threads}LL + threadIdx.x; i < _ind.size();"
            f" i += gridDim.x * {threads}LL) {{\n_ind.set(i);\n{inside}{operation};\n}}\n{after};"
        )
        entry = f"launch_{identifier(self.name)}"
        header = cuda_c.launch_header("elementwise.h", (threads, 1, 1), kinds)
        users = self._signature.typedefs(types) + self._preamble
        return Source(cuda_c.wrapped(entry, header, cuda_c.with_complex(users, body), body), entry, threads)
