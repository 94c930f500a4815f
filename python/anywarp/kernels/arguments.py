"""Python's values as the members of a RawKernel's struct of arguments. user/arguments.h has their types."""

import math
import struct
from typing import Any

import numpy

from ..arrays.core import Array
from ..arrays.memory import MemoryPointer
from .loading import word

POINTER, INTEGER, REAL, COMPLEX = "user::Pointer", "long long", "user::Real", "user::ComplexNumber"


def is_record(value: Any) -> bool:
    return isinstance(value, numpy.ndarray | numpy.void) and value.dtype.names is not None and value.size == 1


def record_of(size: int) -> str:
    return f"user::Record<{size}>"


def member(value: Any) -> tuple[str, bytes]:
    """Its type and its bytes."""
    if value is None or isinstance(value, Array):
        return POINTER, word("P", 0 if value is None else value.data_ptr)
    if isinstance(value, MemoryPointer):
        return POINTER, word("P", value.ptr)
    if is_record(value):
        return record_of(value.nbytes), value.tobytes() + bytes(-value.nbytes % 8)
    if isinstance(value, float | numpy.floating):
        with numpy.errstate(over="ignore"):
            return REAL, struct.pack("dff", value, numpy.float32(value), rounded_to_odd(float(value)))
    if isinstance(value, complex | numpy.complexfloating):
        with numpy.errstate(over="ignore"):
            return COMPLEX, numpy.complex128(value).tobytes() + numpy.complex64(value).tobytes()
    if isinstance(value, int | numpy.integer | numpy.bool_):
        return INTEGER, word("q" if value < 0 else "Q", int(value))
    raise TypeError(f"A kernel takes arrays, numbers, NumPy records and None, not {type(value).__name__}.")


def rounded_to_odd(value: float) -> float:
    """A float32 that is odd unless it is exact. Rounding that to 16 bits gives what rounding `value` would."""
    with numpy.errstate(over="ignore"):
        nearest = numpy.float32(value)
    if float(nearest) == value or math.isnan(value) or nearest.view(numpy.uint32) % 2 == 1:
        return float(nearest)
    return float(numpy.nextafter(nearest, numpy.float32(math.inf if value > float(nearest) else -math.inf)))
