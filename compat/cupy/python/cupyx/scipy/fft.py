"""anywarp.fft with SciPy's arguments. It is also a backend for scipy.fft.set_backend."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import anywarp
from anywarp import fft as _fft
from anywarp.fft import fftfreq, fftshift, ifftshift, rfftfreq
from anywarp.fft.passes import is_smooth
from cupy import _missing
from cupy.cuda import cufft

__getattr__ = _missing.refusing(__name__)
# fmt: off
__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "get_fft_plan", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "next_fast_len", "rfft", "rfft2", "rfftfreq", "rfftn",
]
# fmt: on


def _as_scipys(function: Callable[..., anywarp.Array]) -> Callable[..., anywarp.Array]:
    """`overwrite_x` only allows `x` to be destroyed, and it is not."""

    def transform(x: Any, *args: Any, overwrite_x: bool = False, plan: object = None, **kwargs: Any) -> anywarp.Array:
        return function(x, *args[:3], **kwargs)

    return transform


fft, ifft, rfft, irfft, hfft, ihfft = map(
    _as_scipys, (_fft.fft, _fft.ifft, _fft.rfft, _fft.irfft, _fft.hfft, _fft.ihfft)
)
fft2, ifft2, rfft2, irfft2 = map(_as_scipys, (_fft.fft2, _fft.ifft2, _fft.rfft2, _fft.irfft2))
fftn, ifftn, rfftn, irfftn = map(_as_scipys, (_fft.fftn, _fft.ifftn, _fft.rfftn, _fft.irfftn))


def get_fft_plan(a: Any, shape: Any = None, axes: Any = None, value_type: str = "C2C") -> cufft.Plan1d | cufft.PlanNd:
    count = a.ndim if axes is None else len(axes) if isinstance(axes, Sequence) else 1
    return cufft.Plan1d() if count == 1 else cufft.PlanNd()


def next_fast_len(target: int, real: bool = False) -> int:
    if target < 0:
        raise anywarp.InvalidArgumentError(f"The target is {target}. Give a length.")
    return target and next(n for n in itertools.count(target) if n % 11 and n % 13 and is_smooth(n))


__ua_domain__ = "numpy.scipy.fft"


def __ua_function__(method: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:  # noqa: N807
    if method.__name__ not in __all__ or not args or not isinstance(args[0], anywarp.Array):
        return NotImplemented
    return globals()[method.__name__](*args, **{name: one for name, one in kwargs.items() if name != "workers"})
