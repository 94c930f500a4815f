"""Types, conversions and functions of numbers."""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ..ir.arithmetic import convert, select
from ..ir.nodes import Op, TileError
from ..ir.types import NIBBLES, TYPES, is_float, limits
from ..tracing.values import DType, Value, call, combined, expr_of

__all__ = [
    "And",
    "Cast",
    "Not",
    "Or",
    "PrimExpr",
    "Select",
    "__cos",
    "__exp",
    "__exp10",
    "__ffs",
    "__log",
    "__log2",
    "__log10",
    "__sin",
    "__tan",
    "abs",
    "acos",
    "acosh",
    "align_up",
    "all",
    "any",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bfloat16",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "bool",
    "cast",
    "cdiv",
    "ceil",
    "ceildiv",
    "clamp",
    "copysign",
    "cos",
    "cosh",
    "double",
    "dtype",
    "erf",
    "exp",
    "exp2",
    "exp10",
    "expm1",
    "fabs",
    "fast_rcp",
    "float",
    "float4_e2m1fn",
    "float8_e4m3",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float16",
    "float32",
    "float64",
    "floor",
    "floordiv",
    "floormod",
    "fmod",
    "half",
    "hypot",
    "if_then_else",
    "index_to_coordinates",
    "infinity",
    "int",
    "int4",
    "int8",
    "int16",
    "int32",
    "int64",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "log2",
    "log10",
    "long",
    "max",
    "max_value",
    "min",
    "min_value",
    "nearbyint",
    "popcount",
    "pow",
    "reinterpret",
    "round",
    "rsqrt",
    "shift_left",
    "shift_right",
    "short",
    "sigmoid",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "tfloat32",
    "trunc",
    "truncdiv",
    "truncmod",
    "uint",
    "uint4",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

dtype, PrimExpr = DType, Value
bool, int4, int8, int16, int32, int64 = map(DType, ("bool", "int4", "int8", "int16", "int32", "int64"))
uint4, uint8, uint16, uint32, uint64 = map(DType, ("uint4", "uint8", "uint16", "uint32", "uint64"))
float16, bfloat16, float32, float64 = map(DType, ("float16", "bfloat16", "float32", "float64"))
float4_e2m1fn, float8_e4m3fn, float8_e5m2 = map(DType, ("float4_e2m1fn", "float8_e4m3fn", "float8_e5m2"))
float8_e4m3fnuz, float8_e5m2fnuz, float8_e8m0fnu = map(DType, ("float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"))
short, int, uint, long, half, float, double = int16, int32, uint32, int64, float16, float32, float64
tfloat32, float8_e4m3 = float32, float8_e4m3fn

_LARGEST = {
    "float4_e2m1fn": 6.0,
    "float8_e4m3fn": 448.0,
    "float8_e4m3fnuz": 240.0,
    "float8_e5m2": 57344.0,
    "float8_e5m2fnuz": 57344.0,
    "float8_e8m0fnu": 2.0**127,
    "float16": 65504.0,
    "bfloat16": (2 - 2**-7) * 2.0**127,
    "float32": (2 - 2**-23) * 2.0**127,
    "float64": (2 - 2**-52) * 2.0**1023,
}


def cast(value: Any, dtype: Any) -> Any:
    return DType(dtype)(value)


def Cast(dtype: Any, value: Any) -> Any:  # noqa: N802
    return cast(value, dtype)


def reinterpret(value: Any, dtype: Any) -> Any:
    """The same bits as another type of that size. The type may come first."""
    if isinstance(value, str):
        value, dtype = dtype, value
    if dtype == "handle":  # T.attr takes a null pointer
        return None
    kind, source = DType(dtype), value if isinstance(value, Value) else Value(expr_of(value))
    old: str = source.dtype
    if not is_float(old) and TYPES[old].computed == "int32" and kind.bits <= 32:  # it may have been computed wider
        old = f"int{8 * kind.bytes}"
    if TYPES[old].itemsize != kind.bytes:
        raise TileError(f"{source.dtype} has {source.dtype.bits} bits, but {kind} has {kind.bits}. Convert it first.")
    if not is_float(old) and not is_float(kind):
        return kind(source)
    bits = convert(source.expr, "uint4") if kind in NIBBLES and not is_float(old) else source.expr
    return Value(Op(f"reinterpret {old} {kind}", (bits,), TYPES[kind].computed), kind)


def infinity(dtype: Any = float32) -> Any:
    if not is_float(DType(dtype)):
        raise TileError(f"{dtype} has no infinity.")
    return cast(math.inf, dtype)


def max_value(dtype: Any) -> Any:
    return cast(_LARGEST.get(DType(dtype)) or limits(DType(dtype))[1], dtype)


def min_value(dtype: Any) -> Any:
    return -max_value(dtype) if is_float(DType(dtype)) else cast(limits(DType(dtype))[0], dtype)


def _binary(name: str, on_host: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def of_two(a: Any, b: Any) -> Any:
        return combined(name, a, b) if isinstance(a, Value) or isinstance(b, Value) else on_host(a, b)

    return lambda *operands: functools.reduce(of_two, operands)


max, min = _binary("max", builtins.max), _binary("min", builtins.min)
And, Or = _binary("&&", lambda a, b: a and b), _binary("||", lambda a, b: a or b)
all, any = And, Or
floordiv, floormod, shift_left, shift_right = operator.floordiv, operator.mod, operator.lshift, operator.rshift
bitwise_and, bitwise_or, bitwise_xor, bitwise_not = operator.and_, operator.or_, operator.xor, operator.invert
abs = fabs = builtins.abs


def _function(name: str) -> Callable[..., Any]:
    return functools.partial(call, name)


exp, exp2, expm1, log, log2, log10, log1p = map(_function, ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"))
sqrt, rsqrt, pow, erf, hypot = map(_function, ("sqrt", "rsqrt", "pow", "erf", "hypot"))
sin, cos, tan, asin, acos, atan, atan2 = map(_function, ("sin", "cos", "tan", "asin", "acos", "atan", "atan2"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_function, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
floor, ceil, trunc, copysign, fmod = map(_function, ("floor", "ceil", "trunc", "copysign", "fmod"))
nearbyint = _function("rint")


def round(x: Any, rounding_mode: str = "ties-to-even") -> Any:
    if rounding_mode not in ("ties-to-even", "ties-away-from-zero"):
        raise TileError(f"T.round takes 'ties-to-even' or 'ties-away-from-zero', not {rounding_mode!r}.")
    if rounding_mode == "ties-to-even":
        return nearbyint(x)
    return if_then_else(abs(x - trunc(x)) == 0.5, x + copysign(0.5, x), nearbyint(x))


def exp10(x: Any) -> Any:
    return pow(10, x)


__exp, __exp10, __log, __log2, __log10, __sin, __cos, __tan = exp, exp10, log, log2, log10, sin, cos, tan


def fast_rcp(x: Any) -> Any:
    return 1 / x


def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(-x))


def isnan(x: Any) -> Any:
    return x != x


def isinf(x: Any) -> Any:
    return abs(x) == math.inf


def isfinite(x: Any) -> Any:
    return abs(x) < math.inf


def clamp(dst: Any, min_val: Any, max_val: Any) -> Any:
    return min(max(dst, min_val), max_val)


def ceildiv(a: Any, b: Any) -> Any:
    return (a + (b - 1)) // b


cdiv = ceildiv


def align_up(a: Any, b: Any) -> Any:
    return ceildiv(a, b) * b


def truncdiv(a: Any, b: Any) -> Any:
    """As in C."""
    return if_then_else((a < 0) ^ (b < 0), -(abs(a) // abs(b)), abs(a) // abs(b))


def truncmod(a: Any, b: Any) -> Any:
    return a - truncdiv(a, b) * b


def popcount(x: Any) -> Any:
    bits = x if isinstance(x, Value) else Value(expr_of(x))
    return Value(Op("count_bits", (convert(bits.expr, f"uint{bits.dtype.bits}"),), "int32"))


def __ffs(x: Any) -> Any:
    """The place of the lowest bit that is set, from 1; or 0."""
    return if_then_else(x == 0, 0, popcount(x ^ (x - 1)))


def Not(x: Any) -> Any:  # noqa: N802
    return if_then_else(x, False, True)


def if_then_else(condition: Any, chosen: Any, other: Any) -> Any:
    if not isinstance(condition, Value):
        return chosen if condition else other
    result = select(condition.expr, expr_of(chosen), expr_of(other))
    kind = combined("max", chosen, other).dtype
    return Value(result, kind if TYPES[kind].computed == result.dtype else None)


Select = if_then_else


def index_to_coordinates(index: Any, shape: Sequence[Any]) -> list[Any]:
    """Of an element of an array in row-major order. An index past the end gives a first one past the end."""
    coordinates = []
    for size in shape[:0:-1]:
        coordinates.append(index % size)
        index = index // size
    return [index, *reversed(coordinates)]
