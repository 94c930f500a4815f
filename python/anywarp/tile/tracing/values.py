"""What a program's Python holds while it is traced: numbers, tensors, and parts of tensors."""

from __future__ import annotations

import importlib
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..ir.arithmetic import apply, bounds, common_type, convert, flattened, linear, unflattened
from ..ir.nodes import ZERO, Buffer, Const, Expr, Load, Op, TileError, integer
from ..ir.types import TYPES, is_float

_ALIASES = {
    "float": "float32",
    "tfloat32": "float32",
    "half": "float16",
    "double": "float64",
    "short": "int16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "float8_e4m3": "float8_e4m3fn",
    "float4_e2m1fn_x2": "float4_e2m1fn",
}


class DType(str):
    """A type, equal to its name. Calling it converts a number."""

    def __new__(cls, given: object) -> DType:
        name = str(getattr(given, "__name__", given)).rpartition(".")[2]  # NumPy's and PyTorch's types too
        name = _ALIASES.get(name, name)
        if name not in TYPES:
            raise TileError(f"The tile language has no type {given!r}. Choose from {', '.join(TYPES)}.")
        return super().__new__(cls, name)

    def __call__(self, value: object) -> Value:
        return Value(convert(expr_of(value), str(self)), str(self))

    lanes = 1

    @property
    def bits(self) -> int:
        return TYPES[self].bits

    @property
    def bytes(self) -> int:
        return TYPES[self].itemsize

    itemsize = bytes

    def as_torch(self) -> Any:
        """PyTorch's type for a tensor of such elements."""
        names = {"float4_e2m1fn": "float4_e2m1fn_x2", "int4": "int8", "uint4": "uint8"}
        return getattr(importlib.import_module("torch"), names.get(self, self))


def expr_of(value: object) -> Expr:
    if isinstance(value, Value):
        return value.expr
    if isinstance(value, bool):
        return Const(value, "bool")
    if isinstance(value, numbers.Integral):
        return integer(int(value))
    if isinstance(value, numbers.Real):
        return Const(float(value), "float32")
    if isinstance(value, Tensor | Region):
        raise TileError("A number is needed here, not a tile. Index it in a T.Parallel loop, or use T.copy.")
    raise TileError(f"A number is needed here, not {type(value).__name__}.")


def index_of(value: object) -> Expr:
    expr = expr_of(value)
    if is_float(expr.dtype):
        raise TileError("An index or a size must be an integer. Divide with //, or convert with T.int32().")
    return convert(expr, "int64" if "64" in expr.dtype or expr.dtype == "uint32" else "int32")


def constant_of(value: object, what: str) -> int:
    terms, constant = linear(index_of(value))
    if terms:
        raise TileError(f"{what} must be known when the kernel is compiled.")
    if constant <= 0:
        raise TileError(f"{what} must be above 0, not {constant}.")
    return constant


def plain(expr: Expr) -> Any:
    """An integer that is known becomes Python's, so that it can size a tile or choose a branch."""
    return expr.value if isinstance(expr, Const) and expr.dtype == "int32" else Value(expr)


def call(name: str, *values: object) -> Value:
    """A function of floats."""
    exprs = [expr_of(value) for value in values]
    dtype = common_type(*exprs, least="float32")
    return Value(Op(name, tuple(convert(expr, dtype) for expr in exprs), dtype))


def combined(name: str, left: object, right: object) -> Value:
    """It is computed in 32 bits or more, but tells the narrow type that its operands agree on."""
    result = apply(name, expr_of(left), expr_of(right))
    kinds = {one.dtype if isinstance(one, Value) else expr_of(one).dtype for one in (left, right)}
    kinds = {kind for kind in kinds if is_float(kind) == is_float(result.dtype)}
    kind = kinds.pop() if len(kinds) == 1 else result.dtype
    return Value(result, kind if TYPES[kind].computed == result.dtype else None)


def _operator(name: str) -> tuple[Callable[[Value, object], Value], Callable[[Value, object], Value]]:
    return (lambda self, other: combined(name, self, other), lambda self, other: combined(name, other, self))


class Value:
    """A number that is known only when the kernel runs."""

    __array_ufunc__ = None  # NumPy's scalars then leave the operators to this class

    def __init__(self, expr: Expr, dtype: str | None = None) -> None:
        self.expr = expr
        self.dtype = DType(dtype or (expr.buffer.dtype if isinstance(expr, Load) else expr.dtype))

    __add__, __radd__ = _operator("+")
    __sub__, __rsub__ = _operator("-")
    __mul__, __rmul__ = _operator("*")
    __truediv__, __rtruediv__ = _operator("/")
    __floordiv__, __rfloordiv__ = _operator("//")
    __mod__, __rmod__ = _operator("%")
    __and__, __rand__ = _operator("&")
    __or__, __ror__ = _operator("|")
    __xor__, __rxor__ = _operator("^")
    __lshift__, __rlshift__ = _operator("<<")
    __rshift__, __rrshift__ = _operator(">>")
    __lt__, __gt__ = _operator("<")
    __le__, __ge__ = _operator("<=")
    __eq__ = _operator("==")[0]  # type: ignore[assignment]
    __ne__ = _operator("!=")[0]  # type: ignore[assignment]

    def __neg__(self) -> Value:
        if isinstance(self.expr, Const) and is_float(self.expr.dtype):
            return Value(Const(-self.expr.value, self.expr.dtype), self.dtype)
        return Value(Op("negate", (self.expr,), self.expr.dtype), self.dtype) if is_float(self.expr.dtype) else 0 - self

    def __pos__(self) -> Value:
        return self

    def __invert__(self) -> Value:
        return self ^ (True if self.expr.dtype == "bool" else -1)

    def __abs__(self) -> Value:
        if self.expr.dtype.startswith("u"):
            return self
        return call("fabs", self) if is_float(self.expr.dtype) else Value(apply("max", self.expr, (-self).expr))

    def __pow__(self, exponent: object) -> Value:
        if isinstance(exponent, int) and 1 <= exponent <= 4:
            return self if exponent == 1 else self * self ** (exponent - 1)
        return call("pow", self, exponent)

    def __rpow__(self, base: object) -> Value:
        return call("pow", base, self)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        if isinstance(self.expr, Const):
            return bool(self.expr.value)
        raise TileError(
            "Python cannot decide on this value, which is known only when the kernel runs. "
            "Use T.min, T.max or T.if_then_else, or put @T.macro on the function that decides."
        )

    def __float__(self) -> float:
        if isinstance(self.expr, Const):
            return float(self.expr.value)
        raise TileError("This value is known only when the kernel runs. Use the functions of T, such as T.exp.")

    def __int__(self) -> int:
        return int(self.expr.value if isinstance(self.expr, Const) else float(self))

    def astype(self, dtype: object) -> Value:
        return DType(dtype)(self)


class Variable(Value):
    """Of T.alloc_var, or passed as T.Ref: assigning to its name changes it."""

    expr: Load

    def __getitem__(self, key: object) -> Value:
        if key != 0:
            raise TileError("A variable has one element, at index 0.")
        return Value(self.expr)


class Ref:
    """The annotation of a macro's parameter that the macro may assign to."""


def element(buffer: Buffer, indices: tuple[Expr, ...]) -> Load:
    """A local array has no memory to view, so its reshapes are resolved here."""
    if buffer.base and buffer.scope == "local":
        return Load(buffer.base, unflattened(flattened(indices, buffer.shape), buffer.base.sizes))
    return Load(buffer, indices)


@dataclass(frozen=True)
class Region:
    """A box in a buffer."""

    buffer: Buffer
    starts: tuple[Expr, ...]
    extents: tuple[int, ...]  # the most that they can be; 0 if that is not known
    lengths: tuple[Expr | None, ...] = ()  # for each axis, its extent if only the kernel knows it

    @property
    def is_whole(self) -> bool:
        return self.is_fixed and self.extents == self.buffer.sizes and all(start == ZERO for start in self.starts)

    @property
    def is_fixed(self) -> bool:
        return not any(self.lengths)

    def at(self, *steps: Expr) -> Load:
        """The element that many steps from its start, along its last axes."""
        pairs = zip(self.starts, (ZERO,) * (len(self.starts) - len(steps)) + steps, strict=True)
        return element(self.buffer, tuple(apply("+", start, step) for start, step in pairs))

    def at_flat(self, place: Expr) -> Load:
        """In row-major order."""
        return self.at(*unflattened(place, self.extents))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.extents

    @property
    def dtype(self) -> DType:
        return DType(self.buffer.dtype)


class Tensor:
    """An array in global or shared memory, or in registers."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(plain, self.buffer.shape))

    @property
    def dtype(self) -> DType:
        return DType(self.buffer.dtype)

    @property
    def data(self) -> Tensor:
        """For T.Tensor(shape, dtype, data), which makes a view."""
        return self

    def scope(self) -> str:
        return self.buffer.scope.replace("fragment", "local.fragment")

    def __iter__(self) -> Any:
        raise TileError("A tensor cannot be iterated over. Index it in a T.Parallel or T.serial loop.")

    def __getitem__(self, key: object) -> Value | Region:
        keys = tuple(key) if isinstance(key, tuple | list) else (key,)
        name, shape = self.buffer.name, self.buffer.shape
        if len(keys) > len(shape):
            raise TileError(f"{name} has {len(shape)} axes, but is given {len(keys)} indices.")
        keys += (slice(None),) * (len(shape) - len(keys))
        starts, extents, lengths = zip(*map(self._axis, keys, shape), strict=True)
        if any(isinstance(one, slice) for one in keys):
            return Region(self.buffer, starts, extents, lengths)
        return Value(element(self.buffer, starts))

    def _axis(self, key: object, size: Expr) -> tuple[Expr, int, Expr | None]:
        """The start, the extent and the length, as in Region."""

        def place(given: object) -> Expr:
            """One that is always below 0 counts from the end."""
            index = index_of(given)
            return apply("+", size, index) if bounds(index)[1] < 0 else index

        if not isinstance(key, slice):
            start, length = place(key), None
        elif key.step not in (None, 1):
            raise TileError("A slice of a tile cannot have a step. Index it in a T.Parallel loop.")
        else:
            # A window that begins before the tensor and ends inside it is padded, as any other.
            from_end = key.stop is None or bounds(index_of(key.stop))[1] < 0
            start = ZERO if key.start is None else place(key.start) if from_end else index_of(key.start)
            length = apply("-", size if key.stop is None else place(key.stop), start)
        if length and linear(length)[0]:
            return start, 0 if self.buffer.scope == "global" else int(bounds(size)[1]), length
        extent = constant_of(Value(length), "The length of a slice") if length else 1
        low, high = bounds(start)
        if high + extent <= 0 or low >= bounds(size)[1]:
            raise TileError(f"This index is always outside {self.buffer.name}.")
        return start, extent, None


@dataclass(frozen=True)
class TensorType:
    """The shape and type of a parameter, as in `A: T.Tensor((M, K), "float16")`."""

    shape: Any
    dtype: Any = "float32"
    strides: Any = ()


def shape_of(shape: object) -> tuple[object, ...]:
    return tuple(shape) if isinstance(shape, tuple | list) else (shape,)
