"""Arrays of indices: of diagonals and triangles, and between flat and several axes."""

import math
from collections.abc import Callable
from typing import Any

from ..errors import InvalidArgumentError
from . import copying, dtypes, views
from .core import Array, ShapeLike, as_shape, checked_order
from .creation import asarray, device_among, together
from .devices import as_device
from .matrices import tri
from .picking import nonzero
from .ranges import arange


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
