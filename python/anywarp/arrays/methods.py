"""Gives the array its operators and methods. Most are the functions of the same names."""

import operator
import pickle
from collections.abc import Callable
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
from .applying import POOLED_ELEMENTS
from .copying import quiet
from .core import Array, derived
from .devices import Device, DeviceLike, Stream
from .memory import NUMPYS

_new = object.__new__
_Binary = Callable[[Array, Any], Any]

# ---- Operators ----


def _defers_to(other: Any) -> bool:
    """Whether it is of another library, such as a sparse matrix, whose own operator should have its turn."""
    if isinstance(other, Array | numpy.ndarray | numpy.generic | int | float | complex | list | tuple):
        return False
    return not creation.is_on_a_device(other) or getattr(other, "__array_ufunc__", 0) is None


def _forward(function: Any) -> _Binary:
    results = function._results
    operation = function._operation
    # The types for which every release of NumPy does by itself just what the function would.
    direct = {loop.inputs[0] for loop in operation.loops if len(set(loop.inputs)) == 1 and operation.numpys}
    direct -= set() if function is not e.power else {one for one in direct if one.kind == "i"}
    host, ndarray = operation.host, numpy.ndarray

    def method(self: Array, other: Any) -> Any:
        if type(other) is not Array:
            return NotImplemented if _defers_to(other) else results((self, other))[0]
        a, b = self._view, other._view
        if (  # small vectors on the CPU, by the shortest way
            type(a) is ndarray is type(b)
            and a.ndim == 1 == b.ndim
            and len(a) == len(b) < POOLED_ELEMENTS
            and (dtype := a.dtype) is b.dtype
            and dtype in direct
        ):
            made = _new(Array)
            made._view, made._memory, made._base = quiet().run(host, a, b), NUMPYS, None
            return made
        return results((self, other))[0]

    return method


def _equality(function: Any) -> _Binary:
    """CuPy compares each element with an object such as None. Here `None in [array]` works instead."""
    compare = _forward(function)

    def method(self: Array, other: Any) -> Any:
        if rules.as_cupy and (other is None or type(other).__eq__ is object.__eq__):
            return creation.full(self.shape, function is e.not_equal, device=self.device)
        return compare(self, other)

    return method


def _reflected(function: Any) -> _Binary:
    return lambda self, other: NotImplemented if _defers_to(other) else function._results((other, self))[0]


def _in_place(function: Any) -> _Binary:
    def method(self: Array, other: Any) -> Any:
        if _defers_to(other):
            return NotImplemented
        is_value = not self._view.ndim and hasattr(self, "_is_value") and not rules.as_cupy
        return function._results((self, other), () if is_value else (self,))[0]

    return method


def _matmul(a: Any, b: Any) -> Any:
    for one in (a, b):
        if _defers_to(one):
            return NotImplemented
        if not isinstance(one, Array):
            raise rules.refusal(TypeError, f"@ needs two arrays, not {type(one).__name__}. Use anywarp.asarray first.")
    return products.matmul(a, b)


def _matmul_in_place(self: Array, other: Array) -> Array:
    product = self @ other
    if product.shape != self.shape:
        raise InvalidArgumentError(f"@= gives the shape {product.shape}, which {self.shape} cannot hold. Use @.")
    dtypes.require_cast(product.dtype, self.dtype, "same_kind", "The product")
    copying.assign(self, product)
    return self


# ---- To the host. These wait for the current stream ----


def _as_numpy(self: Array, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
    if copy is False:
        raise InvalidArgumentError("NumPy gets a copy in this way. numpy.from_dlpack shares an array on the CPU.")
    return numpy.asarray(self.get(), dtype)


def _item(self: Array, *place: Any) -> Any:
    if place:
        return (
            self.flat[place[0]]
            if len(place) == 1 and not isinstance(place[0], tuple)
            else self[place[0] if len(place) == 1 else place]
        ).item()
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
    "T": property(lambda self: derived(self, self._view.T)),
    "mT": property(shapes.matrix_transpose),
    "real": property(shapes.real, lambda self, value: creation.fill_with(shapes.real(self), value)),
    "imag": property(shapes.imag, _set_imag),
    "flat": property(picking.flatiter, lambda self, value: picking.flatiter(self).__setitem__(slice(None), value)),
    "reshape": lambda self, *shape, **options: shapes.reshape(self, _one_or_all(shape), **options),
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
    "__getitem__": indexing.get_item,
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
    "__eq__": _equality(e.equal),
    "__ne__": _equality(e.not_equal),
    "__matmul__": lambda self, other, /: _matmul(self, other),
    "__rmatmul__": lambda self, other, /: _matmul(other, self),
    "__imatmul__": _matmul_in_place,
    "__divmod__": lambda self, other, /: e.divmod(self, other),
    "__rdivmod__": lambda self, other, /: e.divmod(other, self),
    "__neg__": lambda self: e.negative(self),
    "__pos__": lambda self: e.positive(self),
    "__abs__": lambda self: e.absolute(self),
    "__invert__": lambda self: e.invert(self),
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
_COMPARISONS = {"lt": e.less, "le": e.less_equal, "gt": e.greater, "ge": e.greater_equal}
_ARITHMETIC = {
    "add": e.add,
    "sub": e.subtract,
    "mul": e.multiply,
    "truediv": e.divide,
    "floordiv": e.floor_divide,
    "mod": e.remainder,
    "pow": e.power,
    "and": e.bitwise_and,
    "or": e.bitwise_or,
    "xor": e.bitwise_xor,
    "lshift": e.left_shift,
    "rshift": e.right_shift,
}


def bind() -> None:
    members = _MEMBERS | {name: getattr(module, name) for module, names in _FUNCTIONS.items() for name in names.split()}
    members |= {f"__{name}__": _forward(function) for name, function in (_COMPARISONS | _ARITHMETIC).items()}
    members |= {f"__r{name}__": _reflected(function) for name, function in _ARITHMETIC.items()}
    members |= {f"__i{name}__": _in_place(function) for name, function in _ARITHMETIC.items()}
    for name, member in members.items():
        setattr(Array, name, member)
