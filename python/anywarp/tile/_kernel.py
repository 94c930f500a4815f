"""A program that can be called: it checks the tensors of a call, and compiles for their device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..arrays.core import Array, as_number, empty
from ..arrays.devices import Device, current_device
from ..arrays.dlpack import handed_back
from ..errors import InvalidArgumentError
from ..kernels import tensors
from ..kernels.cuda_c import STRUCT_CODES
from ..kernels.loading import Source, launch, target_of, word
from ._arithmetic import evaluate
from ._ir import Buffer, Program, Var, used_by, written_by
from ._placement import VECTOR_BYTES
from ._profiler import Profiler, TensorSupplyType
from ._source import write_source

_KINDS_OF_TARGET = ("auto", "cuda", "hip", "maca", "musa")  # TileLang's; the tensors tell which card is meant


class Kernel:
    """What `compile` and `jit` give. The parameters at `out_idx` are allocated by each call, and returned."""

    def __init__(
        self,
        program: Program,
        out_idx: int | Sequence[int] | None = None,
        target: Any = None,
        execution_backend: str | None = None,  # how TileLang would call it; there is one way here
    ) -> None:
        if not isinstance(program, Program):
            raise TypeError(f"A function under @T.prim_func is needed, not {type(program).__name__}.")
        self.program = program
        self.results = program.results if out_idx is None else self._chosen(out_idx)
        self.inputs = [one for one in program.parameters if one not in self.results]
        self.config: dict[str, Any] = {}  # what the autotuner chose
        self.latency: float | None = None  # ...and measured, in milliseconds
        self._device = None if target is None or target in _KINDS_OF_TARGET else Device(target)
        self._sizes = program.sizes
        self._written = written_by(program.body)
        self._has_float64 = any(one.dtype == "float64" for one in [*program.parameters, *used_by(program.body)])
        self._loaded: dict[tuple[Any, ...], int] = {}
        self._last: Source | None = None

    def _chosen(self, out_idx: int | Sequence[int]) -> list[Buffer]:
        parameters = self.program.parameters
        places = [out_idx] if isinstance(out_idx, int) else list(out_idx)
        chosen = [parameters[place] for place in places if -len(parameters) <= place < len(parameters)]
        buffers = list(dict.fromkeys(one for one in chosen if isinstance(one, Buffer)))
        if len(buffers) < len(places):
            raise InvalidArgumentError(
                f"out_idx is {out_idx}. It must name tensors among {len(parameters)} parameters."
            )
        return buffers

    @property
    def device(self) -> Device:
        """Where it ran last, or else where it would run."""
        return self._device or current_device()

    def __call__(self, *arguments: Any) -> Any:
        """Takes arrays, or DLPack tensors of one library. Results come in that library's type."""
        if len(arguments) != len(self.inputs):
            names = ", ".join(one.name for one in self.inputs)
            raise TypeError(f"{self.program.name} takes {len(self.inputs)} arguments ({names}), not {len(arguments)}.")
        given = dict(zip(self.inputs, arguments, strict=True))
        foreign = {one: value for one, value in given.items() if isinstance(one, Buffer)}
        arrays = {one: tensors.shared(value, one in self._written) for one, value in foreign.items()}
        device = tensors.device_of(list(arrays.values())) if arrays else self.device
        numbers = self._numbers(arrays, {one: as_number(value) for one, value in given.items() if isinstance(one, Var)})
        made = {one: empty(self.shape_of(one, numbers), one.dtype, device=device) for one in self.results}
        dense = {one: array if _is_dense(array) else array.copy() for one, array in arrays.items()}
        self._launch(device, dense | made, numbers)
        for one in self._written:
            if one in dense and dense[one] is not arrays[one]:
                arrays[one][...] = dense[one]
        like = next((value for value in foreign.values() if not isinstance(value, Array)), None)
        if like is not None and not made:
            tensors.order_after(list(foreign.values()), list(arrays.values()))
        results = [array if like is None else handed_back(array, like) for array in made.values()]
        return None if not results else results[0] if len(results) == 1 else results

    def shape_of(self, buffer: Buffer, numbers: dict[Var, Any]) -> tuple[int, ...]:
        try:
            return tuple(evaluate(size, numbers) for size in buffer.shape)
        except KeyError as missing:
            raise InvalidArgumentError(
                f"No given tensor tells the size {missing.args[0].name} of {buffer.name}."
            ) from None

    def _numbers(self, arrays: dict[Buffer, Array], numbers: dict[Var, Any]) -> dict[Var, Any]:
        """Adds the sizes that the arrays tell, and checks the arrays."""
        for buffer, array in arrays.items():
            for size, length in zip(buffer.shape, array.shape, strict=False):
                if isinstance(size, Var):
                    numbers.setdefault(size, length)
        for buffer, array in arrays.items():
            shape = self.shape_of(buffer, numbers) if array.ndim == len(buffer.shape) else f"{len(buffer.shape)} axes"
            if (array.shape, array.dtype.name) != (shape, buffer.dtype):
                raise InvalidArgumentError(
                    f"{buffer.name} of {self.program.name} must be {buffer.dtype} of {shape}, "
                    f"but is {array.dtype} of {array.shape}."
                )
        return numbers

    def _launch(self, device: Device, arrays: dict[Buffer, Array], numbers: dict[Var, Any]) -> None:
        packed = b"".join(
            word("P", arrays[one].data_ptr) if isinstance(one, Buffer) else word(STRUCT_CODES[one.dtype], numbers[one])
            for one in [*self.program.parameters, *self._sizes]
        )
        known = {size: math.gcd(numbers[size], VECTOR_BYTES) for size in self._sizes}
        key = (device, *known.values())
        if key not in self._loaded:
            if self._has_float64:
                tensors.require_float64(device)
            self._last = write_source(self.program, target_of(device), known)
            self._loaded[key] = self._last.load(device)
        self._device = device
        grid = [max(evaluate(size, numbers), 0) for size in self.program.grid]
        launch(self._loaded[key], grid, packed or bytes(8), list(arrays.values()))

    def _source_for(self, place: Device | str) -> Source:
        return write_source(self.program, target_of(place), dict.fromkeys(self._sizes, VECTOR_BYTES))

    def get_kernel_source(self, architecture: str | None = None) -> str:
        """The C++ that was compiled last or would be, or that for an architecture such as "gfx942"."""
        return (self._source_for(architecture) if architecture else self._last or self._source_for(self.device)).text

    def compile_for(self, architecture: str) -> dict[str, Any]:
        """With the vendor's compiler and no card. Gives registers, spill_bytes and shared_bytes, where it tells."""
        return self._source_for(architecture).compile_for(architecture)

    def get_profiler(self, tensor_supply_type: TensorSupplyType = TensorSupplyType.Auto) -> Profiler:
        return Profiler(self, tensor_supply_type)


def _is_dense(array: Array) -> bool:
    return array.is_contiguous and array.data_ptr % VECTOR_BYTES == 0
