"""Applying a user's function to parts of an array."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import views
from .core import Array
from .creation import asarray, together, zeros_like
from .joining import stack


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
