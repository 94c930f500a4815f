"""The array itself: where its elements lie. methods.py binds its methods and operators, which are built on it."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any

import numpy
from numpy.typing import NDArray

from ..errors import InvalidArgumentError
from . import dtypes, rules
from ._native import made_by, native, packed
from .devices import Device, DeviceLike, as_device
from .dtypes import AnyDType, DTypeLike, as_dtype
from .memory import (
    ADDRESSES,
    LAYOUT_BIAS,
    MOST_AXES,
    NUMPYS,
    Layout,
    Memory,
    MemoryPointer,
    allocate,
    byte_bounds_of,
    memory_under,
)

Axes = int | Sequence[int] | None
ShapeLike = int | Sequence[int]
_new = object.__new__


class Flags:
    """As NumPy's, but none can be set."""

    c_contiguous: bool
    f_contiguous: bool
    fnc: bool
    forc: bool
    writeable: bool
    owndata: bool

    def __init__(self, array: Array) -> None:
        known = array._view.flags
        names = "c_contiguous", "contiguous", "f_contiguous", "fnc", "forc", "writeable"
        vars(self).update({name: getattr(known, name) for name in names}, owndata=array._base is None, aligned=True)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"The flag {name!r} cannot be set. Work on a copy to keep an array unchanged.")

    def __getitem__(self, name: str) -> bool:
        short = {"C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable", "A": "aligned"}
        return bool(vars(self)[short.get(name, name.lower())])

    def __repr__(self) -> str:
        return "\n".join(f"  {name} : {self[name]}" for name in ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA"))


class Array:
    """Elements of one type on one device, as a strided view of memory that other arrays may share."""

    __slots__ = ("__weakref__", "_base", "_bound", "_is_value", "_memory", "_view")
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    _view: NDArray[Any]  # on the CPU a NumPy array of the elements themselves, and on a card their Layout
    _memory: Memory  # or NUMPYS
    _base: Array | None
    _bound: Memory  # set once the library has a handle of this very view
    _is_value: bool  # set where NumPy would have given a scalar, which `+=` replaces and does not change

    def __new__(
        cls,
        shape: ShapeLike,
        dtype: DTypeLike = None,
        memptr: MemoryPointer | None = None,
        strides: Sequence[int] | None = None,
        order: str | None = "C",
    ) -> Array:
        """In new memory of the current device, or at `memptr`."""
        sizes, chosen = as_shape(shape), as_dtype(dtype)
        steps = dense_strides(sizes, chosen.itemsize, checked_order(order, "CF")) if strides is None else tuple(strides)
        start = memptr or MemoryPointer(allocate(as_device(None), math.prod(sizes) * chosen.itemsize))
        first, end = byte_bounds_of(start.ptr, sizes, steps, chosen.itemsize)
        if first < end and (first < start.mem.ptr or end > start.mem.ptr + start.mem.size):
            raise InvalidArgumentError(f"ndarray() with strides {steps} and the shape {sizes} leaves its memory.")
        array = _new(cls)
        array._view, array._memory, array._base = start.mem.layout(start.ptr, sizes, chosen, steps), start.mem, None
        require_aligned(array)
        return array

    def __class_getitem__(cls, _: object) -> type[Array]:
        return cls

    @property
    def device(self) -> Device:
        return self._memory.device

    @property
    def on_host(self) -> bool:
        return type(self._view) is not Layout

    @property
    def dtype(self) -> AnyDType:
        stored = self._view.dtype
        return dtypes.bfloat16 if stored.names else stored

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._view.strides

    @property
    def _steps(self) -> list[int]:
        """The strides in elements."""
        return [stride // self._view.itemsize for stride in self._view.strides]

    @property
    def ndim(self) -> int:
        return self._view.ndim

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def itemsize(self) -> int:
        return self._view.itemsize

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    @property
    def base(self) -> Array | None:
        """The array whose view this is."""
        return self._base

    @property
    def flags(self) -> Flags:
        return Flags(self)

    @property
    def is_contiguous(self) -> bool:
        """Whether it is dense and row-major."""
        return self._view.flags.c_contiguous

    @property
    def data_ptr(self) -> int:
        """The address of the first element, in the device's memory."""
        try:
            return self._bound.ptr
        except AttributeError:
            return self._view.ctypes.data % LAYOUT_BIAS

    @property
    def data(self) -> MemoryPointer:
        memory = self._whole_memory
        return MemoryPointer(memory, self.data_ptr - memory.ptr)

    @property
    def _whole_memory(self) -> Memory:
        if self._memory is NUMPYS:
            self._memory = memory_under(self._view)
        return self._memory

    @property
    def _handle(self) -> int:
        """Its aw_array, which lasts as long as it does. A complex array's holds pairs, along one more axis."""
        try:
            return self._bound.handle
        except AttributeError:
            return _bind(self).handle

    def __len__(self) -> int:
        if not self._view.ndim:
            raise TypeError("An array with no axes has no length.")
        return len(self._view)

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    if TYPE_CHECKING:  # what methods.py binds
        shape: tuple[int, ...]
        T: Array
        mT: Array  # noqa: N815
        real: Array
        imag: Array
        flat: Any

        def _to_array(self, *arguments: Any, **options: Any) -> Array: ...
        def _to_other(self, *arguments: Any, **options: Any) -> Any: ...
        def _operator(self, other: Any, /) -> Array: ...
        def get(self, *arguments: Any, **options: Any) -> NDArray[Any]: ...

        all = any = argmax = argmin = argpartition = argsort = astype = byteswap = choose = clip = compress = _to_array
        conj = conjugate = copy = cumprod = cumsum = diagonal = dot = flatten = max = mean = min = prod = _to_array
        ptp = ravel = repeat = reshape = round = searchsorted = squeeze = std = sum = swapaxes = take = _to_array
        to_device = trace = transpose = var = view = __abs__ = __invert__ = __neg__ = __pos__ = _to_array
        dump = dumps = fill = item = nonzero = partition = put = set = sort = tobytes = tofile = tolist = _to_other
        __array__ = __bool__ = __complex__ = __dlpack__ = __float__ = __index__ = __int__ = __setitem__ = _to_other
        __eq__ = __ne__ = _operator  # type: ignore[assignment]
        __getitem__ = __lt__ = __le__ = __gt__ = __ge__ = __matmul__ = __lshift__ = __rshift__ = _operator
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _operator
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _operator
        __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _operator
        __and__ = __or__ = __xor__ = __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _operator


def _bind(array: Array) -> Memory:
    view, memory = array._view, array._whole_memory
    part = dtypes.real_of(array.dtype)
    shape, steps = [*view.shape], [stride // part.itemsize for stride in view.strides]
    if view.dtype.kind == "c":
        shape, steps = [*shape, 2], [*steps, 1]
    ptr = array.data_ptr
    read_only = not view.flags.writeable and 0 not in steps  # the library sees by itself what is broadcast
    number, first = dtypes.NUMBER_OF[part.char], ptr if view.size else native.aw_array_data(memory.handle)
    handle = made_by(
        native.aw_array_reinterpret, memory.handle, number, first, packed(shape), packed(steps), len(shape), read_only
    )
    array._bound = Memory(memory.device, handle, ptr, view.nbytes)
    return array._bound


def derived(array: Array, view: NDArray[Any]) -> Array:
    """Another view of the array's memory."""
    made = _new(Array)
    made._view, made._memory = view, array._memory
    made._base = array if array._base is None else array._base
    return made


def over(memory: Memory, view: NDArray[Any]) -> Array:
    """The first array in that memory."""
    made = _new(Array)
    made._view, made._memory, made._base = view, memory, None
    return made


def adopt(handle: int, device: Device, shape: tuple[int, ...], dtype: AnyDType) -> Array:
    """Takes over the handle of a new dense array."""
    made = _new(Array)
    ptr = native.aw_array_data(handle) or 0
    made._memory = made._bound = memory = Memory(device, handle, ptr, math.prod(shape) * dtype.itemsize)
    made._view = memory.layout(ptr, shape, dtype) if device.is_host else Layout(shape, dtype, ADDRESSES, ptr)
    made._base = None
    return made


def as_value(array: Array) -> Array:
    """Marks a result, which NumPy gives as a scalar if it has no axes."""
    if not array._view.ndim:
        array._is_value = True
    return array


def as_integers(given: ShapeLike) -> tuple[int, ...]:
    if type(given) is not tuple:
        try:
            return (operator.index(given),)  # type: ignore[arg-type]
        except TypeError:
            given = given.tolist() if isinstance(given, Array) else given
    return tuple(map(operator.index, given))  # type: ignore[arg-type]


def as_shape(given: ShapeLike | None) -> tuple[int, ...]:
    if given is None:
        raise rules.refusal(TypeError, "None is no shape. Use () for an array with no axes.")
    shape = as_integers(given)
    if shape and min(shape) < 0:
        raise InvalidArgumentError(f"The shape {shape} has a negative size.")
    if math.prod(filter(None, shape)) > 2**56:
        raise InvalidArgumentError(f"The shape {shape} has more elements than any memory holds.")
    return shape


def as_number(value: Any) -> float:
    if isinstance(value, numpy.generic | numpy.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, int | float):
        raise TypeError(f"An array or a real number is needed, not {type(value).__name__}. Use anywarp.asarray first.")
    return value


def checked_order(order: str | None, allowed: str = "CFAK", default: str = "C") -> str:
    chosen = default if order is None else order.upper()
    if len(chosen) != 1 or chosen not in allowed:
        raise InvalidArgumentError(f"The order must be one of {', '.join(allowed)}, not {order!r}.")
    return chosen


def dense_strides(shape: Sequence[int], itemsize: int, order: str | Sequence[int]) -> tuple[int, ...]:
    """`order` is "C", "F", or the axes from the slowest to the fastest."""
    axes: Any = {"C": range(len(shape)), "F": range(len(shape))[::-1]}[order] if isinstance(order, str) else order
    strides = [0] * len(shape)
    for axis in reversed(axes):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


def require_aligned(array: Array) -> None:
    unit = dtypes.real_of(array.dtype).itemsize if array.on_host else array.itemsize
    moving = (stride for size, stride in zip(array._view.shape, array.strides, strict=True) if size > 1)
    if array.size and math.gcd(array.data_ptr, *moving) % unit:
        raise InvalidArgumentError(f"Such an array of {array.dtype} is not aligned to its elements. Copy it first.")


def require_array(given: Any, name: str) -> None:
    """For an argument that is written to."""
    if not isinstance(given, Array):
        raise rules.refusal(TypeError, f"`{name}` must be an array, not {type(given).__name__}. Use anywarp.asarray.")


def require_one_device(device: Device, array: Array) -> None:
    if array._memory.device is not device:
        raise InvalidArgumentError(f"One array is on {device} and another on {array.device}. Copy one with to_device.")


def require_writable(array: Array) -> None:
    if not array._view.flags.writeable:
        what = "A broadcast array repeats its elements, so it" if 0 in array.strides else "The array"
        raise InvalidArgumentError(f"{what} is read-only. Write to a copy.")


def new_array(shape: tuple[int, ...], dtype: AnyDType, device: Device, order: str | Sequence[int] = "C") -> Array:
    """`empty`, for arguments that are known to be good. `order` is as for dense_strides."""
    if order == "C" and dtype.kind != "c" and len(shape) <= MOST_AXES:
        handle = c_void_p()
        native.aw_array_empty(device._handle, dtypes.NUMBER_OF[dtype.char], packed(shape), len(shape), handle)
        return adopt(handle.value or 0, device, shape, dtype)
    memory = allocate(device, math.prod(shape) * dtype.itemsize)
    strides = None if order == "C" else dense_strides(shape, dtype.itemsize, order)
    return over(memory, memory.layout(memory.ptr, shape, dtype, strides))


def empty(
    shape: ShapeLike, dtype: DTypeLike = None, order: str | None = "C", *, device: DeviceLike | None = None
) -> Array:
    """With any content. The default type is float64."""
    return new_array(as_shape(shape), as_dtype(dtype), as_device(device), checked_order(order, "CF"))
