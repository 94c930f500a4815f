"""The functions that pick elements, or put some in the place of others."""

from collections.abc import Sequence
from typing import Any, overload

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, gathering, rules, views
from .applying import apply, delivered
from .builtin import ADD, WHERE
from .core import Array, as_value, new_array, require_array
from .creation import asarray, fill_with, operands, together
from .gathering import TRUSTED
from .indexing import nonzero_of
from .ranges import ranged
from .shapes import diagonal, size
from .ufuncs import as_mask


def nonzero(a: Any, /) -> tuple[Array, ...]:
    """It waits for the device, as does everything whose size depends on the data."""
    mask = asarray(a, bool)
    if not mask.ndim:
        raise InvalidArgumentError("An array with no axes has no indices. Use atleast_1d first.")
    return tuple(nonzero_of(mask))


def flatnonzero(a: Any) -> Array:
    return gathering.places_of(asarray(a, bool), ADD)


def argwhere(a: Any) -> Array:
    mask = asarray(a, bool)
    found = nonzero_of(mask if mask.ndim else copying.flat(mask))
    result = new_array((found[0].size, mask.ndim), dtypes.int64, mask.device)
    for axis in range(mask.ndim):
        copying.assign(views.along(result, 1, axis), found[axis])
    return result


@overload
def where(condition: Any, /) -> tuple[Array, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any, /, *, out: Array | None = None) -> Array: ...
def where(condition: Any, x: Any = None, y: Any = None, /, *, out: Array | None = None) -> Any:
    if (x is None) != (y is None):
        raise InvalidArgumentError("where takes both x and y, or neither.")
    if x is None:
        return nonzero(condition)
    condition, x, y = operands(condition, x, y)
    mask = asarray(condition, bool) if isinstance(condition, Array) else bool(condition)
    return apply(WHERE, (mask, x, y), () if out is None else (out,))[0]


def _mode_of(mode: str | None) -> str:
    if mode is not None and mode not in gathering.MODES:
        raise InvalidArgumentError(f"There is no mode {mode!r}. Use raise, wrap or clip.")
    return mode or gathering.default_mode()


def _as_indices(indices: Any, size: int, like: Array, asked: str | None) -> tuple[Array, str]:
    """They are checked at once if they are on the host, or if "raise" was asked for. Bools are 0 and 1 here."""
    mode = _mode_of(asked)
    given = indices if isinstance(indices, Array) else asarray(indices, device="cpu")
    if given.dtype.kind not in "iu":
        if given.dtype.kind != "b" and given.size:
            raise rules.refusal(TypeError, f"An index is {given.dtype}, but integers are needed.")
        given = copying.converted(given, dtypes.int64)
    if mode == "raise" and (given.on_host or asked) and given.size and not like.on_host:
        gathering.check_range(asarray([given.min(), given.max()]).get(), size)
        mode = TRUSTED
    return asarray(given, device=like.device), mode


def take(a: Any, indices: Any, /, axis: int | None = None, out: Array | None = None, mode: str | None = None) -> Array:
    """Always a copy. `mode` says what becomes of an index that is out of range."""
    array = asarray(a)
    array = copying.flat(array) if axis is None or not array.ndim else array
    axis = views.checked_axis(axis or 0, array.ndim)
    places, mode = _as_indices(indices, array.shape[axis], array, mode)
    return delivered(gathering.gather(array, axis, [places], mode), out, "same_kind")


def _along_axis(a: Array, indices: Any, axis: int | None) -> tuple[Array, list[Array]]:
    array, places = copying.flat(a) if axis is None else a, asarray(indices, device=a.device)
    if places.dtype.kind not in "iu":
        raise rules.refusal(IndexError, f"An index is {places.dtype}, but integers are needed.")
    if places.ndim != array.ndim:
        raise InvalidArgumentError(f"The indices have {places.ndim} axes, but the array has {array.ndim}.")
    axis = views.checked_axis(axis or 0, array.ndim)
    return array, [
        places if at == axis else ranged(size, a.device).reshape(size, *[1] * (array.ndim - at - 1))
        for at, size in enumerate(array.shape)
    ]


def take_along_axis(arr: Any, indices: Any, /, axis: int | None = -1) -> Array:
    array, key = _along_axis(asarray(arr), indices, axis)
    return gathering.gather(array, 0, key, gathering.default_mode())


def _changed_flat(a: Array, flat: Array) -> None:
    """Writes back what may have been a copy."""
    if not views.overlaps(a, flat):
        copying.assign(a, copying.with_shape(flat, a.shape))


def put_along_axis(arr: Array, indices: Any, values: Any, axis: int | None) -> None:
    require_array(arr, "arr")
    array, key = _along_axis(arr, indices, axis)
    gathering.scatter(array, 0, key, asarray(values, arr.dtype, device=arr.device), gathering.default_mode())
    _changed_flat(arr, array)


def cycled(values: Array, count: int) -> Array:
    """The first `count` of its elements, repeated for as long as it takes."""
    values = copying.flat(values)
    if values.size == 1:
        return views.spread(values, (count,))
    if values.size >= count:
        return views.along(values, 0, slice(count))
    return gathering.gather(values, 0, [ranged(count, values.device)], "wrap")


def put(a: Array, ind: Any, v: Any, mode: str | None = None) -> None:
    """a.flat[ind] = v"""
    require_array(a, "a")
    places, mode = _as_indices(ind, a.size, a, mode)
    values, flat = asarray(v, a.dtype, device=a.device), copying.flat(a)
    if values.size:
        gathering.scatter(flat, 0, [copying.flat(places)], cycled(values, places.size), mode)
        _changed_flat(a, flat)


def _mask_for(a: Array, mask: Any) -> Array:
    given = asarray(mask, bool, device=a.device)
    if given.size != a.size:
        raise InvalidArgumentError(f"The mask has {given.size} elements, but the array has {a.size}.")
    return copying.with_shape(given, a.shape)


def place(arr: Array, mask: Any, vals: Any) -> None:
    """The n-th true element takes the n-th value."""
    require_array(arr, "arr")
    chosen, values = flatnonzero(_mask_for(arr, mask)), asarray(vals, device=arr.device)
    if chosen.size and not values.size:
        raise InvalidArgumentError("There are no values to place.")
    put(arr, chosen, values, TRUSTED)


def putmask(a: Array, mask: Any, values: Any) -> None:
    """Element n takes the n-th value, if it is true."""
    require_array(a, "a")
    if isinstance(values, Array | numpy.ndarray):
        dtypes.require_cast(values.dtype, a.dtype, "safe", "`values`")
    given = asarray(values, a.dtype, device=a.device)
    if given.size:
        copyto(a, copying.with_shape(cycled(given, a.size), a.shape), where=_mask_for(a, mask))


def copyto(dst: Array, src: Any, casting: str = "same_kind", where: Any = None) -> None:
    require_array(dst, "dst")
    source = operands(dst, src)[1]
    is_weak = dtypes.letter_of(source) in dtypes.WEAK
    dtypes.require_cast(dtypes.result_type(source, *[dst] * is_weak), dst.dtype, casting, "The source")
    if where is None or where is True:
        fill_with(dst, source)
        return
    values = asarray(source, dst.dtype, device=dst.device)
    values = values.reshape(values.shape[max(values.ndim - dst.ndim, 0) :])
    apply(WHERE, (as_mask(where, dst), values, dst), (dst,))


def compress(condition: Any, a: Any, axis: int | None = None, out: Array | None = None) -> Array:
    mask, array = together(condition, a)
    if mask.ndim != 1:
        raise InvalidArgumentError(f"The condition has {mask.ndim} axes, but needs 1.")
    is_short = mask.size <= size(array, axis)
    return take(array, flatnonzero(mask), axis, out, TRUSTED if is_short else "raise")


def extract(condition: Any, arr: Any) -> Array:
    mask, array = together(condition, arr)
    return compress(copying.flat(mask), array)


def choose(a: Any, choices: Any, out: Array | None = None, mode: str = "raise") -> Array:
    places, *options = together(a, *[choices] if isinstance(choices, Array) else choices)
    if isinstance(choices, Array):
        table = choices
    else:
        shape = views.common_shape(*(one.shape for one in options))
        table = asarray([views.spread(one, shape) for one in options], dtypes.result_type(*operands(*choices)))
    places = _as_indices(places, len(table), table, TRUSTED)[0]
    if _mode_of(mode) == "raise" and places.size and not 0 <= int(places.min()) <= int(places.max()) < len(table):
        raise InvalidArgumentError(f"An index is not one of the {len(table)} choices.")
    shape = views.common_shape(places.shape, table.shape[1:])
    table = views.spread(
        table.reshape(len(table), *[1] * (len(shape) - table.ndim + 1), *table.shape[1:]), (len(table), *shape)
    )
    key = _along_axis(table, views.spread(places, shape)[None], 0)[1]
    return delivered(gathering.gather(table, 0, key, "clip" if mode == "clip" else "wrap")[0, ...], out)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Array:
    """From the first choice whose condition holds."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise InvalidArgumentError(f"select has {len(condlist)} conditions and {len(choicelist)} choices.")
    *given, result = operands(*condlist, *choicelist, default)
    conditions, choices = together(*given[: len(condlist)]), given[len(condlist) :]
    if any(one.dtype.kind != "b" for one in conditions):
        raise rules.refusal(TypeError, "Each condition of select must be an array of bools.")
    result = asarray(result, dtypes.result_type(*choices, result), device=conditions[0].device)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return as_value(result)


def fill_diagonal(a: Array, val: Any, wrap: bool = False) -> None:
    require_array(a, "a")
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise InvalidArgumentError(f"An array of the shape {a.shape} has no main diagonal.")
    values = asarray(val, a.dtype, device=a.device)
    if a.ndim == 2 and wrap:
        put(a, ranged(-(-a.size // (a.shape[1] + 1)), a.device, step=a.shape[1] + 1), values, TRUSTED)
    elif values.size:
        line = diagonal(a) if a.ndim == 2 else views.restrided(a, a.shape[:1], [sum(a.strides)])
        copying.assign(line, cycled(values, line.size))


class flatiter:  # noqa: N801
    """`array.flat`: its elements in row-major order."""

    def __init__(self, base: Array) -> None:
        self.base, self.index = base, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> "flatiter":
        return self

    def __next__(self) -> Array:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return numpy.asarray(self.copy(), dtype)

    def copy(self) -> Array:
        return self.base.flatten()

    def __getitem__(self, key: Any) -> Array:
        if isinstance(key, int) and not isinstance(key, bool):
            gathering.check_range(numpy.asarray(key), len(self))
            return self.base[numpy.unravel_index(key % len(self), self.base.shape)]
        return copying.flat(self.base)[self._checked(key)].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        places = ranged(len(self), self.base.device)[self._checked(key)]
        put(self.base, places, value, TRUSTED)

    def _checked(self, key: Any) -> Any:
        if key is None or isinstance(key, bool) or (isinstance(key, tuple) and len(key) != 1):
            raise rules.refusal(IndexError, f"{key!r} is no index of `flat`.")
        return key
