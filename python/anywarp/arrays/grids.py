"""Grids of coordinates, and the objects that make arrays from slices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import dtypes
from .core import Array, as_shape, empty
from .creation import array, asarray, device_among, together
from .dtypes import DTypeLike
from .joining import concatenate
from .picking import nonzero
from .ranges import arange, linspace
from .shapes import broadcast_arrays


def _crossed(lines: Sequence[Array]) -> tuple[Array, ...]:
    """Each along an axis of its own."""
    return tuple(
        one.reshape([one.size if at == own else 1 for at in range(len(lines))]) for own, one in enumerate(lines)
    )


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise InvalidArgumentError(f"`indexing` is {indexing!r}. Use 'xy' or 'ij'.")
    grids = _crossed(together(*xi))
    if indexing == "xy" and len(grids) > 1:
        grids = tuple(one.swapaxes(0, 1) for one in grids)
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(one.copy() for one in grids) if copy else grids


def ix_(*args: Any) -> tuple[Array, ...]:
    lines = together(*args)
    if any(one.ndim != 1 for one in lines):
        raise InvalidArgumentError("Each index of ix_ must have 1 axis.")
    return _crossed(
        [nonzero(one)[0] if one.dtype.kind == "b" else one if one.size else asarray(one, dtypes.int64) for one in lines]
    )


def indices(dimensions: Sequence[int], dtype: DTypeLike = int, sparse: bool = False) -> Any:
    shape = as_shape(dimensions)
    grids = _crossed([asarray(arange(size), dtype) for size in shape])
    if sparse:
        return grids
    return array(broadcast_arrays(*grids)) if grids else empty(0, dtype)


def fromfunction(function: Callable[..., Any], shape: Sequence[int], *, dtype: DTypeLike = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)


def _sliced_range(key: slice, dtype: DTypeLike = None) -> Array:
    """An imaginary step is a number of points, which then include the stop."""
    start, step = key.start or 0, 1 if key.step is None else key.step
    if isinstance(step, complex | numpy.complexfloating):
        return asarray(linspace(start, key.stop, int(abs(complex(step))), dtype=dtype))
    return arange(start, key.stop, step, dtype)


class _Grid:
    """mgrid[0:5, 0:1:11j] and ogrid."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _sliced_range(key)
        lines = [_sliced_range(one) for one in key]
        grids = _crossed([asarray(one, dtypes.result_type(*lines)) for one in lines])
        return grids if self.sparse else array(broadcast_arrays(*grids))


class _Joiner:
    """r_[a, 0, 1:5] and c_. A first string such as "0,2,1" gives the axis, the least rank and where 1-D arrays go."""

    def __init__(self, *settings: int) -> None:
        self.settings = settings

    def __getitem__(self, key: Any) -> Array:
        items, settings = list(key) if isinstance(key, tuple) else [key], self.settings
        if isinstance(items[0], str):
            if items[0] in ("r", "c"):
                raise NotImplementedError("There is no matrix class. Use reshape.")
            given = [int(number) for number in items.pop(0).split(",")]
            settings = (*given, *settings[len(given) :])
        axis, least, place = settings
        with device_among(*items):
            typed = [
                _sliced_range(one) if isinstance(one, slice) else one if dtypes.letter_of(one) else asarray(one)
                for one in items
            ]
            dtype, parts = dtypes.result_type(*typed), []
            for one in typed:
                part = array(one, dtype, None, ndmin=1)
                added = max(least - part.ndim, 0)
                before = min(place if place >= 0 else place + added + 1, added)
                parts.append(part.reshape((1,) * before + part.shape + (1,) * (added - before)))
        return concatenate(parts, axis)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)
