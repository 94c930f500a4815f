"""Differences, integrals, interpolation and convolution of sampled values."""

import math
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules, views
from .core import Array, Axes, new_array
from .creation import asarray, operands, together
from .elementwise import isnan, not_equal, subtract
from .host import array_from_host, needs_host
from .joining import concatenate
from .mapping import run_map
from .ordering import argsort, searchsorted
from .picking import take, where
from .products import conjugated
from .shapes import atleast_1d, ndim


def _neighbours(a: Array, axis: int) -> tuple[Array, Array]:
    """All but the first along the axis, and all but the last."""
    return views.along(a, axis, slice(1, None)), views.along(a, axis, slice(-1))


def diff(a: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    given = asarray(a)
    if n < 0 or not given.ndim:
        raise InvalidArgumentError("diff takes an array with an axis, and an order that is not negative.")
    axis = views.checked_axis(axis, given.ndim)
    if n and (prepend is not None or append is not None):
        end = (*given.shape[:axis], 1, *given.shape[axis + 1 :])
        parts = together(*(one for one in (prepend, given, append) if one is not None))
        given = concatenate([one if one.ndim else views.spread(one, end) for one in parts], axis)
    for _ in range(n):
        given = (not_equal if given.dtype.kind == "b" else subtract)(*_neighbours(given, axis))
    return given


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    steps = subtract(*_neighbours(copying.flat(asarray(ary)), 0))
    parts = together(*(one for one in (to_begin, steps, to_end) if one is not None))
    return concatenate(parts, None, dtype=steps.dtype)


def _even_slopes(result: Array, f: Array, step: Any, edge_order: int) -> None:
    """Along the first axis."""
    result[1:-1] = (f[2:] - f[:-2]) / (2 * step)
    if edge_order == 1:
        result[0], result[-1] = (f[1] - f[0]) / step, (f[-1] - f[-2]) / step
    else:
        result[0] = -1.5 / step * f[0] + 2 / step * f[1] - 0.5 / step * f[2]
        result[-1] = 0.5 / step * f[-3] - 2 / step * f[-2] + 1.5 / step * f[-1]


def _uneven_slopes(result: Array, f: Array, points: Array, edge_order: int) -> None:
    """Of second order, each is the slope of the parabola through three points."""
    gaps = diff(asarray(points, dtypes.inexact(points.dtype))).reshape(-1, *[1] * (f.ndim - 1))
    slopes = diff(asarray(f, dtypes.computed(f.dtype)), axis=0) / gaps
    result[1:-1] = (slopes[:-1] * gaps[1:] + slopes[1:] * gaps[:-1]) / (gaps[:-1] + gaps[1:])
    for end, inner in ((0, 1), (-1, -2)):
        bend = (slopes[end] - slopes[inner]) * gaps[end] / (gaps[end] + gaps[inner]) if edge_order == 2 else 0
        result[end] = slopes[end] + bend


def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    given, *spacings = operands(asarray(f), *(varargs or [1.0]))
    axes = views.checked_axes(axis, given.ndim)
    spacings *= len(axes) if len(spacings) == 1 and not ndim(spacings[0]) else 1
    if len(spacings) != len(axes) or given.dtype.kind == "b":
        raise rules.refusal(TypeError, f"gradient takes numbers, and one spacing or one for each of {len(axes)} axes.")
    if edge_order not in (1, 2) or any(given.shape[at] <= edge_order for at in axes):
        raise InvalidArgumentError(f"`edge_order` is {edge_order}. Use 1 or 2, with more elements than that in a line.")
    values, results = asarray(given, dtypes.inexact(given.dtype)), []
    for at, spacing in zip(axes, spacings, strict=True):
        if ndim(spacing) and spacing.shape != given.shape[at : at + 1]:
            raise InvalidArgumentError(f"Points of the shape {spacing.shape} do not fit axis {at} of {given.shape}.")
        results.append(new_array(values.shape, values.dtype, values.device))
        slopes = _uneven_slopes if ndim(spacing) else _even_slopes
        slopes(views.moved(results[-1], at, 0), views.moved(values, at, 0), spacing, edge_order)
    return results[0] if len(results) == 1 else tuple(results)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    values, points, gaps = operands(asarray(y), x, dx)
    at = views.checked_axis(axis, values.ndim)
    if points is not None:
        gaps = diff(points).reshape(-1, *[1] * (values.ndim - at - 1)) if points.ndim == 1 else diff(points, axis=axis)
    later, earlier = _neighbours(values, at)
    return asarray((gaps * (later + earlier) / 2.0).sum(axis))


def unwrap(p: Any, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi) -> Array:
    given = asarray(p)
    steps, dtype = diff(given, axis=axis), dtypes.result_type(given, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    if 2 * half == period:  # a step of exactly half a period keeps its sign
        wrapped = where((wrapped == -half) & (steps > 0), half, wrapped)
    corrections = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    result = given.astype(dtype, order="K")
    later = _neighbours(result, views.checked_axis(axis, given.ndim))[0]
    later[...] = later + corrections.cumsum(axis)
    return result


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: float | None = None) -> Array:
    at, knots, values = together(x, xp, fp)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size or period == 0:
        raise InvalidArgumentError("interp needs as many values as points, along one axis, and a period other than 0.")
    at, knots = (one.astype(dtypes.float64, casting="safe", copy=False) for one in (at, knots))
    if values.dtype.kind == "c":
        result = new_array(at.shape, dtypes.complex128, at.device)
        for name in ("real", "imag"):
            ends = [None if one is None else getattr(one, name) for one in (left, right)]
            setattr(result, name, interp(at, knots, getattr(values, name), *ends, period))  # type: ignore[call-arg]
        return result
    values = asarray(values, dtypes.float64)
    if period is not None:
        period, left, right = abs(period), None, None
        at, order = at % period, argsort(knots % period)
        order = concatenate([order[-1:], order, order[:1]])
        knots, values = take(knots, order) % period, take(values, order)
        knots[:1] -= period
        knots[-1:] += period
    above = searchsorted(knots, at, "right")
    (x0, y0), (x1, y1) = ([take(one, i, mode="clip") for one in (knots, values)] for i in (above - 1, above))
    slope = (y1 - y0) / (x1 - x0)
    result = slope * (at - x0) + y0
    result = where(isnan(result), slope * (at - x1) + y1, result)  # the other end may be the finite one
    result = where((at == x0) | (y0 == y1), y0, result)
    result = where(at < knots[0], values[0] if left is None else left, result)
    result = where(at > knots[-1], values[-1] if right is None else right, result)
    return asarray(where(isnan(at), at, result) if knots.size > 1 else result, dtypes.float64)


_CONVOLUTION = """
out = out_type(0);
const Long place = i + skipped;
for (Long at = larger_of(0LL, place - longer + 1); at <= smaller_of(place, shorter - 1); ++at)
  out = out + convert<out_type>(signal[place - at]) * convert<out_type>(weights[at])
"""


def _convolved(a: Array, v: Array, mode: str, leans_right: bool = False) -> Array:
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size) or mode not in ("full", "same", "valid"):
        raise InvalidArgumentError("Give two arrays of one axis that are not empty, and 'full', 'same' or 'valid'.")
    dtype = dtypes.result_type(a, v)
    weights, signal = sorted((asarray(one, dtype, "C") for one in (a, v)), key=len)
    shorter, longer = weights.size, signal.size
    skipped = {"full": 0, "same": (shorter - 1 + leans_right) // 2, "valid": shorter - 1}[mode]
    size = {"full": longer + shorter - 1, "same": longer, "valid": longer - shorter + 1}[mode]
    if needs_host(a.device, dtype):
        if mode == "valid":
            return asarray(array_from_host(numpy.convolve, a, v, mode), dtype)
        return asarray(array_from_host(numpy.convolve, a, v)[skipped : skipped + size], dtype)
    result = new_array((size,), dtype, a.device)
    sizes = {"skipped": numpy.int64(skipped), "shorter": numpy.int64(shorter), "longer": numpy.int64(longer)}
    pointers = {"signal": views.first(signal), "weights": views.first(weights)}
    run_map(_CONVOLUTION, (size,), a.device, sizes, {"out": result}, pointers)
    return result


def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    """By the direct sum."""
    first, second = atleast_1d(a, v)
    return _convolved(first, second, mode)


def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    first, second = together(a, v)
    return _convolved(first, conjugated(second[::-1] if second.ndim else second), mode, first.size < second.size)
