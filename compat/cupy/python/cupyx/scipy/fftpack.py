"""The complex transforms of SciPy's older interface."""

from collections.abc import Callable
from typing import Any

import anywarp
from cupy import _missing

from .fft import get_fft_plan

__getattr__ = _missing.refusing(__name__)
__all__ = ["fft", "fft2", "fftn", "get_fft_plan", "ifft", "ifft2", "ifftn"]


def _as_fftpacks(function: Any) -> Callable[..., anywarp.Array]:
    def transform(x: Any, *args: Any, overwrite_x: bool = False, plan: object = None, **kwargs: Any) -> Any:
        return function(x, *args[:2], **{"s" if name == "shape" else name: one for name, one in kwargs.items()})

    return transform


fft, fft2, fftn = map(_as_fftpacks, (anywarp.fft.fft, anywarp.fft.fft2, anywarp.fft.fftn))
ifft, ifft2, ifftn = map(_as_fftpacks, (anywarp.fft.ifft, anywarp.fft.ifft2, anywarp.fft.ifftn))
