"""anywarp's autotuner as TileLang's decorator and as its class."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from anywarp import tile

from .env import is_cache_enabled
from .jit import JITImpl

__all__ = ["AutoTuner", "AutotuneResult", "autotune", "set_autotune_inputs"]

_inputs: ContextVar[Sequence[Any] | None] = ContextVar("inputs", default=None)
_FIELDS = [field.name for field in dataclasses.fields(tile.Trial)]


@contextlib.contextmanager
def set_autotune_inputs(*tensors: Any) -> Iterator[None]:
    """Kernels that are tuned in this block are tried on these tensors."""
    token = _inputs.set(tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors)
    try:
        yield
    finally:
        _inputs.reset(token)


class _Trial(tile.Trial):
    def inputs(self, kernel: tile.Kernel) -> Sequence[Any]:
        return _inputs.get() or super().inputs(kernel)

    def uses_cache(self) -> bool:
        return is_cache_enabled()


def _trial(options: dict[str, Any]) -> _Trial:
    """TileLang's other options say how its search spends its time."""
    own = {name: options[name] for name in _FIELDS if name in options}
    return dataclasses.replace(_Trial(max_mismatched_ratio=0.01), **own)


class _Tuned(tile.Tuned):
    def _candidates(self, configs: list[dict[str, Any]], named: dict[str, Any]) -> list[dict[str, Any]]:
        """If a call gives any of the settings, TileLang tunes nothing, and the others keep their defaults."""
        given = {name: named[name] for name in configs[0] if name in named}
        return [given] if given else super()._candidates(configs, named)


def autotune(*, configs: Any, **options: Any) -> Callable[[JITImpl], tile.Tuned]:
    return lambda jitted: _Tuned(jitted, configs, _trial(options))


class AutotuneResult(NamedTuple):
    latency: float | None
    config: dict[str, Any]
    ref_latency: float | None
    libcode: str
    func: Any
    kernel: tile.Kernel


class AutoTuner:
    """Of a function that takes the settings and returns a T.prim_func."""

    def __init__(self, fn: Callable[..., Any], configs: Any) -> None:
        self._function, self._configs = fn, configs
        self._compiling: dict[str, Any] = {}
        self._profiling: dict[str, Any] = {}

    @classmethod
    def from_kernel(cls, kernel: Callable[..., Any], configs: Any) -> "AutoTuner":
        return cls(kernel, configs)

    def set_compile_args(self, out_idx: Any = None, target: Any = None, **options: Any) -> "AutoTuner":
        self._compiling = {"out_idx": out_idx, "target": target, **options}
        return self

    def set_profile_args(self, **options: Any) -> "AutoTuner":
        self._profiling = options
        return self

    def run(self, warmup: float = 25, rep: float = 100, **_: Any) -> AutotuneResult:
        trial = _trial(self._profiling | {"warmup": warmup, "rep": rep})
        best = tile.Tuned(JITImpl(self._function, **self._compiling), self._configs, trial).compile()
        return AutotuneResult(best.latency, best.config, best.ref_latency, best.get_kernel_source(), best.program, best)
