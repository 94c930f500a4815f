"""The calls that src/capi/python_shortcuts.cpp answers, since in Python they would take twice NumPy's time or more.

VIEW_MEMBERS are `__getitem__`, `T` and `reshape` of an array. `small_result(ufunc, a, b)` applies a ufunc of NumPy's to
small arrays of the CPU or to Python's numbers, and gives None for other operands. Its result is one of our arrays if
NumPy's has axes and is row-major, and is otherwise NumPy's own.
"""

from collections.abc import Callable
from ctypes import PYFUNCTYPE, py_object
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy

from .. import _capi
from . import dtypes, indexing, rules, shapes
from .applying import POOLED_ELEMENTS
from .core import Array
from .memory import NUMPYS
from .quieting import quiet


def _reshape(array: Array, given: tuple[Any, ...], keywords: tuple[str, ...] = ()) -> Array:
    """The last of `given` are the values of the keywords."""
    count = len(given) - len(keywords)
    options = dict(zip(keywords, given[count:], strict=True))
    return shapes.reshape(array, given[0] if count == 1 else given[:count], **options)


def _raise_ours(error: BaseException) -> None:
    raise rules.adopted(error) if isinstance(error, rules.NUMPYS_ERRORS) else error


_SETTINGS = SimpleNamespace(
    array_type=Array,
    numpy_type=numpy.ndarray,
    numpy_api=import_module(f"numpy.{'_core' if dtypes.HAS_NUMPY_2 else 'core'}._multiarray_umath")._ARRAY_API,
    numpys_memory=NUMPYS,
    quiet=quiet,
    get_item=indexing.get_item,  # for every key that gives no plain view
    reshape=_reshape,  # likewise
    raise_ours=_raise_ours,  # for an error of NumPy's indexing
    header_bytes=object.__basicsize__,  # of every Python object
    small_elements=POOLED_ELEMENTS if dtypes.HAS_NUMPY_2 else 0,  # NumPy 1 gives other types than we do
)

VIEW_MEMBERS: dict[str, Any]
small_result: Callable[[Any, Any, Any], Any]
VIEW_MEMBERS, small_result = PYFUNCTYPE(py_object, py_object)(("aw_python_shortcuts", _capi.library()))(_SETTINGS)
