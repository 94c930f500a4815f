"""include/anywarp/array.h and kernel.h in ctypes."""

import struct
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from .. import _capi
from ..errors import InvalidArgumentError

_HANDLE = c_void_p
_OUT = POINTER(c_void_p)
_PACKED = c_char_p  # a run of int64, aw_operand or handles, as bytes: ctypes passes nothing faster

_FAILING: dict[str, tuple[Any, ...]] = {
    "aw_device_open": (c_char_p, _OUT),
    "aw_device_count": (c_char_p, POINTER(c_int32)),
    "aw_device_synchronize": (_HANDLE,),
    "aw_device_has_float64": (_HANDLE, POINTER(c_int32)),
    "aw_device_set_stream": (_HANDLE, _HANDLE),
    "aw_stream_create": (_HANDLE, _OUT),
    "aw_stream_synchronize": (_HANDLE, _HANDLE),
    "aw_stream_wait_event": (_HANDLE, _HANDLE, _HANDLE),
    "aw_stream_precede": (_HANDLE, _HANDLE, _HANDLE),
    "aw_stream_follow": (_HANDLE, _HANDLE, _HANDLE),
    "aw_event_create": (_HANDLE, _OUT),
    "aw_event_record": (_HANDLE, _HANDLE),
    "aw_event_synchronize": (_HANDLE,),
    "aw_event_elapsed": (_HANDLE, _HANDLE, POINTER(c_double)),
    "aw_memory_usage": (_HANDLE, POINTER(c_int64), POINTER(c_int64)),
    "aw_memory_empty_cache": (_HANDLE,),
    "aw_array_empty": (_HANDLE, c_int, _PACKED, c_size_t, _OUT),
    "aw_array_borrow": (_HANDLE, c_void_p, c_size_t, c_void_p, c_void_p, _OUT),
    "aw_array_reinterpret": (_HANDLE, c_int, c_void_p, _PACKED, _PACKED, c_size_t, c_int32, _OUT),
    "aw_array_copy": (_HANDLE, _HANDLE),
    "aw_array_upload": (_HANDLE, c_void_p),
    "aw_array_download": (_HANDLE, c_void_p),
    "aw_array_fill": (_HANDLE, _PACKED),
    "aw_array_fill_range": (_HANDLE, _PACKED, _PACKED),
    "aw_array_fill_random": (_HANDLE, c_char_p, c_uint64, c_uint64),
    "aw_array_apply": (c_char_p, _PACKED, c_size_t, _HANDLE, _OUT),
    "aw_array_reduce": (c_char_p, _HANDLE, _PACKED, c_size_t, c_int32, _OUT),
    "aw_array_matmul": (_HANDLE, _HANDLE, _OUT),
    "aw_array_to_dlpack": (_HANDLE, c_int32, _OUT),
    "aw_array_from_dlpack": (_HANDLE, c_void_p, c_int32, _OUT),
    "aw_array_to_complex_dlpack": (_HANDLE, c_int32, _OUT),
    "aw_array_from_complex_dlpack": (_HANDLE, c_void_p, c_int32, _OUT),
    "aw_kernel_target_json": (_HANDLE, c_char_p, _OUT),
    "aw_kernel_load": (_HANDLE, c_void_p, _OUT),
    "aw_kernel_launch": (_HANDLE, _PACKED, _PACKED, c_size_t, _PACKED, c_size_t),
    "aw_kernel_compile_json": (c_char_p, c_void_p, _OUT),
    "aw_op_add": (_HANDLE,) * 3,
    "aw_op_argmax": (_HANDLE,) * 3,
    "aw_op_embedding": (_HANDLE,) * 3,
    "aw_op_linear": (_HANDLE,) * 4,
    "aw_op_rms_norm": (_HANDLE, _HANDLE, _HANDLE, c_float),
    "aw_op_rope": (_HANDLE, _HANDLE, _HANDLE, c_float),
    "aw_op_self_attention": (_HANDLE, _HANDLE, _HANDLE, _HANDLE, c_float),
    "aw_op_swiglu": (_HANDLE,) * 3,
}
_RETURNING: dict[str, tuple[Any, ...]] = {
    "aw_device_id": (c_char_p, _HANDLE),
    "aw_device_dlpack": (None, _HANDLE, POINTER(c_int32), POINTER(c_int32)),
    "aw_stream_free": (None, _HANDLE),
    "aw_stream_handle": (c_void_p, _HANDLE),
    "aw_event_free": (None, _HANDLE),
    "aw_array_free": (None, _HANDLE),
    "aw_array_data": (c_void_p, _HANDLE),
    "aw_array_dtype": (c_int, _HANDLE),
    "aw_array_rank": (c_size_t, _HANDLE),
    "aw_array_shape": (POINTER(c_int64), _HANDLE),
    "aw_array_strides": (POINTER(c_int64), _HANDLE),
    "aw_array_is_read_only": (c_int32, _HANDLE),
    "aw_python_object_free": (None, c_void_p),
    "aw_dlpack_capsule_free": (None, c_void_p),
}


class _Functions:
    """Binds each function on first use."""

    def __getattr__(self, name: str) -> Any:
        if name in _RETURNING:
            function = getattr(_capi.library(), name)
            function.restype, function.argtypes = _RETURNING[name][0], _RETURNING[name][1:]
        elif name in _FAILING:
            function = getattr(_capi.library(), name)
            function.argtypes, function.errcheck = _FAILING[name], _capi._check
        else:
            raise AttributeError(name)
        setattr(self, name, function)
        return function


native = _Functions()


def made_by(function: Any, *arguments: object) -> int:
    """Calls a function whose last argument receives a handle."""
    handle = c_void_p()
    function(*arguments, handle)
    return handle.value or 0


def packed(numbers: Sequence[int]) -> bytes:
    try:
        return struct.pack(f"{len(numbers)}q", *numbers)
    except struct.error:
        raise InvalidArgumentError(f"Sizes and axes are integers of 64 bits, which {tuple(numbers)} are not.") from None


# An aw_operand, from its kind and its value.
pack_array = struct.Struct("iP").pack
_pack_integer = struct.Struct("iq").pack
_pack_unsigned = struct.Struct("iQ").pack
_pack_real = struct.Struct("id").pack


def packed_number(number: float) -> bytes:
    if isinstance(number, float):
        return _pack_real(4, number)
    if not -(2**63) <= number < 2**64:
        raise InvalidArgumentError("An integer has more than 64 bits. Convert it to a float.")
    return _pack_unsigned(3, number) if number >= 2**63 else _pack_integer(1 if isinstance(number, bool) else 2, number)
