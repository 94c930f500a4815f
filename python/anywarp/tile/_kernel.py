"""A program that can be called: it checks the tensors of a call, and compiles for their device."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ..arrays.core import Array, as_number, empty
from ..arrays.devices import Device, current_device
from ..errors import InvalidArgumentError
from ..kernels import tensors
from ..kernels.cuda_c import STRUCT_CODES
from ..kernels.loading import launch, target_of, word
from ._reports import report
from ._sizes import Given, Sizes, sizes_of_call
from ._tensors import allocate, as_array, device_for, made_dense, returned
from .ir.nodes import Buffer, Launch, Program, Var
from .ir.types import VECTOR_BYTES
from .ir.walk import sizes_of, stores, used_by, written_by
from .profiler import Profiler, TensorSupplyType
from .tracing.messages import MOST_RECORDS
from .tracing.values import DType, Tensor
from .writing.source import Written, write_source

_logger = logging.getLogger("anywarp")
_KINDS_OF_TARGET = ("auto", "cuda", "hip", "maca", "musa")  # TileLang's; the tensors tell which card is meant
_MOST_WORKSPACE_BYTES = 256 << 20
# TileLang's options for its own compiler. None changes a result, and none has an effect here.
_HINTS = ("execution_backend", "pass_configs", "compile_flags", "verbose", "target_host", "debug_root_path")


def accept_options(options: dict[str, Any]) -> None:
    if unknown := [name for name in options if name not in _HINTS]:
        raise TypeError(f"There is no option {unknown[0]}.")


def device_of_target(target: Any) -> Device | None:
    """None for a kind of card, such as "cuda", "hip -mcpu=gfx942" or {"kind": "cuda", "arch": "sm_90"}."""
    target = target.get("kind") if isinstance(target, Mapping) else target
    return None if target is None or str(target).partition(" ")[0] in _KINDS_OF_TARGET else Device(target)


class Parameter(NamedTuple):
    dtype: DType
    shape: list[Any]  # empty for a number


class Kernel:
    """What `compile` and `jit` give. The parameters at `out_idx` are allocated by each call, and returned."""

    profiler_type: ClassVar[type[Profiler]] = Profiler

    def __init__(
        self,
        program: Program,
        out_idx: int | Sequence[int] | None = None,
        target: Any = None,
        execution_backend: str | None = None,
        **options: Any,
    ) -> None:
        accept_options(options)
        if not isinstance(program, Program):
            raise TypeError(f"A function under @T.prim_func is needed, not {type(program).__name__}.")
        self.program = program
        self.results = program.results if out_idx is None else self._chosen(out_idx)
        self.inputs = [one for one in program.parameters if one not in self.results]
        self.config: dict[str, Any] = {}  # what the autotuner chose
        self.latency: float | None = None  # ...and measured, in milliseconds
        self.ref_latency: float | None = None  # of its reference
        self._target = self._device = device_of_target(target)
        self._sizes = sizes_of(program)
        body = tuple(statement for one in program.launches for statement in one.body)
        self._used, self._written = used_by(body), written_by(body)
        self._in_words = {one.target.buffer.root for one in stores(body) if one.atomic or one.target.buffer.is_packed}
        self._has_float64 = any(one.dtype == "float64" for one in [*program.parameters, *self._used])
        self._sizes_of_call = functools.lru_cache(256)(functools.partial(sizes_of_call, program, self.results))
        self._loaded: dict[tuple[Any, ...], list[tuple[Written, int]]] = {}
        self._last: list[Written] = []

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

    @property
    def params(self) -> list[Parameter]:
        return [
            Parameter(DType(one.dtype), list(Tensor(one).shape) if isinstance(one, Buffer) else [])
            for one in self.program.parameters
        ]

    @property
    def out_idx(self) -> list[int]:
        return list(map(self.program.parameters.index, self.results))

    def __call__(self, *arguments: Any) -> Any:
        """Takes arrays, or DLPack tensors of one library. Results come in that library's type."""
        if len(arguments) != len(self.inputs):
            names = ", ".join(one.name for one in self.inputs)
            raise TypeError(f"{self.program.name} takes {len(self.inputs)} arguments ({names}), not {len(arguments)}.")
        given = dict(zip(self.inputs, arguments, strict=True))
        foreign = {
            one: value
            for one, value in given.items()
            if isinstance(one, Buffer) and (value is not None or one in self._used)
        }
        arrays = {one: as_array(value, one in self._written, one.dtype) for one, value in foreign.items()}
        device = device_for(foreign, arrays, self._target if arrays else self._device)
        scalars = {one: as_number(value) for one, value in given.items() if isinstance(one, Var)}
        shapes = tuple(Given(one, array.shape, array.dtype) for one, array in arrays.items())
        sizes = self._sizes_of_call(shapes, tuple(scalars.items()))
        made = {one: allocate(shape, one.dtype, device) for one, shape in sizes.made.items()}
        dense = made_dense(arrays, device, self._in_words)
        self._run(device, dense | made, scalars, sizes)
        for one in self._written:
            if one in arrays and dense[one] is not arrays[one]:
                arrays[one][...] = dense[one].to_device(arrays[one].device)
        like = self._like([value for value in foreign.values() if not isinstance(value, Array)], bool(foreign))
        if like is not None and not self.results:
            tensors.order_after(list(foreign.values()), list(arrays.values()))
        results = [returned(made[one], one, like) for one in self.results]
        return None if not results else results[0] if len(results) == 1 else results

    def _like(self, foreign: list[Any], has_tensors: bool) -> Any:
        """A tensor of the library in whose type the results come, or None for arrays."""
        return foreign[0] if foreign else None

    def _run(self, device: Device, arrays: dict[Buffer, Array], scalars: dict[Var, Any], sizes: Sizes) -> None:
        numbers = scalars | sizes.dynamic
        if log := self.program.log:
            arrays[log[0]].fill(0)
        packed = b"".join(
            word(STRUCT_CODES[one.dtype], numbers[one])
            if isinstance(one, Var)
            else word("P", arrays[one].data_ptr if one in arrays else 0)
            for one in [*self.program.parameters, *self.program.scratch, *self._sizes]
        )
        for traced_grid, (written, handle) in zip(sizes.grids, self._load(device, numbers), strict=True):
            grid = written.grid or traced_grid
            if written.overflow:
                _launch_in_waves(handle, math.prod(grid), packed, list(arrays.values()), written.overflow_bytes, device)
            else:
                launch(handle, grid, packed or bytes(8), list(arrays.values()))
        if log:
            count, failure = arrays[log[0]].tolist()
            report(self.program, count, failure, arrays[log[1]][: min(count, MOST_RECORDS)].tolist())

    def _load(self, device: Device, numbers: dict[Var, Any]) -> list[tuple[Written, int]]:
        known = {size: math.gcd(numbers[size], VECTOR_BYTES) for size in self._sizes}
        key = (device, *known.values())
        if key not in self._loaded:
            if self._has_float64:
                tensors.require_float64(device)
            self._last = self.sources(device, known)
            self._loaded[key] = [(written, written.source.load(device)) for written in self._last]
            for one, written in zip(self.program.launches, self._last, strict=True):
                _warn_of_overflow(one, written, device)
        self._device = device
        return self._loaded[key]

    def sources(self, place: Device | str, known: dict[Var, int] | None = None) -> list[Written]:
        """One for each launch, on a device or an architecture."""
        known = known or dict.fromkeys(self._sizes, VECTOR_BYTES)
        return [write_source(self.program, one, target_of(place), known) for one in self.program.launches]

    def get_kernel_source(self, architecture: str | None = None) -> str:
        """The C++ that was compiled last or would be, or that for an architecture such as "gfx942"."""
        sources = self.sources(architecture) if architecture else self._last or self.sources(self.device)
        return "\n".join(written.source.text for written in sources)

    def compile_for(self, architecture: str) -> dict[str, Any]:
        """With the vendor's compiler and no card. Gives registers, spill_bytes and shared_bytes, where it tells.

        Each is the largest of the function's kernels.
        """
        reports = [written.source.compile_for(architecture) for written in self.sources(architecture)]
        return {key: max((one[key] for one in reports), key=lambda value: value or 0) for key in reports[0]}

    def get_profiler(self, tensor_supply_type: TensorSupplyType = TensorSupplyType.Auto) -> Profiler:
        return self.profiler_type(self, tensor_supply_type)


def _launch_in_waves(handle: int, blocks: int, packed: bytes, arrays: list[Array], each: int, device: Device) -> None:
    """Each block of a wave has that many bytes of one workspace."""
    at_once = max(min(blocks, _MOST_WORKSPACE_BYTES // each), 1)
    workspace = empty(at_once * each, "uint8", device=device)
    for first in range(0, blocks, at_once):
        more = word("P", workspace.data_ptr) + word("q", first)
        launch(handle, [min(at_once, blocks - first)], packed + more, [*arrays, workspace])


def _warn_of_overflow(one: Launch, written: Written, device: Device) -> None:
    if written.overflow:
        _logger.warning(
            "%s:%d: The shared memory of %s has no room for %s. Global memory stands in, which is slower. "
            "Smaller tiles would fit.",
            *one.where[:2],
            device,
            ", ".join(written.overflow),
        )
