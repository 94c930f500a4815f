"""How other code finds our functions for an array: the array API standard, and NumPy's two protocols."""

import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import dtypes, rules
from .core import Array
from .devices import Device, DeviceLike, current_device, device_count
from .dtypes import AnyDType
from .host import on_host_copies
from .ufuncs import ufunc

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class NamespaceInfo:
    """The standard's `__array_namespace_info__()`."""

    def capabilities(self) -> dict[str, Any]:
        most = 64 if dtypes.HAS_NUMPY_2 else 32
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": most}

    def default_device(self) -> Device:
        return current_device()

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, AnyDType]:
        inexact = {"real floating": dtypes.float64, "complex floating": dtypes.complex128}
        return inexact | {"integral": dtypes.int64, "indexing": dtypes.int64}

    def devices(self) -> tuple[Device, ...]:
        return tuple(dict.fromkeys([current_device(), Device("cpu"), *map(Device, range(device_count()))]))

    def dtypes(self, *, device: DeviceLike | None = None, kind: Any = None) -> dict[str, AnyDType]:
        """Those of the standard, which has no 16-bit floats."""
        listed = {name: one for name, one in dtypes.BY_NAME.items() if dtypes.computed(one) is one}
        return {name: one for name, one in listed.items() if kind is None or dtypes.isdtype(one, kind)}


def namespace(_: Array | None = None, /, *, api_version: str | None = None) -> ModuleType:
    if api_version is not None and api_version not in API_VERSIONS:
        raise InvalidArgumentError(f"There is no array API {api_version!r} here. Use one of {', '.join(API_VERSIONS)}.")
    return sys.modules[rules.namespace]


def _is_foreign(kind: type) -> bool:
    """Whether another library's own dispatch should have its turn."""
    return not issubclass(kind, Array | numpy.ndarray)


def array_ufunc(_: Array, function: numpy.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    """numpy.add(x, 1) is our add."""
    outputs = keywords.get("out", ())
    if any(hasattr(one, "__array_ufunc__") and _is_foreign(type(one)) for one in (*inputs, *outputs)):
        return NotImplemented
    ours: Any = getattr(namespace(), function.__name__, None)
    if isinstance(ours, ufunc):
        return getattr(ours, method)(*inputs, **keywords)
    if ours is None or method != "__call__":
        return NotImplemented
    return ours(*inputs, **keywords | ({"out": outputs[0]} if outputs else {}))  # such as matmul


def array_function(_: Array, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any) -> Any:
    """numpy.sum(x) is our sum. With a NumPy array among its arguments, or if we lack it, NumPy gets host copies."""
    if any(map(_is_foreign, types)):
        return NotImplemented
    package, *path = function.__module__.split(".")
    ours: Any = namespace() if package == "numpy" and all(issubclass(kind, Array) for kind in types) else None
    for name in (*path, function.__name__):
        ours = getattr(ours, name, None)
    if ours is not None:
        return ours(*args, **kwargs)
    written = (kwargs.get("out"), args[0] if function.__name__ in _WRITERS and args else None)
    if any(isinstance(one, Array) for one in written):
        raise rules.refusal(
            TypeError, f"NumPy's {function.__name__} cannot write to an array. Use anywarp.asarray first."
        )
    return on_host_copies(getattr(function, "_implementation", function), *args, **kwargs)[0]


_WRITERS = ("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")  # to their first argument
