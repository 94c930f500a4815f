"""Distinct elements, and sets of them. All but `isin` wait for the device, since their sizes depend on the data."""

import math
from typing import Any, NamedTuple

from . import copying, dtypes, gathering, views
from .core import Array, new_array
from .creation import asarray, together
from .elementwise import isnan
from .joining import concatenate
from .ordering import argsort, lexsort, searchsorted, sort
from .picking import flatnonzero, take
from .reductions import cumsum


def _starts(ordered: Array, equal_nan: bool) -> Array:
    """Which of sorted elements, or rows, differ from the one before."""
    later, earlier = ordered[1:], ordered[:-1]
    differs = later != earlier
    if equal_nan and ordered.dtype.kind in "fc" and ordered.ndim == 1:  # in NumPy, rows with NaNs always differ
        differs &= ~(isnan(later) & isnan(earlier))
    starts = copying.filled((len(ordered),), True, dtypes.bool_, ordered.device)
    starts[1:] = differs if ordered.ndim == 1 else differs.any(1)
    return starts


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    given = asarray(ar)
    at = 0 if axis is None else views.checked_axis(axis, given.ndim)
    items = copying.flat(given) if axis is None else views.moved(given, at, 0)
    rows = items if items.ndim == 1 else items.reshape(len(items), math.prod(items.shape[1:]))
    if rows.ndim == 1 and not (return_index or return_inverse):
        order, ordered = None, sort(rows)
    else:
        keys = [rows] if rows.ndim == 1 else [*rows.T[::-1]] or [rows.any(1)]
        order = argsort(keys[0]) if len(keys) == 1 else lexsort(keys)
        ordered = gathering.gather(rows, 0, [order], gathering.TRUSTED)
    starts = _starts(ordered, equal_nan)
    firsts = flatnonzero(starts)
    results = [views.moved(take(ordered, firsts, 0, mode="wrap").reshape(firsts.size, *items.shape[1:]), 0, at)]
    if return_index:
        results.append(take(order, firsts, mode="wrap"))
    if return_inverse:
        assert order is not None
        inverse = new_array(order.shape, dtypes.int64, given.device)
        gathering.scatter(inverse, 0, [order], cumsum(starts) - 1, gathering.TRUSTED, distinct=True)
        results.append(inverse.reshape(given.shape) if axis is None else inverse)
    if return_counts:
        results.append(concatenate([firsts, len(rows)], None)[1:] - firsts)
    return results[0] if len(results) == 1 else tuple(results)


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: Any, /) -> UniqueAllResult:
    """In these four of the array API, each NaN is distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCountsResult:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> Array:
    return asarray(unique(x, equal_nan=False))


def isin(
    element: Any, test_elements: Any, /, assume_unique: bool = False, invert: bool = False, *, kind: str | None = None
) -> Array:
    values, members = together(element, test_elements)
    if not members.size:
        return copying.filled(values.shape, invert, dtypes.bool_, values.device)
    sought = values
    if {values.dtype.kind, members.dtype.kind} == {"i", "u"}:  # together they might be floats, which round
        sought = asarray(values, members.dtype)
    members = sort(members, None)
    nearest = take(members, searchsorted(members, sought), mode="clip")
    return nearest != values if invert else nearest == values


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Array:
    return copying.flat(isin(ar1, ar2, assume_unique, invert))


def union1d(ar1: Any, ar2: Any) -> Array:
    return asarray(unique(concatenate(together(ar1, ar2), None)))


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    (first, first_places), (second, second_places) = (unique(one, True) for one in together(ar1, ar2))
    shared = isin(first, second)
    values = asarray(first[shared], dtypes.result_type(first, second))
    return (values, first_places[shared], second_places[isin(second, first)]) if return_indices else values


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    first, second = together(ar1, ar2)
    first = copying.flat(first) if assume_unique else unique(first)
    return first[isin(first, second, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    both = [one if assume_unique else unique(one) for one in together(ar1, ar2)]
    values, counts = unique_counts(concatenate(both, None))
    return values[counts == 1]
