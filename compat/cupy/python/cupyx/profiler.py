"""Times a function on the host and on the current device."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

import anywarp
from cupy import _missing

__getattr__ = _missing.refusing(__name__)


@dataclasses.dataclass(repr=False)
class Timings:
    name: str
    cpu_times: NDArray[Any]  # in seconds
    gpu_times: NDArray[Any]  # [1, repeats]

    def __repr__(self) -> str:
        sides = (("CPU", self.cpu_times * 1e6), ("GPU", self.gpu_times * 1e6))
        return f"{self.name}: " + "   ".join(f"{side}: {us.mean():.3f} us +/- {us.std():.3f}" for side, us in sides)


def benchmark(
    func: Callable[..., object],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    n_repeat: int = 10000,
    *,
    name: str | None = None,
    n_warmup: int = 10,
    max_duration: float = math.inf,
) -> Timings:
    for _ in range(n_warmup):
        func(*args, **kwargs or {})
    start, end, on_host, on_device = anywarp.Event(), anywarp.Event(), [], []
    start.record().synchronize()
    deadline = time.perf_counter() + max_duration
    for _ in range(n_repeat):
        start.record()
        began = time.perf_counter()
        func(*args, **kwargs or {})
        on_host.append(time.perf_counter() - began)
        on_device.append(start.elapsed_time(end.record()) / 1000)
        if time.perf_counter() > deadline:
            break
    return Timings(name or getattr(func, "__name__", "function"), numpy.array(on_host), numpy.array([on_device]))


@contextlib.contextmanager
def time_range(*_: object, **__: object) -> Iterator[None]:
    """Marks nothing; see cupy.cuda.nvtx."""
    yield
