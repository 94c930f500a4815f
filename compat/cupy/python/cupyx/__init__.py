"""CuPy's extensions."""

import contextlib
import math
from typing import Any

import numpy
from numpy.typing import NDArray

import anywarp
import cupy
from anywarp.arrays.core import ShapeLike, as_shape
from cupy import _missing

from . import cusparse, profiler, scipy

__getattr__ = _missing.refusing(__name__)
# fmt: off
__all__ = [
    "cusparse", "empty_like_pinned", "empty_pinned", "errstate", "profiler", "rsqrt", "scatter_add", "scatter_max",
    "scatter_min", "scipy", "zeros_like_pinned", "zeros_pinned",
]
# fmt: on

scatter_add, scatter_max, scatter_min = anywarp.add.at, anywarp.maximum.at, anywarp.minimum.at


def rsqrt(x: Any) -> anywarp.Array:
    return anywarp.reciprocal(anywarp.sqrt(x))


def errstate(*, linalg: str | None = None) -> contextlib.AbstractContextManager[None]:
    """With linalg="raise", a singular or indefinite matrix is an error."""
    if linalg not in (None, "raise", "ignore"):
        raise anywarp.InvalidArgumentError(f'linalg is {linalg!r}. Use "raise" or "ignore".')
    return contextlib.nullcontext() if linalg is None else anywarp.linalg.checking(linalg == "raise")


def empty_pinned(shape: ShapeLike, dtype: Any = float, order: Any = "C") -> NDArray[Any]:
    """A NumPy array in page-locked memory."""
    memory: Any = cupy.cuda.alloc_pinned_memory(math.prod(as_shape(shape)) * numpy.dtype(dtype).itemsize)
    return numpy.ndarray(as_shape(shape), dtype, memory, order=order)


def zeros_pinned(shape: ShapeLike, dtype: Any = float, order: Any = "C") -> NDArray[Any]:
    zeros = empty_pinned(shape, dtype, order)
    zeros.fill(0)
    return zeros


def empty_like_pinned(a: Any, dtype: Any = None) -> NDArray[Any]:
    return empty_pinned(a.shape, dtype or a.dtype, "F" if a.flags.f_contiguous and a.ndim > 1 else "C")


def zeros_like_pinned(a: Any, dtype: Any = None) -> NDArray[Any]:
    zeros = empty_like_pinned(a, dtype)
    zeros.fill(0)
    return zeros
