"""The array itself: a handle, its operators and its methods. The library works out types and shapes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_void_p
from typing import Any

import numpy
from numpy.typing import NDArray

from .. import _capi
from ..errors import InvalidArgumentError
from . import dtypes
from ._native import made_by, native, pack_array, packed, packed_number
from .devices import Device, DeviceLike, Stream, as_device
from .dtypes import DType, DTypeLike, as_dtype

Axes = int | Sequence[int] | None
ShapeLike = int | Sequence[int]
_NUMPY_VALUES = (numpy.generic, numpy.ndarray)


def as_integers(given: ShapeLike) -> tuple[int, ...]:
    try:
        return (operator.index(given),)  # type: ignore[arg-type]
    except TypeError:
        return tuple(map(operator.index, given))  # type: ignore[arg-type]


def apply(function: bytes, operands: Sequence[Any], out: Array | None = None) -> Array:
    """An elementwise function of arrays and numbers. Every operator comes through here, so it is kept short."""
    device = None
    passed = b""
    for operand in operands:
        if isinstance(operand, Array):
            device = operand.device
            passed += pack_array(0, operand._handle)
        elif isinstance(operand, _NUMPY_VALUES):
            return apply(function, _with_typed_numbers(operands, out), out)
        else:
            passed += packed_number(as_number(operand))
    if out is not None:
        native.aw_array_apply(function, passed, len(operands), out._handle, None)
        return out
    if device is None:
        return apply(function, [creation.asarray(operands[0]), *operands[1:]])
    result = c_void_p()
    native.aw_array_apply(function, passed, len(operands), None, result)
    return wrap(result.value or 0, device, is_result=True)


def _with_typed_numbers(operands: Sequence[Any], out: Array | None) -> list[Any]:
    """NumPy's scalars keep their types, as arrays do (NEP 50). So they become arrays, beside the others."""
    device = next((one.device for one in (*operands, out) if isinstance(one, Array)), None)
    return [
        creation.full((), as_number(one), one.dtype, device=device) if isinstance(one, _NUMPY_VALUES) else one
        for one in operands
    ]


def as_number(value: Any) -> float:
    if isinstance(value, _NUMPY_VALUES) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, (int, float)):
        raise TypeError(f"An array or a real number is needed, not {type(value).__name__}. Use anywarp.asarray first.")
    return value


def _unary(function: bytes) -> Callable[[Array], Array]:
    return lambda self: apply(function, (self,))


def _forward(function: bytes) -> Callable[[Array, Any], Array]:
    return lambda self, other: apply(function, (self, other))


def _operators(function: bytes) -> tuple[Callable[[Array, Any], Array], ...]:
    """For a + b, b + a and a += b."""
    return (
        _forward(function),
        lambda self, other: apply(function, (other, self)),
        lambda self, other: apply(function, (self, other), None if self._is_scalar else self),
    )


def _equality(function: bytes) -> Any:
    """So that `None in [array]` and the like work."""
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else apply(function, (self, other))
    )


class Array:
    """Elements of one type on one device, as a strided view of memory that other arrays may share."""

    __slots__ = ("__weakref__", "_dtype", "_free", "_handle", "_is_result", "_shape", "device")
    __array_ufunc__ = None  # NumPy's operators then leave the work to ours
    __hash__ = None  # type: ignore[assignment]

    _handle: int
    _free: Any
    _shape: tuple[int, ...] | None
    _dtype: DType | None
    _is_result: bool  # of a function, a reduction or an index
    device: Device

    def __new__(cls) -> Array:
        raise TypeError("Make an array with anywarp.asarray, anywarp.empty or the like.")

    def __del__(self, finalize: Any = _capi.finalize) -> None:
        finalize(self._free, self._handle)

    @property
    def shape(self) -> tuple[int, ...]:
        if self._shape is None:
            self._shape = tuple(native.aw_array_shape(self._handle)[: native.aw_array_rank(self._handle)])
        return self._shape

    @property
    def dtype(self) -> DType:
        if self._dtype is None:
            self._dtype = dtypes.BY_NUMBER[native.aw_array_dtype(self._handle)]
        return self._dtype

    @property
    def _steps(self) -> list[int]:
        """The strides in elements."""
        return list(native.aw_array_strides(self._handle)[: self.ndim])

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return tuple(step * self.itemsize for step in self._steps)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def data_ptr(self) -> int:
        """The address of the first element, in the device's memory."""
        return native.aw_array_data(self._handle) or 0

    @property
    def is_contiguous(self) -> bool:
        """Whether it is dense and row-major."""
        return bool(native.aw_array_is_contiguous(self._handle))

    @property
    def _is_scalar(self) -> bool:
        """Whether NumPy would have given a scalar, which `+=` replaces and does not change."""
        return self._is_result and not self.shape

    def _derive(self, function: Any, *arguments: object) -> Array:
        return wrap(made_by(function, self._handle, *arguments), self.device)

    def _view(self, first: int, shape: Sequence[int], steps: Sequence[int]) -> Array:
        return self._derive(native.aw_array_view, first, packed(shape), packed(steps), len(shape))

    def _copied(self, dtype: DType, device: Device) -> Array:
        result = empty(self.shape, dtype, device=device)
        native.aw_array_copy(result._handle, self._handle)
        return result

    # ---- Views and copies ----

    def reshape(self, *shape: Any, copy: bool | None = None) -> Array:
        """A view where strides can express the shape, and otherwise a copy. One size may be -1."""
        sizes = as_integers(shape[0] if len(shape) == 1 else shape)
        source = self.copy() if copy else self
        return source._derive(native.aw_array_reshape, packed(sizes), len(sizes), copy is None)

    def ravel(self) -> Array:
        return (self if self.is_contiguous else self.copy()).reshape(-1)

    def transpose(self, *axes: Any) -> Array:
        given = axes[0] if len(axes) == 1 else axes or None
        order = range(self.ndim)[::-1] if given is None else as_integers(given)
        return self._derive(native.aw_array_permute, packed(order), len(order))

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:  # noqa: N802
        """With the last two axes exchanged."""
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def copy(self) -> Array:
        return self._copied(self.dtype, self.device)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Array:
        wanted = as_dtype(dtype)
        if wanted is self.dtype:
            return self.copy() if copy else self
        return self._copied(wanted, self.device)

    def to_device(self, device: DeviceLike, /, *, stream: Stream | None = None) -> Array:
        """A copy, unless it is there already. `stream` is the one of either device that the copy goes through."""
        target = Device(device)
        with stream or target:
            return self if target is self.device else self._copied(self.dtype, target)

    def fill(self, value: float) -> None:
        native.aw_array_fill(self._handle, packed_number(as_number(value)))

    def __getitem__(self, key: Any) -> Array:
        return indexing.get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.assign(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An array with no axes has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(apply(b"equal", (self, value)).any())

    # ---- To the host. These wait for the current stream ----

    def get(self) -> NDArray[Any]:
        """A NumPy array with the same values. NumPy has no bfloat16, so that comes as float32."""
        if self.dtype is dtypes.bfloat16:
            return self._copied(dtypes.float32, Device("cpu")).get()
        result = numpy.empty(self.shape, self.dtype.name)
        native.aw_array_download(self._handle, result.ctypes.data)
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidArgumentError("NumPy gets a copy in this way. numpy.from_dlpack shares an array on the CPU.")
        return numpy.asarray(self.get(), dtype)

    def tolist(self) -> Any:
        return self.get().tolist()

    def item(self) -> Any:
        if self.size != 1:
            raise InvalidArgumentError(f"An array of {self.size} elements is not one value. Index or reduce it first.")
        return self.get().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("Only an integer array with no axes can stand for an integer.")
        return int(self)

    def __str__(self) -> str:
        return str(self.get())

    def __format__(self, specification: str) -> str:
        return format(self.get(), specification)

    def __repr__(self) -> str:
        values = numpy.array2string(self.get(), separator=", ", prefix="Array(")
        return f"Array({values}, dtype={self.dtype}, device={self.device.id!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return creation.asarray, (self.get(), self.dtype, self.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return dlpack.to_capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.describe(self.device)

    # ---- Reductions ----

    def _reduce(self, name: bytes, axis: Axes, keepdims: bool) -> Array:
        axes = range(self.ndim) if axis is None else as_integers(axis)
        handle = made_by(native.aw_array_reduce, name, self._handle, packed(axes), len(axes), bool(keepdims))
        return wrap(handle, self.device, is_result=True)

    def _reduce_as(self, name: bytes, axis: Axes, dtype: DTypeLike, keepdims: bool) -> Array:
        if dtype is None:
            return self._reduce(name, axis, keepdims)
        return self.astype(dtype, copy=False)._reduce(name, axis, keepdims)._result_as(dtype)

    def _result_as(self, dtype: DTypeLike) -> Array:
        result = self.astype(dtype, copy=False)
        result._is_result = True
        return result

    def _count_per(self, result: Array) -> int:
        """How many elements a reduction folded into each of its results."""
        return self.size // max(result.size, 1)

    def sum(self, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
        return self._reduce_as(b"sum", axis, dtype, keepdims)

    def prod(self, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
        return self._reduce_as(b"prod", axis, dtype, keepdims)

    def mean(self, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
        if dtype is None or as_dtype(dtype).kind == "f":
            return self._reduce_as(b"mean", axis, dtype, keepdims)
        total = self.sum(axis, dtype, keepdims=keepdims)  # which may wrap
        return (total / self._count_per(total))._result_as(dtype)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return self._reduce(b"min", axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return self._reduce(b"max", axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        return self._reduce(b"argmin", axis, keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        return self._reduce(b"argmax", axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return self._reduce(b"any", axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return self._reduce(b"all", axis, keepdims)

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
        return self._narrowed(self._wide_variance(axis, ddof, keepdims))

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
        return self._narrowed(apply(b"sqrt", (self._wide_variance(axis, ddof, keepdims),)))

    def _wide_variance(self, axis: Axes, ddof: float, keepdims: bool) -> Array:
        wide = self.astype(dtypes.float32) if self.dtype.kind == "f" and self.itemsize == 2 else self
        deviations = wide - wide.mean(axis, keepdims=True)
        deviations *= deviations
        total = deviations.sum(axis, keepdims=keepdims)
        return total / max(self._count_per(total) - as_number(ddof), 0)

    def _narrowed(self, result: Array) -> Array:
        return result._result_as(self.dtype) if self.dtype.kind == "f" else result

    # ---- Operators ----

    def __matmul__(self, other: Array) -> Array:
        if not isinstance(other, Array):
            raise TypeError(f"@ needs two arrays, not {type(other).__name__}. Use anywarp.asarray first.")
        return wrap(made_by(native.aw_array_matmul, self._handle, other._handle), self.device, is_result=True)

    def __imatmul__(self, other: Array) -> Array:
        product = self @ other
        if product.shape != self.shape or "buif".index(product.dtype.kind) > "buif".index(self.dtype.kind):
            raise InvalidArgumentError(
                f"@= gives {product.dtype} of {product.shape}, which {self.dtype} of {self.shape} cannot hold. Use @."
            )
        self[...] = product
        return self

    __neg__, __pos__ = _unary(b"negative"), _unary(b"positive")
    __abs__, __invert__ = _unary(b"abs"), _unary(b"bitwise_invert")
    __eq__, __ne__ = _equality(b"equal"), _equality(b"not_equal")
    __lt__, __le__ = _forward(b"less"), _forward(b"less_equal")
    __gt__, __ge__ = _forward(b"greater"), _forward(b"greater_equal")
    __add__, __radd__, __iadd__ = _operators(b"add")
    __sub__, __rsub__, __isub__ = _operators(b"subtract")
    __mul__, __rmul__, __imul__ = _operators(b"multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators(b"divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(b"floor_divide")
    __mod__, __rmod__, __imod__ = _operators(b"remainder")
    __pow__, __rpow__, __ipow__ = _operators(b"pow")
    __and__, __rand__, __iand__ = _operators(b"bitwise_and")
    __or__, __ror__, __ior__ = _operators(b"bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators(b"bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators(b"bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators(b"bitwise_right_shift")


def wrap(handle: int, device: Device, *, is_result: bool = False) -> Array:
    """Takes the handle over."""
    array = object.__new__(Array)
    array._handle, array._free, array.device = handle, native.aw_array_free, device
    array._shape = array._dtype = None
    array._is_result = is_result
    return array


def empty(shape: ShapeLike, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    """With any content. The default type is float64."""
    sizes, place = as_integers(shape), as_device(device)
    chosen = dtypes.float64 if dtype is None else as_dtype(dtype)
    array = wrap(made_by(native.aw_array_empty, place._handle, chosen._number, packed(sizes), len(sizes)), place)
    array._shape, array._dtype = sizes, chosen
    return array


from . import creation, dlpack, indexing  # noqa: E402  They are built on the class, whose methods call them.
