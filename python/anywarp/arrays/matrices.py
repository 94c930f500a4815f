"""Matrices with a pattern, grids of coordinates, and arrays of indices."""

# ruff: noqa: N803  NumPy names these arguments so

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules, views
from .core import Array, ShapeLike, as_shape, checked_order, empty
from .creation import array, asarray, device_among, together, zeros
from .devices import DeviceLike, as_device
from .dtypes import DTypeLike
from .elementwise import multiply
from .joining import concatenate
from .picking import nonzero, where
from .ranges import arange, linspace, ranged
from .shapes import broadcast_arrays, diagonal


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
) -> Array:
    """Ones on the diagonal that lies `k` above the main one."""
    result = zeros((N, N if M is None else M), dtype, order, device=device)
    diagonal(result, operator.index(k)).fill(1)
    return result


def identity(n: int, dtype: DTypeLike = None, *, device: DeviceLike | None = None) -> Array:
    return eye(n, dtype=dtype, device=device)


def diag(v: Any, k: int = 0) -> Array:
    """The diagonal of a matrix, or the matrix with that diagonal."""
    given = asarray(v)
    if given.ndim not in (1, 2):
        raise InvalidArgumentError(f"diag takes 1 or 2 axes, not {given.ndim}.")
    if given.ndim == 2:
        return diagonal(given, k)
    result = zeros((given.size + abs(k),) * 2, given.dtype, device=given.device)
    copying.assign(diagonal(result, k), given)
    return result


def diagflat(v: Any, k: int = 0) -> Array:
    return diag(copying.flat(asarray(v)), k)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = None, *, device: DeviceLike | None = None
) -> Array:
    """Ones on and below the diagonal that lies `k` above the main one."""
    place = as_device(device)
    rows, cols = (ranged(max(operator.index(size), 0), place) for size in (N, N if M is None else M))
    return asarray(cols - rows[:, None] <= k, dtypes.as_dtype(dtype))


def _lower_part(m: Any, k: int) -> tuple[Array, Array]:
    given = asarray(m)
    if not given.ndim:
        raise rules.refusal(TypeError, "An array with no axes has no triangle.")
    return given, tri(*(given.shape * 2)[-2:], k, bool, device=given.device)  # type: ignore[call-arg,misc]


def tril(m: Any, /, k: int = 0) -> Array:
    given, mask = _lower_part(m, k)
    return where(mask, given, False)


def triu(m: Any, /, k: int = 0) -> Array:
    given, mask = _lower_part(m, k - 1)
    return where(mask, False, given)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    given = asarray(x)
    if given.ndim != 1:
        raise InvalidArgumentError(f"vander takes 1 axis, not {given.ndim}.")
    factors = empty((len(given), len(given) if N is None else N), dtypes.result_type(given, int), device=given.device)
    factors[:, :1], factors[:, 1:] = 1, given[:, None]
    powers = multiply.accumulate(factors, 1)
    return powers if increasing else powers[:, ::-1].copy()


# ---- Grids ----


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

# ---- Indices ----


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    return (arange(n),) * ndim


def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise InvalidArgumentError(f"An array of the shape {arr.shape} has no main diagonal.")
    with device_among(arr):
        return diag_indices(len(arr), arr.ndim)


def mask_indices(n: int, mask_func: Callable[..., Any], k: int = 0) -> tuple[Array, ...]:
    return nonzero(mask_func(copying.filled((n, n), 1, dtypes.int64, as_device(None)), k))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return nonzero(tri(n, m, k, bool))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return nonzero(~tri(n, m, k - 1, bool))


def _of_matrix(function: Callable[..., tuple[Array, ...]], arr: Array, k: int) -> tuple[Array, ...]:
    if arr.ndim != 2:
        raise InvalidArgumentError(f"A matrix has 2 axes, not {arr.ndim}.")
    with device_among(arr):
        return function(arr.shape[0], k, arr.shape[1])


def tril_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    return _of_matrix(tril_indices, arr, k)


def triu_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    return _of_matrix(triu_indices, arr, k)


def _as_integers(given: Array) -> Array:
    dtypes.require_cast(given.dtype, dtypes.int64, "same_kind", "An index")
    return asarray(given, dtypes.int64)


def _require_within(places: Array, size: int) -> None:
    if ((places < 0) | (places >= size)).any():
        raise InvalidArgumentError(f"An index is out of range for {size} elements.")


def unravel_index(indices: Any, shape: ShapeLike, order: str | None = "C") -> tuple[Array, ...]:
    rest, sizes = _as_integers(asarray(indices)), as_shape(shape)
    _require_within(rest, math.prod(sizes))
    direction, found = -1 if checked_order(order, "CF") == "C" else 1, []
    for size in sizes[::direction]:
        found.append(rest % size)
        rest = rest // size
    return tuple(found[::direction])


def ravel_multi_index(multi_index: Any, dims: ShapeLike, mode: Any = "raise", order: str | None = "C") -> Array:
    given, sizes = [_as_integers(one) for one in together(*multi_index)], as_shape(dims)
    modes = [mode] * len(sizes) if isinstance(mode, str) else list(mode)
    if not len(given) == len(sizes) == len(modes) or not set(modes) <= {"raise", "wrap", "clip"}:
        raise InvalidArgumentError(f"The shape {sizes} needs an index for each axis, and raise, wrap or clip.")
    result = copying.filled(views.common_shape(*(one.shape for one in given)), 0, dtypes.int64, device_among(*given))
    for places, size, rule in [*zip(given, sizes, modes, strict=True)][
        :: 1 if checked_order(order, "CF") == "C" else -1
    ]:
        if rule == "raise" or not size:
            _require_within(places, size)
        result = result * size + (places.clip(0, size - 1) if rule == "clip" else places % size)
    return result
