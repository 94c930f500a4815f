"""Gives the array its methods and operators. Most are the functions of the same names."""

import operator
import pickle
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from ..errors import InvalidArgumentError
from . import (
    copying,
    creation,
    dispatch,
    dlpack,
    dtypes,
    indexing,
    joining,
    mathematics,
    ordering,
    picking,
    products,
    reductions,
    rules,
    shapes,
    views,
)
from . import elementwise as e
from .core import Array
from .devices import Device, DeviceLike, Stream
from .operators import OPERATORS
from .shortcuts import VIEW_MEMBERS

# ---- To the host. These wait for the current stream ----


def _as_numpy(self: Array, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
    if copy is False:
        raise InvalidArgumentError("NumPy gets a copy in this way. numpy.from_dlpack shares an array on the CPU.")
    return numpy.asarray(self.get(), dtype)


def _item(self: Array, *place: Any) -> Any:
    if place:
        key = _one_or_all(place)
        return (self[key] if isinstance(key, tuple) else self.flat[key]).item()
    if self.size != 1:
        raise InvalidArgumentError(f"An array of {self.size} elements is not one value. Index or reduce it first.")
    return self.get().item()


def _index(self: Array) -> int:
    if self.ndim or self.dtype.kind not in "iu":
        raise TypeError("Only an integer array with no axes can stand for an integer.")
    return int(self.item())


def _repr(self: Array) -> str:
    if rules.as_cupy:
        return repr(self.get())
    values = numpy.array2string(self.get(), separator=", ", prefix="Array(")
    return f"Array({values}, dtype={self.dtype}, device={self.device.id!r})"


def _restored(values: NDArray[Any], dtype: Any, device: Device) -> Array:
    return creation.asarray(values, dtype, "K", device=device)


def _to_device(self: Array, device: DeviceLike, /, *, stream: Stream | None = None) -> Array:
    """A copy, unless it is there already. `stream` is the one of either device that the copy goes through."""
    target = Device(device)
    with stream or target:
        return creation.asarray(self, device=target)


# ---- Those whose arguments differ from their function's ----


def _one_or_all(given: tuple[Any, ...]) -> Any:
    return given[0] if len(given) == 1 else given


def _set_shape(self: Array, shape: Any) -> None:
    made = views.reshaped(self, views.resolved_shape(shape, self.size))
    if made is None:
        raise AttributeError(f"An array of strides {self.strides} has no view of shape {shape}. Use reshape.")
    self._view = made._view
    if hasattr(self, "_bound"):
        del self._bound


def _set_imag(self: Array, value: Any) -> None:
    if self.dtype.kind != "c":
        raise rules.refusal(TypeError, f"An array of {self.dtype} has no imaginary part to set.")
    creation.fill_with(shapes.imag(self), value)


def _fill(self: Array, value: Any) -> None:
    if numpy.ndim(getattr(value, "_view", value)):
        raise InvalidArgumentError("fill takes one value. Assign to `array[...]` instead.")
    creation.fill_with(self, value)


def _sort(self: Array, axis: int = -1, *arguments: Any, **options: Any) -> None:
    copying.assign(self, ordering.sort(self, operator.index(axis), *arguments, **options))


def _partition(self: Array, kth: Any, axis: int = -1) -> None:
    copying.assign(self, ordering.partition(self, kth, operator.index(axis)))


def _byteswap(self: Array, inplace: bool = False) -> Array:
    result = self.copy()
    part = dtypes.real_of(self.dtype).itemsize
    units = result.reshape(-1).view(dtypes.uint8).reshape(-1, part)
    units[...] = units[:, ::-1]
    if inplace:
        copying.assign(self, result)
    return self if inplace else result


_MEMBERS: dict[str, Any] = {
    "shape": property(operator.attrgetter("_view.shape"), _set_shape),
    "mT": property(shapes.matrix_transpose),
    "real": property(shapes.real, lambda self, value: creation.fill_with(shapes.real(self), value)),
    "imag": property(shapes.imag, _set_imag),
    "flat": property(picking.flatiter, lambda self, value: picking.flatiter(self).__setitem__(slice(None), value)),
    "transpose": lambda self, *axes: shapes.transpose(self, _one_or_all(axes) if axes else None),
    "copy": lambda self, order="C": creation.copy(self, order or "C"),
    "conj": products.conjugated,
    "conjugate": products.conjugated,
    "compress": lambda self, condition, axis=None, out=None: picking.compress(condition, self, axis, out),
    "sort": _sort,
    "partition": _partition,
    "fill": _fill,
    "byteswap": _byteswap,
    "set": creation.set_from,
    "to_device": _to_device,
    "item": _item,
    "tolist": lambda self: self.get().tolist(),
    "tobytes": lambda self, order="C": copying.download(shapes.ravel(self, order)).tobytes(),
    "tofile": lambda self, *arguments, **options: self.get().tofile(*arguments, **options),
    "dumps": lambda self: pickle.dumps(self),
    "dump": lambda self, file: (
        file.write(self.dumps()) if hasattr(file, "write") else Path(file).write_bytes(self.dumps())
    ),
    "__setitem__": indexing.set_item,
    "__contains__": lambda self, value: bool(e.equal(self, value).any()),
    "__bool__": lambda self: bool(self.item()),
    "__int__": lambda self: int(self.item()),
    "__float__": lambda self: float(self.item()),
    "__complex__": lambda self: complex(self.item()),
    "__index__": _index,
    "__str__": lambda self: str(self.get()),
    "__repr__": _repr,
    "__format__": lambda self, specification: format(self.get(), specification),
    "__reduce__": lambda self: (_restored, (self.get(order="A"), self.dtype, self.device)),
    "__copy__": creation.copy,
    "__deepcopy__": lambda self, memo: creation.copy(self),
    "__array__": _as_numpy,
    "__array_namespace__": dispatch.namespace,
    "__array_ufunc__": dispatch.array_ufunc,
    "__array_function__": dispatch.array_function,
    "__cuda_array_interface__": property(dlpack.cuda_array_interface),
    "__dlpack__": dlpack.to_capsule,
    "__dlpack_device__": lambda self: dlpack.describe(self.device),
}
_FUNCTIONS = {
    creation: "astype get",
    joining: "repeat",
    mathematics: "clip round",
    ordering: "argpartition argsort searchsorted",
    picking: "choose nonzero put take",
    products: "dot trace",
    reductions: "all any argmax argmin cumprod cumsum max mean min prod ptp std sum var",
    shapes: "diagonal flatten ravel squeeze swapaxes view",
}


def bind() -> None:
    functions = {name: getattr(module, name) for module, names in _FUNCTIONS.items() for name in names.split()}
    for name, member in (_MEMBERS | functions | VIEW_MEMBERS | OPERATORS).items():
        setattr(Array, name, member)
