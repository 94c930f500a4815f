"""Elementwise functions that are no ufuncs: rounding, limits, comparisons with a tolerance, and bits."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules, views
from . import elementwise as e
from .applying import delivered
from .builtin import EVERY, builtin, loops
from .core import Array, as_shape, as_value, new_array
from .creation import asarray, operands, together, zeros_like
from .joining import stack
from .picking import copyto, where
from .reductions import Out
from .ufuncs import ufunc

_clip = ufunc.of(builtin("clip", loops(EVERY, "TTT->T"), "kClip", "smaller_of(larger_of(in0, in1), in2)"))


def clip(
    a: Any, /, min: Any = None, max: Any = None, out: Out = None, *, a_min: Any = None, a_max: Any = None
) -> Array:
    x, low, high = operands(asarray(a), a_min if min is None else min, a_max if max is None else max)
    if x.dtype.kind in "iu":  # a Python integer beyond the type is no limit
        limits = numpy.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None:
        return e.minimum(x, x if high is None else high, out=out)
    return e.maximum(x, low, out=out) if high is None else _clip(x, low, high, out=out)


def round(a: Any, /, decimals: int = 0, out: Out = None) -> Array:
    """To the nearest multiple of 10**-decimals. Ties go to the even one."""
    x, places = asarray(a), operator.index(decimals)
    if x.dtype.kind in "iu" and places >= 0:
        return delivered(x.copy(), out)
    if not places:
        return e.rint(x, out=out)
    if x.dtype.kind == "c":
        result = new_array(x.shape, x.dtype, x.device)
        result.real[...], result.imag[...] = round(x.real, places), round(x.imag, places)
        return delivered(result, out)
    if x.dtype.kind == "b":
        raise rules.refusal(TypeError, "Bools have no decimals to round.")
    scale = float(copying.quietly(numpy.power, 10.0, abs(places)))
    result = e.rint(x * scale) / scale if places > 0 else e.rint(x / scale) * scale
    return delivered(copying.converted(result, x.dtype), out)


around = round


def fix(x: Any, out: Out = None) -> Array:
    return e.trunc(asarray(x), out=out)


def angle(z: Any, deg: bool = False) -> Array:
    x = asarray(z)
    result = e.arctan2(x.imag, x.real) if x.dtype.kind == "c" else e.arctan2(0, x)
    return result * (180 / math.pi) if deg else result


def sinc(x: Any) -> Array:
    turned = math.pi * asarray(x)
    return where(turned == 0, 1, e.sin(turned) / turned)


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    result = asarray(x, order="K", copy=True if copy else None)
    if result.dtype.kind not in "fc":
        return result
    largest = dtypes.finfo(result).max
    values = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
        for value, mask in zip(values, (e.isnan(part), part == math.inf, part == -math.inf), strict=True):
            copyto(part, value, where=mask)
    return as_value(result)


def real_if_close(a: Any, tol: float = 100) -> Array:
    x = asarray(a)
    if x.dtype.kind != "c":
        return x
    return x.real if (abs(x.imag) < (dtypes.finfo(x).eps * tol if tol > 1 else tol)).all() else x


# ---- Tests ----


def _is_infinity(x: Any, value: float, out: Out) -> Array:
    given = asarray(x)
    if given.dtype.kind == "c":
        raise rules.refusal(TypeError, "A complex infinity has no sign. Use isinf.")
    return delivered(given == value if given.dtype.kind == "f" else zeros_like(given, bool), out)


def isposinf(x: Any, out: Out = None) -> Array:
    return _is_infinity(x, math.inf, out)


def isneginf(x: Any, out: Out = None) -> Array:
    return _is_infinity(x, -math.inf, out)


def iscomplex(x: Any) -> Any:
    return x.imag != 0 if dtypes.letter_of(x) else asarray(x).imag != 0


def isreal(x: Any) -> Any:
    return x.imag == 0 if dtypes.letter_of(x) else asarray(x).imag == 0


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    x, y, rtol, atol = operands(a, b, rtol, atol)
    dtype = dtypes.computed(dtypes.result_type(x, y, 1.0))
    x, y = (asarray(one, dtype) for one in together(x, y))
    close = (abs(x - y) <= atol + rtol * abs(y)) & e.isfinite(y) | (x == y)
    return asarray(close | e.isnan(x) & e.isnan(y) if equal_nan else close)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """An array with no axes, like the two below."""
    return isclose(a, b, rtol, atol, equal_nan).all()


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Array:
    x, y = together(a1, a2)
    if x.shape != y.shape:
        return asarray(False, device=x.device)
    return ((x == y) | e.isnan(x) & e.isnan(y) if equal_nan else x == y).all()


def array_equiv(a1: Any, a2: Any) -> Array:
    x, y = together(a1, a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1], strict=False))
    return (x == y).all() if fits else asarray(False, device=x.device)


# ---- Bits ----


def _bit_values(like: Array, bitorder: str) -> Array:
    if bitorder not in ("big", "little"):
        raise InvalidArgumentError(f"`bitorder` is {bitorder!r}. Use 'big' or 'little'.")
    return asarray([1 << bit for bit in range(8)][:: -1 if bitorder == "big" else 1], dtypes.uint8, device=like.device)


def _last(a: Array, axis: int | None) -> Array:
    return copying.flat(a) if axis is None else views.moved(a, views.checked_axis(axis, a.ndim), -1)


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Array:
    if asarray(a).dtype.kind not in "biu":
        raise rules.refusal(TypeError, f"packbits takes bools or integers, not {asarray(a).dtype}.")
    lines = _last(asarray(a), axis)
    *others, count = lines.shape
    bits = copying.filled((*others, -(-count // 8) * 8), False, dtypes.bool_, lines.device)
    bits[..., :count] = lines
    packed = (bits.reshape(*others, -(-count // 8), 8) * _bit_values(lines, bitorder)).sum(-1, dtypes.uint8)
    return copying.dense(views.moved(packed, -1, axis or 0))


def unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Array:
    if asarray(a).dtype != dtypes.uint8:
        raise rules.refusal(TypeError, f"unpackbits takes uint8, not {asarray(a).dtype}.")
    lines = _last(asarray(a), axis)
    bits = (lines[..., None] & _bit_values(lines, bitorder) != 0).reshape(*lines.shape[:-1], 8 * lines.shape[-1])
    length = bits.shape[-1] if count is None else count if count >= 0 else bits.shape[-1] + count
    result = copying.filled(as_shape((*lines.shape[:-1], length)), 0, dtypes.uint8, lines.device)
    result[..., : bits.shape[-1]] = bits[..., :length]
    return copying.dense(views.moved(result, -1, axis or 0))


# ---- Functions of functions ----


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    given = asarray(x)
    masks = asarray(condlist, bool, device=given.device)
    masks = masks[None] if masks.ndim <= given.ndim and (given.ndim or not masks.ndim) else masks
    if len(funclist) - len(masks) not in (0, 1):
        raise InvalidArgumentError(f"{len(masks)} conditions need as many functions, or one more.")
    result = zeros_like(given)
    for mask, function in zip([*masks, ~masks.any(0)], funclist, strict=False):
        result[mask] = function(given[mask], *args, **kw) if callable(function) else function
    return result


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Array:
    """It calls the function once for each line, so it is slow on a card."""
    given = asarray(arr)
    axis = views.checked_axis(axis, given.ndim)
    lines = views.moved(given, axis, -1)
    if 0 in lines.shape[:-1]:
        raise InvalidArgumentError(f"An array of the shape {given.shape} has no lines along axis {axis}.")
    results = [func1d(lines[(*place, ...)], *args, **kwargs) for place in numpy.ndindex(*lines.shape[:-1])]
    joined = stack(together(given, *results)[1:])
    joined, rank = joined.reshape(lines.shape[:-1] + joined.shape[1:]), given.ndim - 1
    return views.permuted(joined, [*range(axis), *range(rank, joined.ndim), *range(axis, rank)])


def apply_over_axes(func: Callable[..., Array], a: Any, axes: Any) -> Array:
    result = asarray(a)
    for axis in views.checked_axes(axes, result.ndim):
        reduced = func(result, axis)
        if result.ndim - reduced.ndim not in (0, 1):
            raise InvalidArgumentError("The function must keep an array's axes, or drop one.")
        result = reduced if reduced.ndim == result.ndim else reduced[(*[slice(None)] * axis, None, ...)]
    return result
