"""Builds expressions, and tells what is known of integers: that decides bounds checks and wide accesses."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .nodes import TRUE, ZERO, Const, Expr, Load, Op, TileError, Var, integer
from .types import SMALL_FLOATS, TYPES, is_float, limits

_RANKED = ("bool", "int32", "uint32", "int64", "uint64", "float32", "float64")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_BITWISE = ("&", "|", "^", "<<", ">>")
_FOLDS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "min": min,
    "max": max,
}
_TESTS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": operator.and_,
    "||": operator.or_,
    "!": operator.not_,
    "cast bool": bool,
    "select": lambda condition, chosen, other: chosen if condition else other,
}


def convert(expr: Expr, dtype: str) -> Expr:
    """Rounds or wraps to `dtype`. The result has the type in which that one is computed."""
    computed = TYPES[dtype].computed
    if expr.dtype == dtype:
        return expr
    if isinstance(expr, Const):
        if dtype == "bool":
            return Const(bool(expr.value), dtype)
        exact = (1,) if dtype in SMALL_FLOATS else (0, 1, math.inf, -math.inf)
        if is_float(dtype) and (dtype == computed or expr.value in exact):
            return Const(float(expr.value), computed)
        if not is_float(dtype) and limits(dtype)[0] <= expr.value <= limits(dtype)[1]:
            return Const(int(expr.value), computed)
    return Op(f"cast {dtype}", (expr,), computed)


def common_type(*exprs: Expr, least: str = "bool") -> str:
    return max((least, *(expr.dtype for expr in exprs)), key=_RANKED.index)


def apply(name: str, left: Expr, right: Expr) -> Expr:
    if name in ("&&", "||"):
        return Op(name, (convert(left, "bool"), convert(right, "bool")), "bool")
    least = "float32" if name == "/" else "bool" if name in ("&", "|", "^", *COMPARISONS) else "int32"
    dtype = common_type(left, right, least=least)
    if name in _BITWISE and is_float(dtype):
        raise TileError(f"{name} takes integers, not {dtype}.")
    left, right = convert(left, dtype), convert(right, dtype)
    if name in COMPARISONS:
        return Op(name, (left, right), "bool")
    if dtype == "int32" and isinstance(right, Const):
        if name in ("//", "%") and right.value == 0:
            raise TileError("This divides by zero.")
        if isinstance(left, Const):
            return integer(_FOLDS[name](left.value, right.value))
        if right.value == {"+": 0, "-": 0, "*": 1, "//": 1}.get(name):
            return left
    if dtype == "int32" and left == {"+": ZERO, "*": integer(1)}.get(name):
        return right
    return Op(name, (left, right), dtype)


def select(condition: Expr, chosen: Expr, other: Expr) -> Expr:
    dtype = common_type(chosen, other)
    return Op("select", (convert(condition, "bool"), convert(chosen, dtype), convert(other, dtype)), dtype)


def all_of(*conditions: Expr) -> Expr:
    given = [one for one in conditions if one != TRUE]
    return functools.reduce(functools.partial(apply, "&&"), given) if given else TRUE


def neutral(combine: str, dtype: str) -> Const:
    """What leaves a reduction's result as it is."""
    low, high = (-math.inf, math.inf) if is_float(dtype) else limits(dtype)
    all_bits = high if low == 0 else -1
    return Const({"max": low, "min": high, "&": all_bits}.get(combine, 0.0 if is_float(dtype) else 0), dtype)


def flattened(indices: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    total = indices[0]
    for index, size in zip(indices[1:], shape[1:], strict=True):
        total = apply("+", apply("*", total, size), index)
    return total


def _sum(terms: Mapping[Expr, int], constant: int) -> Expr:
    total: Expr = ZERO
    for term, factor in terms.items():
        total = apply("+", total, apply("*", term, integer(factor)))
    return apply("+", total, integer(constant))


def unflattened(flat: Expr, sizes: Sequence[int]) -> tuple[Expr, ...]:
    """Divides term by term where it can, so that the indices stay open to analysis."""
    indices = []
    for size in sizes[:0:-1]:
        terms, constant = linear(flat)
        rest = _sum({term: factor for term, factor in terms.items() if factor % size}, constant % size)
        flat = _sum({term: factor // size for term, factor in terms.items() if not factor % size}, constant // size)
        if not 0 <= bounds(rest)[0] <= bounds(rest)[1] < size:
            flat, rest = apply("+", flat, apply("//", rest, integer(size))), apply("%", rest, integer(size))
        indices.append(rest)
    return (flat, *reversed(indices))


def linear(expr: Expr) -> tuple[dict[Expr, int], int]:
    """An integer as factor * term + ... + constant."""
    if isinstance(expr, Const):
        return {}, int(expr.value)
    if isinstance(expr, Op) and expr.name in ("+", "-", "*") and expr.dtype in ("int32", "int64"):
        (left, a), (right, b) = map(linear, expr.args)
        if expr.name != "*":
            sign = 1 if expr.name == "+" else -1
            summed = {term: left.get(term, 0) + sign * right.get(term, 0) for term in left | right}
            return {term: factor for term, factor in summed.items() if factor}, a + sign * b
        if not left or not right:
            terms, scale = (left, b) if left else (right, a)
            return {term: factor * scale for term, factor in terms.items() if scale}, a * b
    return {expr: 1}, 0


def _term_bounds(term: Expr) -> tuple[float, float]:
    if isinstance(term, Var):
        return term.low, term.high
    if isinstance(term, Op) and term.name == "cast int64" and term.args[0].dtype == "int32":
        return bounds(term.args[0])
    if isinstance(term, Op) and term.name in ("min", "max", "select", "//", "%", "*", "&"):
        (low, high), (other_low, other_high) = map(bounds, term.args[-2:])
        if term.name in ("min", "max"):
            return _FOLDS[term.name](low, other_low), _FOLDS[term.name](high, other_high)
        if term.name == "select":
            return min(low, other_low), max(high, other_high)
        if term.name == "%" and other_low > 0:
            return 0, other_high - 1
        if term.name == "&" and other_low >= 0:
            return 0, other_high
        if term.name == "//" and other_low > 0 and low >= 0:
            return 0, high if high == math.inf else high // other_low
        if term.name == "*" and low >= 0 and other_low >= 0:
            return low * other_low, high * other_high if high and other_high else 0
    return -math.inf, math.inf


def bounds(expr: Expr) -> tuple[float, float]:
    """The least and the largest value that an integer can have."""
    terms, constant = linear(expr)
    ends = [sorted(end * factor for end in _term_bounds(term)) for term, factor in terms.items()]
    low, high = constant + sum(end[0] for end in ends), constant + sum(end[1] for end in ends)
    return (low, high) if low >= 0 or not expr.dtype.startswith("u") else (0, math.inf)


def edge_tests(load: Load) -> list[Expr]:
    """The conditions that the element exists, without those that always hold."""
    tests = []
    for index, size in zip(load.indices, load.buffer.shape, strict=True):
        low, high = bounds(index)
        tests += [apply(">=", index, ZERO)] * (low < 0) + [apply("<", index, size)] * (high >= bounds(size)[0])
    return tests


def multiple(expr: Expr, known: Mapping[Var, int]) -> int:
    """A number that always divides an integer; 0 for zero. `known` has that of sizes."""

    def of_term(term: Expr) -> int:
        if isinstance(term, Var):
            return known.get(term, term.multiple)
        if isinstance(term, Op) and term.name == "*":
            return math.prod(multiple(arg, known) for arg in term.args)
        return 1

    terms, constant = linear(expr)
    return math.gcd(constant, *(factor * of_term(term) for term, factor in terms.items()))


def substitute(expr: Expr, values: Mapping[Var, Expr]) -> Expr:
    if isinstance(expr, Var):
        return values.get(expr, expr)
    if isinstance(expr, Load):
        return Load(expr.buffer, tuple(substitute(index, values) for index in expr.indices))
    if isinstance(expr, Const):
        return expr
    args = tuple(substitute(arg, values) for arg in expr.args)
    return apply(expr.name, *args) if expr.name in _FOLDS else Op(expr.name, args, expr.dtype)


def evaluate(expr: Expr, values: Mapping[Var, Any]) -> Any:
    """A size, a grid or a condition, on the host."""
    if isinstance(expr, Const):
        return expr.value
    if isinstance(expr, Var):
        return values[expr]
    if isinstance(expr, Op) and (function := _FOLDS.get(expr.name) or _TESTS.get(expr.name)):
        return function(*(evaluate(arg, values) for arg in expr.args))
    if isinstance(expr, Op) and expr.name in ("cast int32", "cast int64", "cast uint32"):
        return int(evaluate(expr.args[0], values))
    raise TileError("A size can be made only of integers, other sizes, + - * // %, T.ceildiv, T.min and T.max.")
