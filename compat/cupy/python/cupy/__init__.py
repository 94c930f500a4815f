"""CuPy's interface over anywarp's arrays, so that its programs run unchanged on any card."""

import sys
from typing import Any

import numpy

import anywarp
from anywarp.arrays import *  # noqa: F403
from anywarp.kernels import *  # noqa: F403

from . import _missing, cuda, exceptions, fft, lib, linalg, random, testing
from ._memoize import clear_memo, memoize
from .cuda import is_available
from .cuda.memory import get_default_memory_pool
from .cuda.pinned_memory import get_default_pinned_memory_pool

__version__ = "14.0.0+anywarp"  # the release whose interface this follows
__getattr__ = _missing.refusing(__name__)

# In CuPy these are NumPy's own objects.
_NUMPYS_TYPES = """
bool_ byte short intc int_ intp longlong int8 int16 int32 int64 ubyte ushort uintc uint uintp ulonglong uint8 uint16
uint32 uint64 half single double float16 float32 float64 csingle cdouble complex64 complex128 generic number integer
signedinteger unsignedinteger inexact floating complexfloating dtype
"""
_NUMPYS_HELPERS = """
e euler_gamma inf nan newaxis pi finfo iinfo issubdtype promote_types mintypecode typename ndindex index_exp s_
broadcast_shapes get_printoptions set_printoptions printoptions binary_repr base_repr isscalar iterable
"""
globals().update({name: getattr(numpy, name) for name in _NUMPYS_TYPES.split()}, bool=numpy.bool_)
globals().update({name: getattr(numpy, name) for name in _NUMPYS_HELPERS.split() if name not in globals()})


def get_array_module(*args: Any) -> Any:
    """cupy if an argument is on a device, and otherwise numpy."""
    on_devices = [one for one in args if isinstance(getattr(one, "device", None), anywarp.Device)]
    return sys.modules[__name__] if on_devices else numpy


def show_config(*, _full: object = False) -> None:
    print(f"CuPy's interface {__version__}, on {', '.join(cuda.device.names())}")
    anywarp.show_config()


__all__ = [
    *anywarp.arrays.__all__,
    *anywarp.kernels.__all__,
    *_NUMPYS_TYPES.split(),
    *_NUMPYS_HELPERS.split(),
    "clear_memo",
    "cuda",
    "exceptions",
    "fft",
    "get_array_module",
    "get_default_memory_pool",
    "get_default_pinned_memory_pool",
    "is_available",
    "lib",
    "linalg",
    "memoize",
    "random",
    "show_config",
    "testing",
]

anywarp.arrays.rules.follow_cupy(__name__)
cuda.device.use_named_default()
