"""The types of elements."""

from typing import Any

import numpy

from ..errors import InvalidArgumentError


class DType:
    """One of `anywarp.float32` and the like. It equals its name and NumPy's type, and has that type's hash."""

    __slots__ = ("_number", "itemsize", "kind", "name")

    def __init__(self, number: int, name: str, kind: str, itemsize: int) -> None:
        self._number = number  # its aw_dtype
        self.name = name
        self.kind = kind  # "b", "i", "u" or "f", as in NumPy
        self.itemsize = itemsize

    @property
    def dtype(self) -> "numpy.dtype[Any]":
        """Lets NumPy take this as one of its own."""
        return numpy.dtype(self.name)

    def __eq__(self, other: object) -> bool:
        return self is other or (not isinstance(other, DType) and self is _find(other) and _is_native(other))

    def __hash__(self) -> int:
        return hash(self.name if self is bfloat16 else self.dtype)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"anywarp.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


DTypeLike = Any  # a DType, its name, or NumPy's type of that name

BY_NUMBER = (
    float32 := DType(0, "float32", "f", 4),
    float16 := DType(1, "float16", "f", 2),
    bfloat16 := DType(2, "bfloat16", "f", 2),
    int32 := DType(3, "int32", "i", 4),
    float64 := DType(4, "float64", "f", 8),
    int8 := DType(5, "int8", "i", 1),
    int16 := DType(6, "int16", "i", 2),
    int64 := DType(7, "int64", "i", 8),
    uint8 := DType(8, "uint8", "u", 1),
    uint16 := DType(9, "uint16", "u", 2),
    uint32 := DType(10, "uint32", "u", 4),
    uint64 := DType(11, "uint64", "u", 8),
    bool_ := DType(12, "bool", "b", 1),
)
BY_NAME = {dtype.name: dtype for dtype in BY_NUMBER}


def _find(given: DTypeLike) -> DType | None:
    if isinstance(given, str) and given in BY_NAME:
        return BY_NAME[given]
    try:
        return None if given is None else BY_NAME.get(numpy.dtype(given).name)
    except (TypeError, ValueError):
        return None


def _is_native(given: DTypeLike) -> bool:
    """False for a type of NumPy's with its bytes in the other order."""
    return (isinstance(given, str) and given in BY_NAME) or numpy.dtype(given).isnative


def as_dtype(given: DTypeLike) -> DType:
    found = given if isinstance(given, DType) else _find(given)
    if found is None:
        raise InvalidArgumentError(f"Arrays have no type {given!r}. Use one of {', '.join(sorted(BY_NAME))}.")
    return found
