"""Times kernels, and compares them with a reference."""

import enum
import math
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy

from ..arrays.core import Array
from ..arrays.creation import asarray, full
from ..arrays.devices import Device, Event, current_device
from ..errors import InvalidArgumentError
from ..random import default_rng
from ._sizes import array_shape
from ._tensors import as_array, is_torchs
from .ir.nodes import Buffer, Var
from .ir.types import SMALL_FLOATS, array_type, is_float
from .ir.walk import variables

_ROUNDS = 5
# The codes of -2, -1, 0, 1 and 2.
_CODES = {
    "float4_e2m1fn": (0xC, 0xA, 0, 0x2, 0x4),
    "float8_e4m3fn": (0xC0, 0xB8, 0, 0x38, 0x40),
    "float8_e5m2": (0xC0, 0xBC, 0, 0x3C, 0x40),
    "float8_e4m3fnuz": (0xC8, 0xC0, 0, 0x40, 0x48),
    "float8_e5m2fnuz": (0xC4, 0xC0, 0, 0x40, 0x44),
    "float8_e8m0fnu": (125, 126, 127, 127, 128),  # which has only powers of two
    "int4": (14, 15, 0, 1, 2),
    "uint4": (2, 1, 0, 1, 2),
}
_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "median": statistics.median,
    "mean": statistics.fmean,
    "min": min,
    "max": max,
}


class TensorSupplyType(enum.Enum):
    """What made-up tensors hold. Auto is Normal for floats of 16 bits or more, and Integer for the rest."""

    Auto = enum.auto()
    Integer = enum.auto()  # -2 to 2
    Uniform = enum.auto()  # -1 to 1
    Normal = enum.auto()
    Randn = enum.auto()
    Zero = enum.auto()
    One = enum.auto()


class Profiled(Protocol):
    """What a profiler needs of a kernel."""

    inputs: list[Buffer | Var]
    results: list[Buffer]

    @property
    def device(self) -> Device: ...
    def __call__(self, *arguments: Any) -> Any: ...


def time_calls(function: Callable[[], object], calls: int) -> float:
    """Milliseconds, on the current device. Another library's work counts until its results are ready."""
    start, results = Event(current_device()).record(), None
    for _ in range(calls):
        results = function()
    for result in _listed(results):
        if hasattr(result, "__dlpack__"):
            as_array(result)  # our stream waits for it
    return start.elapsed_time(Event(current_device()).record())


def do_bench(
    function: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    *,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "median",
    clock: Callable[[Callable[[], object], int], float] = time_calls,
) -> Any:
    """Milliseconds that a call takes on the current device: the median of five runs of about `rep` ms in all."""
    if return_mode not in _SUMMARIES:
        raise InvalidArgumentError(f"return_mode is {return_mode!r}. Choose from {', '.join(_SUMMARIES)}.")

    def timed(calls: float) -> float:
        return max(clock(function, max(int(calls), 1)) / max(int(calls), 1), 1e-4)

    function()  # which compiles
    times = [timed(1)]
    if times[0] < rep:
        each = timed(warmup / times[0])
        times = [timed(rep / _ROUNDS / each) for _ in range(_ROUNDS)]
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    found = numpy.quantile(times, quantiles).tolist()
    return found[0] if len(found) == 1 else found


def made_up(shape: tuple[int, ...], dtype: str, supply: TensorSupplyType, seed: int) -> Array:
    """On the current device."""
    generator = default_rng(seed)
    constant = {TensorSupplyType.Zero: 0, TensorSupplyType.One: 1}.get(supply)
    if dtype in _CODES:
        places = numpy.random.default_rng(seed).integers(0, 5, (2, *shape))
        low, high = numpy.array(_CODES[dtype], "uint8")[places if constant is None else places * 0 + 2 + constant]
        return asarray((low if dtype in SMALL_FLOATS[1:] else low | high << 4).view(array_type(dtype)))
    if constant is not None:
        return full(shape, constant, dtype)
    if supply is TensorSupplyType.Integer or not is_float(dtype):
        low, high = (0, 2) if dtype == "bool" else (0, 3) if dtype.startswith("u") else (-2, 3)
        return generator.integers(low, high, shape).astype(dtype)
    if supply is TensorSupplyType.Uniform:
        return (generator.random(shape, "float32") * 2 - 1).astype(dtype)
    return generator.standard_normal(shape, "float32").astype(dtype)


class Profiler:
    make_up = staticmethod(made_up)

    def __init__(self, kernel: Profiled, supply: TensorSupplyType) -> None:
        self.kernel, self.supply = kernel, supply

    def inputs(self, sizes: Mapping[str, int] | None = None) -> list[Any]:
        """Seeded, on the kernel's device. `sizes` has those of T.dynamic, by name."""
        buffers = [one for one in self.kernel.inputs if isinstance(one, Buffer)]
        unknown = variables(size for buffer in buffers for size in buffer.shape)
        if len(buffers) < len(self.kernel.inputs) or any(var.name not in (sizes or {}) for var in unknown):
            raise InvalidArgumentError(
                "Numbers and dynamic sizes cannot be made up. Pass input_tensors, or give the tuner a supply_prog."
            )
        numbers = {var: (sizes or {})[var.name] for var in unknown}
        with self.kernel.device:
            return [
                self.make_up(array_shape(buffer, numbers), buffer.dtype, self.supply, seed)
                for seed, buffer in enumerate(buffers)
            ]

    def do_bench(
        self,
        func: Callable[..., object] | None = None,
        warmup: float = 25,
        rep: float = 100,
        input_tensors: Sequence[Any] | None = None,
        **options: Any,
    ) -> Any:
        """Milliseconds that the kernel takes, or `func` on the same inputs. The options are those of do_bench."""
        inputs = self.inputs() if input_tensors is None else input_tensors
        self.kernel(*inputs)  # which tells their device
        with self.kernel.device:
            return do_bench(lambda: (func or self.kernel)(*inputs), warmup, rep, **options)

    def outputs(
        self, reference: Callable[..., Any], inputs: Sequence[Any] | None = None
    ) -> tuple[list[Any], list[Any]]:
        """The kernel's, and those of the reference, which takes the same inputs."""
        if not self.kernel.results:
            raise InvalidArgumentError("The kernel returns nothing to compare. Give it out_idx.")
        inputs = self.inputs() if inputs is None else inputs
        expected, found = (function(*inputs) for function in (reference, self.kernel))
        return _listed(found), _listed(expected)

    def assert_allclose(
        self,
        reference_program: Callable[..., Any],
        input_tensors: Sequence[Any] | None = None,
        atol: float = 1e-2,
        rtol: float = 1e-2,
        max_mismatched_ratio: float = 0,
    ) -> None:
        for found, expected in zip(*self.outputs(reference_program, input_tensors), strict=True):
            assert_close(found, expected, rtol, atol, max_mismatched_ratio)


def assert_close(found: Any, expected: Any, rtol: float, atol: float, max_mismatched_ratio: float = 0) -> None:
    if is_torchs(found) and is_torchs(expected):  # where they are, since the host takes seconds for large ones
        library, ours, theirs = sys.modules["torch"], found.double(), expected.to(found.device).double()
    else:
        library, ours, theirs = numpy, _on_host(found), _on_host(expected)
    if ours.shape == theirs.shape:
        mismatched = library.count_nonzero(~library.isclose(ours, theirs, rtol, atol, equal_nan=True))
        if int(mismatched) <= max_mismatched_ratio * math.prod(ours.shape):
            return
    numpy.testing.assert_allclose(_on_host(found), _on_host(expected), rtol, atol)


def _on_host(tensor: Any) -> Any:
    if "float8" in str(getattr(tensor, "dtype", "")):  # PyTorch's, whose values count and not their bits
        tensor = tensor.float()
    return numpy.asarray(as_array(tensor).get() if hasattr(tensor, "__dlpack__") else tensor, float)


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]
