"""anywarp's profiler, with PyTorch's tensors and PyTorch's work."""

import importlib
import itertools
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import anywarp.tile.language as T
from anywarp import current_device
from anywarp.tile import profiler
from anywarp.tile.profiler import TensorSupplyType

__all__ = ["Profiler", "TensorSupplyType", "do_bench", "get_tensor_supply"]

# How TileLang times. Here it is always the mean over runs of many calls, with caches left warm.
_HINTS = [
    "backend",
    "n_warmup",
    "n_repeat",
    "_n_warmup",
    "_n_repeat",
    "fast_flush",
    "cache_size",
    "device",
    "early_stop_baseline",
]


def _made_up(shape: tuple[int, ...], dtype: str, supply: TensorSupplyType, seed: int) -> Any:
    """TileLang's Auto is Uniform, and its Normal has a mean of -1. Its examples' tolerances count on both."""
    kind = TensorSupplyType.Uniform if supply is TensorSupplyType.Auto else supply
    array = profiler.made_up(shape, dtype, kind, seed)
    if supply is TensorSupplyType.Normal and array.dtype.kind == "f":
        array -= 1
    on_host = array.to_device("cpu") if array.device.id.startswith("sim:") else array
    return importlib.import_module("torch").from_dlpack(on_host).view(T.dtype(dtype).as_torch())


def _await_all() -> None:
    current_device().synchronize()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _wall_clock(function: Callable[[], object], calls: int) -> float:
    """Events of anywarp's stream would miss the work of PyTorch's."""
    _await_all()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    _await_all()
    return 1000 * (time.perf_counter() - start)


def _own(options: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in options.items() if name not in _HINTS}
    return {"return_mode": "mean", "clock": _wall_clock} | kept


def do_bench(fn: Callable[[], object], warmup: float = 25, rep: float = 100, **options: Any) -> Any:
    """Milliseconds that a call takes."""
    return profiler.do_bench(fn, warmup, rep, **_own(options))


def get_tensor_supply(supply_type: TensorSupplyType = TensorSupplyType.Integer) -> Callable[[Any], Any]:
    """A function that makes up a tensor for one of a kernel's `params`."""
    seeds = itertools.count()

    def supply(parameter: Any) -> Any:
        *outer, last = map(int, parameter.shape)
        shape = (*outer, last // 2 if parameter.dtype.bits == 4 else last)
        return _made_up(shape, parameter.dtype, supply_type, next(seeds))

    return supply


class Profiler(profiler.Profiler):
    make_up = staticmethod(_made_up)

    def _get_inputs(self, dynamic_symbolic_constraints: Mapping[str, int] | None = None) -> list[Any]:
        return self.inputs(dynamic_symbolic_constraints)

    def do_bench(
        self,
        func: Callable[..., object] | None = None,
        warmup: float = 25,
        rep: float = 100,
        input_tensors: Sequence[Any] | None = None,
        **options: Any,
    ) -> Any:
        sizes = options.pop("dynamic_symbolic_constraints", None)
        inputs = self.inputs(sizes) if input_tensors is None else input_tensors
        return super().do_bench(func, warmup, rep, inputs, **_own(options))

    def assert_allclose(
        self,
        reference_program: Callable[..., Any],
        input_tensors: Sequence[Any] | None = None,
        atol: float = 1e-2,
        rtol: float = 1e-2,
        max_mismatched_ratio: float = 0.01,
    ) -> None:
        super().assert_allclose(reference_program, input_tensors, atol, rtol, max_mismatched_ratio)

    def manual_assert_close(
        self, reference_program: Callable[..., Any], input_tensors: Sequence[Any] | None, manual_check_prog: Any
    ) -> None:
        manual_check_prog(*self.outputs(reference_program, input_tensors))

    def run_once(self, func: Callable[..., Any] | None = None) -> Any:
        return (func or self.kernel)(*self.inputs())

    @property
    def func(self) -> Any:
        return self.kernel

    def __call__(self, *arguments: Any) -> Any:
        return self.kernel(*arguments)
