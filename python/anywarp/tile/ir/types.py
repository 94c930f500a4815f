"""The types of elements, and how each is stored and computed."""

from typing import NamedTuple

VECTOR_BYTES = 16  # of the widest access
TILE = 16  # rows and columns of the sums of one matrix instruction


class Type(NamedTuple):
    bits: int
    stored: str  # in C++
    computed: str  # the dtype of arithmetic on it

    @property
    def itemsize(self) -> int:
        """In a tile, where an element of four bits has a byte."""
        return max(self.bits // 8, 1)


TYPES = {
    "bool": Type(8, "bool", "bool"),
    "int4": Type(4, "signed char", "int32"),
    "int8": Type(8, "signed char", "int32"),
    "int16": Type(16, "short", "int32"),
    "int32": Type(32, "int", "int32"),
    "int64": Type(64, "i64", "int64"),
    "uint4": Type(4, "unsigned char", "int32"),
    "uint8": Type(8, "unsigned char", "int32"),
    "uint16": Type(16, "u16", "int32"),
    "uint32": Type(32, "u32", "uint32"),
    "uint64": Type(64, "u64", "uint64"),
    "float4_e2m1fn": Type(4, "e2m1", "float32"),
    "float8_e4m3fn": Type(8, "e4m3", "float32"),
    "float8_e5m2": Type(8, "e5m2", "float32"),
    "float8_e4m3fnuz": Type(8, "e4m3_uz", "float32"),
    "float8_e5m2fnuz": Type(8, "e5m2_uz", "float32"),
    "float8_e8m0fnu": Type(8, "e8m0", "float32"),
    "float16": Type(16, "f16", "float32"),
    "bfloat16": Type(16, "bf16", "float32"),
    "float32": Type(32, "float", "float32"),
    "float64": Type(64, "double", "float64"),
}
HALVES = ("float16", "bfloat16")
SMALL_FLOATS = tuple(name for name in TYPES if name.startswith(("float4", "float8")))
ROUNDED = HALVES + SMALL_FLOATS  # computed in float32, and rounded when stored
NIBBLES = tuple(name for name, kind in TYPES.items() if kind.bits == 4)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def limits(dtype: str) -> tuple[int, int]:
    bits = TYPES[dtype].bits
    return (0, 2**bits - 1) if dtype.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def computed_type(dtype: str) -> str:
    """In C++."""
    return TYPES[TYPES[dtype].computed].stored


def array_type(dtype: str) -> str:
    """The dtype of an array that holds such elements. Arrays have no small types, so they hold the bits."""
    return "int8" if dtype == "int4" else "uint8" if dtype in SMALL_FLOATS + NIBBLES else dtype
