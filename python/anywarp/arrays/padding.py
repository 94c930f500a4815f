"""numpy.pad, one axis at a time."""

from collections.abc import Callable
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, gathering, reductions, rules, views
from .core import Array, new_array
from .creation import asarray, fill_with
from .elementwise import rint
from .joining import concatenate
from .quantiles import median
from .ranges import linspace
from .shapes import flip

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": median,
}
_OPTIONS = {"constant": "constant_values", "linear_ramp": "end_values", "edge": "", "wrap": "", "empty": ""}
_OPTIONS |= dict.fromkeys(_STATISTICS, "stat_length") | dict.fromkeys(("reflect", "symmetric"), "reflect_type")


def _pairs(given: Any, rank: int) -> list[list[Any]]:
    """What goes before and after each axis."""
    try:
        return list(numpy.broadcast_to(numpy.asarray(given), (rank, 2)).tolist())
    except ValueError:
        raise InvalidArgumentError(f"{given} gives no pair of values for each of {rank} axes.") from None


def _odd_mirror(line: Array, axis: int, width: int, skips_edge: bool) -> Array:
    """What precedes `line`, if it is turned about its first element again and again."""
    period, size = line.shape[axis] - skips_edge, line.shape[axis]
    while (missing := width + size - line.shape[axis]) > 0:
        mirror = flip(views.along(line, axis, slice(skips_edge, skips_edge + min(missing, period))), axis)
        line = concatenate([asarray(2 * views.along(line, axis, slice(1)) - mirror, line.dtype), line], axis)
    return views.along(line, axis, slice(width))


def _margin(inner: Array, axis: int, width: int, mode: str, option: Any) -> Any:
    """What precedes `inner` along the axis."""
    size, edge = inner.shape[axis], views.along(inner, axis, slice(1))
    if mode == "edge" or (size == 1 and mode in ("reflect", "symmetric")):
        return edge
    if mode == "linear_ramp":
        return linspace(option, views.along(inner, axis, 0), width, False, dtype=inner.dtype, axis=axis)
    if mode in _STATISTICS:
        value = _STATISTICS[mode](views.along(inner, axis, slice(option)), axis, keepdims=True)
        return rint(value) if inner.dtype.kind in "iu" and value.dtype.kind == "f" else value
    if option == "odd":
        return _odd_mirror(inner, axis, width, mode == "reflect")
    back = numpy.arange(width, 0, -1)  # how far each element lies before the first
    period = {"wrap": size, "reflect": 2 * size - 2, "symmetric": 2 * size}[mode]
    places = -back % period
    places = numpy.where(places < size, places, period - places - (mode == "symmetric"))
    return gathering.gather(inner, axis, [asarray(places, device=inner.device)], gathering.TRUSTED)


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    given = asarray(array)
    if isinstance(pad_width, dict):  # by axis
        named = {views.checked_axis(axis, given.ndim): _pairs(width, 1)[0] for axis, width in pad_width.items()}
        pad_width = [named.get(axis, [0, 0]) for axis in range(given.ndim)]
    if numpy.asarray(pad_width).dtype.kind not in "iu":
        raise rules.refusal(TypeError, f"`pad_width` holds integers, not {pad_width!r}.")
    widths = _pairs(pad_width, given.ndim)
    if any(min(pair) < 0 for pair in widths):
        raise InvalidArgumentError(f"`pad_width` is {pad_width}, but no width may be negative.")
    if callable(mode):
        result = pad(given, widths)
        for axis in range(given.ndim):
            lines = views.moved(result, axis, -1)
            for place in numpy.ndindex(*lines.shape[:-1]):
                mode(lines[(*place, ...)], tuple(widths[axis]), axis, kwargs)
        return result
    if mode not in _OPTIONS or set(kwargs) - {_OPTIONS[mode]}:
        raise InvalidArgumentError(f"pad has no mode {mode!r} that takes {[*kwargs]}. Its modes are {[*_OPTIONS]}.")
    options = _pairs(kwargs.get(_OPTIONS[mode], None if mode in _STATISTICS else 0), given.ndim)
    shape = tuple(size + sum(pair) for size, pair in zip(given.shape, widths, strict=True))
    result = new_array(shape, given.dtype, given.device, "F" if given.flags.fnc else "C")
    inside = [slice(before, before + size) for size, (before, _) in zip(given.shape, widths, strict=True)]
    copying.assign(result[(*inside, ...)], given)
    for axis, (pair, values) in enumerate(zip(widths, options, strict=True)):
        if mode not in ("constant", "empty") and any(pair) and not given.shape[axis]:
            raise InvalidArgumentError(f"Axis {axis} has no elements, so only a constant can pad it.")
        done = result[(*[slice(None)] * (axis + 1), *inside[axis + 1 :])]
        # The margin at the end is the one at the start of the flipped axis.
        for side, width, after, option in zip((done, flip(done, axis)), pair, pair[::-1], values, strict=True):
            if width and side.size and mode != "empty":
                inner = views.along(side, axis, slice(width, side.shape[axis] - after))
                margin = numpy.asarray(option) if mode == "constant" else _margin(inner, axis, width, mode, option)
                fill_with(views.along(side, axis, slice(width)), margin)
    return result
