"""anywarp's kernels under TileLang's names. What they make up or return is PyTorch's."""

import functools
import importlib
from collections.abc import Callable, Iterable
from typing import Any

from anywarp import tile

from .profiler import Profiler


class JITKernel(tile.Kernel):
    profiler_type = Profiler

    def __class_getitem__(cls, _: object) -> type["JITKernel"]:
        return cls

    def _like(self, foreign: list[Any], has_tensors: bool) -> Any:
        return super()._like(foreign, has_tensors) if has_tensors else importlib.import_module("torch").empty(0)

    def get_kernel_source(self, architecture: str | None = None, kernel_only: bool = True) -> str:
        return super().get_kernel_source(architecture)

    @property
    def kernel_source(self) -> str:
        return self.get_kernel_source()

    def show_source(self, which: str = "kernel") -> None:
        print(self.kernel_source)

    print_source_code = show_source

    def run_once(self, func: Callable[..., Any] | None = None) -> Any:
        return (func or self)(*self.get_profiler().inputs())

    def get_tuner_result(self) -> dict[str, Any]:
        return {"latency": self.latency, "config": self.config, "ref_latency": self.ref_latency}


class JITImpl(tile.Jitted):
    kernel_type = JITKernel

    def get_tir(self, *arguments: Any, **keywords: Any) -> Any:
        return self.compile(*arguments, **keywords).program

    def par_compile(self, configs: Iterable[Any], num_workers: int | None = None) -> list[tile.Kernel]:
        """Of dicts or tuples of arguments. Each kernel is compiled at its first call."""
        return [self.compile(**one) if isinstance(one, dict) else self.compile(*one) for one in configs]

    def get_kernel_source(self, *arguments: Any, **keywords: Any) -> str:
        return self.compile(*arguments, **keywords).get_kernel_source()


def jit(func: Callable[..., Any] | None = None, **options: Any) -> Any:
    return functools.partial(JITImpl, **options) if func is None else JITImpl(func, **options)


def compile(func: Any, out_idx: Any = None, execution_backend: Any = None, target: Any = None, **options: Any) -> Any:
    return JITKernel(func, out_idx, target, **options)


def par_compile(funcs: Iterable[Any], *arguments: Any, num_workers: int | None = None, **options: Any) -> list[Any]:
    """Each is compiled at its first call."""
    return [compile(func, *arguments, **options) for func in funcs]
