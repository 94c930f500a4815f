"""Python's operators of arrays. Small arrays are bound by the time spent here, so the usual cases take a short way."""

from collections.abc import Callable
from ctypes import c_void_p
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, creation, dtypes, products, rules, views
from . import elementwise as e
from ._native import native, pack_array, packed_number
from .applying import library_result
from .core import Array, adopt, as_value
from .memory import MOST_AXES, Layout
from .quieting import quiet
from .shortcuts import small_result
from .ufuncs import ufunc

_Binary = Callable[[Array, Any], Any]
_ndarray = numpy.ndarray
_NUMBERS = {int: "1", float: "."}
# NumPy 2 gives these operands the types that we do.
_NUMPY_TAKES = {_ndarray, *_NUMBERS} if dtypes.HAS_NUMPY_2 else set()


def _defers_to(other: Any) -> bool:
    """Whether it is of another library, such as a sparse matrix, whose own operator should have its turn."""
    if isinstance(other, Array | numpy.ndarray | numpy.generic | int | float | complex | list | tuple):
        return False
    return not creation.is_on_a_device(other) or getattr(other, "__array_ufunc__", 0) is None


def _binary(function: ufunc, reflected: bool = False, in_place: bool = False) -> _Binary:
    """Whatever a short way cannot do, or refuses, takes the long one, which has the errors."""
    operation = function._operation
    host, name = operation.numpys, operation.builtin

    def on_card(self: Array, other: Any) -> Array | None:
        view = self._view
        shape = view.shape
        letter: str
        if type(other) is Array:
            letter = other._view.dtype.char
            shape = shape if shape == other._view.shape else views.common_shape(shape, other._view.shape)
        elif not (letter := _NUMBERS.get(type(other), "")):
            return None
        dtype = library_result(operation, letter + view.dtype.char if reflected else view.dtype.char + letter)
        if dtype is None or len(shape) > MOST_AXES or (in_place and not view.flags.writeable):
            return None
        own = pack_array(0, self._handle)
        given = pack_array(0, other._handle) if type(other) is Array else packed_number(other)
        if in_place:
            native.aw_array_apply(name, own + given, 2, self._handle, None)
            return self
        result = c_void_p()
        native.aw_array_apply(name, given + own if reflected else own + given, 2, None, result)
        made = adopt(result.value or 0, self._memory.device, shape, dtype)
        return made if shape else as_value(made)

    def long_way(self: Array, other: Any) -> Any:
        if _defers_to(other):
            return NotImplemented
        return function._results((other, self) if reflected else (self, other), (self,) * in_place)[0]

    def giving_new(self: Array, other: Any, /) -> Any:
        try:
            made = small_result(host, other, self) if reflected else small_result(host, self, other)
            if type(made) is Array:
                return made
            if made is not None:
                return as_value(copying.shared(numpy.asarray(made, order="C")))
            if type(self._view) is Layout and (made := on_card(self, other)) is not None:
                return made
        except rules.NUMPYS_ERRORS:
            pass
        return long_way(self, other)

    def changing_self(self: Array, other: Any, /) -> Any:
        a = self._view
        b = other._view if type(other) is Array else other
        if not a.ndim and hasattr(self, "_is_value") and not rules.as_cupy:
            return NotImplemented  # Python then replaces it, as it would one of NumPy's scalars
        try:
            if type(a) is Layout:
                if on_card(self, other) is not None:
                    return self
            elif type(b) in _NUMPY_TAKES and type(other) is not _ndarray and function is not e.power:
                quiet().run(host, a, b, a)  # power is left out, since it may refuse when it is half done
                return self
        except rules.NUMPYS_ERRORS:
            pass
        return long_way(self, other)

    return changing_self if in_place else giving_new


def _equality(function: ufunc) -> _Binary:
    """CuPy compares each element with an object such as None. Here `None in [array]` works instead."""
    compare = _binary(function)

    def method(self: Array, other: Any, /) -> Any:
        result = compare(self, other)
        kind: Any = type(other)
        if result is not NotImplemented or not rules.as_cupy or hasattr(kind, "__array_priority__"):
            return result
        if other is not None and (kind.__eq__, kind.__ne__) != (object.__eq__, object.__ne__):
            raise rules.refusal(TypeError, f"An array cannot be compared with a {kind.__name__}.")
        return creation.full(self.shape, function is e.not_equal, device=self.device)

    return method


def _matmul(a: Any, b: Any, /) -> Any:
    for one in (a, b):
        if _defers_to(one):
            return NotImplemented
        if not isinstance(one, Array):
            raise rules.refusal(TypeError, f"@ needs two arrays, not {type(one).__name__}. Use anywarp.asarray first.")
    return products.matmul(a, b)


def _matmul_in_place(self: Array, other: Array, /) -> Array:
    product = self @ other
    if product.shape != self.shape:
        raise InvalidArgumentError(f"@= gives the shape {product.shape}, which {self.shape} cannot hold. Use @.")
    dtypes.require_cast(product.dtype, self.dtype, "same_kind", "The product")
    copying.assign(self, product)
    return self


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
OPERATORS: dict[str, Any] = {
    **{f"__{name}__": _binary(function) for name, function in (_COMPARISONS | _ARITHMETIC).items()},
    **{f"__r{name}__": _binary(function, reflected=True) for name, function in _ARITHMETIC.items()},
    **{f"__i{name}__": _binary(function, in_place=True) for name, function in _ARITHMETIC.items()},
    "__eq__": _equality(e.equal),
    "__ne__": _equality(e.not_equal),
    "__matmul__": _matmul,
    "__rmatmul__": lambda self, other, /: _matmul(other, self),
    "__imatmul__": _matmul_in_place,
    "__divmod__": lambda self, other, /: e.divmod(self, other),
    "__rdivmod__": lambda self, other, /: e.divmod(other, self),
    "__neg__": lambda self: e.negative(self),
    "__pos__": lambda self: e.positive(self),
    "__abs__": lambda self: e.absolute(self),
    "__invert__": lambda self: e.invert(self),
}
