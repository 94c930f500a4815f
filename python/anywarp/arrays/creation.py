"""Making arrays. Without `device`, a new one goes to the current device, and one like another to that one's."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, cast

import numpy
from numpy.typing import NDArray

from ..errors import InvalidArgumentError
from . import copying, dlpack, dtypes, rules, views
from .core import Array, ShapeLike, as_shape, checked_order, derived, empty, new_array
from .devices import Device, DeviceLike, as_device, current_device
from .dtypes import AnyDType, DTypeLike, as_dtype, bfloat16
from .host import host_view
from .quieting import quietly


def order_of_copy(order: str | None) -> str:
    return checked_order(order, default="K" if rules.as_cupy else "C")


def is_on_a_device(data: Any) -> bool:
    """Whether it is an array, or a tensor of a library other than NumPy."""
    names = ("__dlpack__", "__cuda_array_interface__", "__cupy_get_ndarray__")
    return not isinstance(data, numpy.ndarray) and any(hasattr(data, name) for name in names)


def _leaves(data: Any, place: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(data, list | tuple):
        for at, part in enumerate(data):
            yield from _leaves(part, (*place, at))
    else:
        yield place, data


def _joined(data: Any, dtype: AnyDType, order: str, device: DeviceLike | None) -> Array | None:
    """Nested lists that start with an array, without a trip through the host."""
    lengths: list[int] = []
    head = data
    while isinstance(head, list | tuple) and head:
        lengths, head = [*lengths, len(head)], head[0]
    if not lengths or not is_on_a_device(head):
        return None
    head = asarray(head)
    parts = {place: asarray(one, device=head.device) for place, one in _leaves(data)}
    if set(parts) != set(numpy.ndindex(*lengths)) or any(one.shape != head.shape for one in parts.values()):
        raise InvalidArgumentError("The data cannot become an array: its parts differ in shape.")
    chosen = dtypes.result_type(*parts.values()) if dtype is None else dtype
    target = head.device if device is None else Device(device)
    result = new_array((*lengths, *head.shape), chosen, target, "F" if order == "F" else "C")
    for place, part in parts.items():
        copying.assign(result[(*place, ...)], part)
    return result


def _uploaded(data: Any, dtype: AnyDType, order: str, device: Device) -> Array:
    try:
        host = quietly(numpy.asarray, data, None if dtype is bfloat16 else dtype)
    except (OverflowError, ValueError) as error:
        raise rules.adopted(type(error)(f"The data cannot become an array: {error}")) from None
    if dtype is bfloat16:  # the host converts, since it has every type
        return copying.copy_of(copying.upload(host, Device("cpu"), order), dtype, "K", device)
    return copying.upload(host, device, order)


def _foreign(data: Any, copy: bool | None) -> Array | None:
    """Another library's tensor, shared. NumPy's is so only on request."""
    if isinstance(data, numpy.ndarray):
        return dlpack.from_dlpack(data) if copy is False else None
    if hasattr(data, "__cupy_get_ndarray__"):
        return asarray(data.__cupy_get_ndarray__())
    if hasattr(data, "__dlpack__"):
        return dlpack.from_dlpack(data)
    return dlpack.from_cuda_array_interface(data) if hasattr(data, "__cuda_array_interface__") else None


def asarray(
    a: Any,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    blocking: bool = False,
) -> Array:
    """Arrays and other libraries' tensors are shared where they can be. NumPy arrays, lists and numbers are copied."""
    if type(a) is Array and dtype is order is device is copy is None:
        return a
    wanted, layout = None if dtype is None else as_dtype(dtype), order_of_copy(order)
    given = a if isinstance(a, Array) else _foreign(a, copy)
    if given is None:
        if copy is False:
            raise InvalidArgumentError(f"A {type(a).__name__} cannot become an array without a copy.")
        joined = _joined(a, wanted, layout, device)
        return _uploaded(a, wanted, layout, as_device(device)) if joined is None else joined
    wanted, place = given.dtype if wanted is None else wanted, given.device if device is None else Device(device)
    suits = wanted == given.dtype and place is given.device and (order is None or views.has_order(given, layout))
    if copy is False and not suits:
        raise InvalidArgumentError(f"{given.dtype} on {given.device} cannot become {wanted} on {place} without a copy.")
    return given if suits and not copy else copying.copy_of(given, wanted, layout, place)


asanyarray = asarray


def array(
    obj: Any,
    dtype: DTypeLike = None,
    copy: bool | None = True,
    order: str | None = None,
    subok: bool = False,
    ndmin: int = 0,
    *,
    device: DeviceLike | None = None,
    blocking: bool = False,
) -> Array:
    """As `asarray`, but a copy unless `copy` says otherwise."""
    made = asarray(obj, dtype, order, device=device, copy=copy)
    return made if made.ndim >= ndmin else derived(made, made._view[(None,) * (ndmin - made.ndim)])


def with_axis(a: Any, axis: int | None) -> tuple[Array, int]:
    """An array and a checked axis of it. None means the only axis of the flattened array."""
    given = asarray(a)
    return (copying.flat(given), 0) if axis is None else (given, views.checked_axis(axis, given.ndim))


def device_among(*values: Any) -> Device:
    """That of the first array, or else the current one."""
    return next((one.device for one in values if isinstance(one, Array)), None) or current_device()


def together(*values: Any) -> list[Array]:
    """As arrays. Those that are not yet go to the device of those that are."""
    return [one if isinstance(one, Array) else asarray(one, device=device_among(*values)) for one in values]


def operands(*values: Any) -> list[Any]:
    """As `together`, but numbers and None stay as they are."""
    device = device_among(*values)
    return [
        one if one is None or isinstance(one, Array) or dtypes.letter_of(one) else asarray(one, device=device)
        for one in values
    ]


def asnumpy(a: Any, stream: Any = None, order: str | None = "C", out: Any = None, *, blocking: bool = True) -> Any:
    """Waits for the current stream, and copies. NumPy has no bfloat16, so that comes as float32."""
    if is_on_a_device(a):
        return get(asarray(a), stream, order, out)
    if out is None:
        return numpy.asarray(a, order=cast(Any, checked_order(order)))
    out[...] = a
    return out


def get(
    a: Array, stream: Any = None, order: str | None = "C", out: NDArray[Any] | None = None, blocking: bool = True
) -> NDArray[Any]:
    """A NumPy array with the same values. It waits for the stream. NumPy has no bfloat16, so that comes as float32."""
    if stream is not None:
        with stream:
            return get(a, None, order, out)
    if out is None:
        is_transposed = order != "C" and views.order_like(a._view, checked_order(order)) == "F"
        source = derived(a, a._view.T) if is_transposed else a
        values = host_view(source) if a.dtype is bfloat16 else copying.download(source)
        return values.T if is_transposed else values
    _require_alike(a, out)
    if out.flags.c_contiguous and out.flags.writeable:
        return copying.download(a, out)
    out[...] = host_view(a)
    return out


def set_from(a: Array, arr: NDArray[Any], stream: Any = None) -> None:
    """Copies a NumPy array of the same shape and type into this one."""
    if stream is not None:
        with stream:
            return set_from(a, arr)
    _require_alike(a, arr)
    return copying.assign(a, copying.shared(arr))


def _require_alike(a: Array, host: Any) -> None:
    if not isinstance(host, numpy.ndarray) or host.dtype != a.dtype:
        given = getattr(host, "dtype", "") if isinstance(host, numpy.ndarray) else type(host).__name__
        raise rules.refusal(TypeError, f"A NumPy array of {a.dtype} is needed, not {given}.")
    if host.shape != a.shape:
        raise InvalidArgumentError(f"A NumPy array of the shape {a.shape} is needed, not {host.shape}.")


def astype(
    x: Any,
    dtype: DTypeLike,
    /,
    order: str | None = None,
    casting: str | None = None,
    subok: bool | None = None,
    copy: bool = True,
    *,
    device: DeviceLike | None = None,
) -> Array:
    x = asarray(x)
    dtypes.require_cast(x.dtype, as_dtype(dtype), casting or "unsafe", "The array")
    return asarray(x, as_dtype(dtype), order, device=device, copy=True if copy else None)


def copy(a: Any, order: str | None = "K") -> Array:
    return asarray(a, None, order or "K", copy=True)


def ascontiguousarray(a: Any, dtype: DTypeLike = None) -> Array:
    return array(a, dtype, None, "C", ndmin=1)


def asfortranarray(a: Any, dtype: DTypeLike = None) -> Array:
    return array(a, dtype, None, "F", ndmin=1)


def asarray_chkfinite(a: Any, dtype: DTypeLike = None, order: str | None = None) -> Array:
    made = asarray(a, dtype, order)
    if made.dtype.kind in "fc" and not (made - made == 0).all():
        raise InvalidArgumentError("The array must not hold infinities or NaNs.")
    return made


def require(a: Any, dtype: DTypeLike = None, requirements: Any = None) -> Array:
    """`requirements` are flags, such as "C", "F" or "OWNDATA"."""
    wanted = {name[0].upper() for name in requirements or ()}
    if not wanted <= set("CFOWAE") or wanted >= set("CF"):
        raise InvalidArgumentError(f"No array has the flags {requirements}. Use C or F, OWNDATA and WRITEABLE.")
    made = asarray(a, dtype, next(iter(wanted & set("CF")), None))
    return made if all(made.flags[flag] for flag in wanted & set("OW")) else copy(made)


def fill_with(target: Array, value: Any) -> None:
    """target[...] = value, for a number or anything that can become an array."""
    if isinstance(value, Array):
        copying.assign(target, value)
    elif dtypes.letter_of(value):
        copying.fill(target, value)
    else:
        copying.assign(target, asarray(value, target.dtype, device=target.device))


def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: DTypeLike = None,
    order: str | None = "C",
    *,
    device: DeviceLike | None = None,
) -> Array:
    if dtype is None:
        dtype = fill_value.dtype if isinstance(fill_value, Array) else numpy.asarray(fill_value).dtype
    result = empty(shape, dtype, order, device=device)
    if isinstance(fill_value, complex) and result.dtype.kind not in "cb":
        warnings.warn("Casting complex values to real discards the imaginary part", rules.ComplexWarning, stacklevel=2)
        fill_value = fill_value.real
    fill_with(result, fill_value)
    return result


def zeros(
    shape: ShapeLike, dtype: DTypeLike = None, order: str | None = "C", *, device: DeviceLike | None = None
) -> Array:
    return full(shape, 0.0, as_dtype(dtype), order, device=device)


def ones(
    shape: ShapeLike, dtype: DTypeLike = None, order: str | None = "C", *, device: DeviceLike | None = None
) -> Array:
    return full(shape, 1.0, as_dtype(dtype), order, device=device)


def empty_like(
    a: Any,
    dtype: DTypeLike = None,
    order: str | None = None,
    subok: None = None,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    if subok:
        raise rules.refusal(TypeError, "Arrays do not take subok.")
    like = a if isinstance(a, Array | numpy.ndarray) else asarray(a)
    sizes = like.shape if shape is None else as_shape(shape)
    wanted = order_of_copy(order)
    layout = views.order_like(
        getattr(like, "_view", like), "C" if wanted == "K" and len(sizes) != like.ndim else wanted
    )
    place = device_among(like) if device is None else Device(device)
    return new_array(sizes, as_dtype(like.dtype if dtype is None else dtype), place, layout)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    device: DeviceLike | None = None,
    **like: Any,
) -> Array:
    """These three take `shape` too."""
    result = empty_like(a, dtype, order, device=device, **like)
    fill_with(result, fill_value)
    return result


def zeros_like(
    a: Any, dtype: DTypeLike = None, order: str | None = None, *, device: DeviceLike | None = None, **like: Any
) -> Array:
    return full_like(a, 0, dtype, order, device=device, **like)


def ones_like(
    a: Any, dtype: DTypeLike = None, order: str | None = None, *, device: DeviceLike | None = None, **like: Any
) -> Array:
    return full_like(a, 1, dtype, order, device=device, **like)
