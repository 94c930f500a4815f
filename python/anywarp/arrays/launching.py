"""include/anywarp/kernel.h in Python: what a card offers, and compiling and launching a source there."""

import ctypes
import functools
import struct
from collections.abc import Sequence
from ctypes import c_char_p, c_int32, c_size_t
from typing import Any, NamedTuple

import numpy

from .. import _capi
from ._native import made_by, native, packed
from .core import Array
from .devices import Device
from .dtypes import AnyDType

THREADS = 256

# How elements are stored, as named in namespace anywarp.
C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "float",
    "float64": "double",
    "complex64": "arrays::Complex<float>",
    "complex128": "arrays::Complex<double>",
}


@functools.cache
def c_type(dtype: AnyDType) -> str:
    return C_TYPES[dtype.name]


class Target(NamedTuple):
    architecture: str
    warp_size: int
    shared_bytes: int
    fast_paths: tuple[str, ...]
    cores: int  # multiprocessors, or compute units


@functools.cache
def target_of(place: Device | str) -> Target:
    """Of a device, or of an architecture such as "gfx942"."""
    given = (place._handle, None) if isinstance(place, Device) else (None, place.encode(errors="replace"))
    found = _capi.call_for_json(native.aw_kernel_target_json, *given)
    found["fast_paths"] = tuple(found["fast_paths"])
    return Target(*(found[name] for name in Target._fields))


class _Described(_capi._Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("text", c_char_p),
        ("entry", c_char_p),
        ("threads", c_int32),
        ("shared_bytes", c_int32),
        ("matrix_unit", c_int32),
    )


class Source(NamedTuple):
    text: str
    entry: str
    threads: int
    shared_bytes: int = 0
    matrix_unit: int = 0  # 1 for one warp's, 2 for a group's too

    def load(self, device: Device) -> int:
        """The handle for `launch`."""
        return int(self._compiling(made_by, native.aw_kernel_load, device._handle))

    def compile_for(self, architecture: str) -> dict[str, Any]:
        """With the vendor's compiler and no card. Gives registers, spill_bytes and shared_bytes, where it tells."""
        report = self._compiling(_capi.call_for_json, native.aw_kernel_compile_json, architecture.encode())
        return {key: report["kernels"][0][key] for key in ("registers", "spill_bytes", "shared_bytes")}

    def _compiling(self, call: Any, function: Any, place: object) -> Any:
        described = _Described(**self._asdict() | {"text": self.text.encode(), "entry": self.entry.encode()})
        return call(function, place, ctypes.addressof(described))


@functools.cache
def loaded(source: Source, device: Device) -> int:
    return source.load(device)


def launch(handle: int, grid: Sequence[int], arguments: bytes, arrays: Sequence[Array]) -> None:
    """`arrays` are those that the arguments point into."""
    handles = struct.pack(f"{len(arrays)}P", *[array._whole_memory.handle for array in arrays])
    native.aw_kernel_launch(handle, packed((*grid, 1, 1)[:3]), arguments, len(arguments), handles, len(arrays))


def _member(value: Any) -> bytes:
    if isinstance(value, Array):
        return value.data_ptr.to_bytes(8, "little")
    if isinstance(value, numpy.generic):
        return value.tobytes().ljust(8, b"\0")
    return value if isinstance(value, bytes) else ((value or 0) % 2**64).to_bytes(8, "little")


@functools.cache
def _source_of(file: str, threads: int, shared_bytes: int, preamble: str, *constants: tuple[str, Any]) -> Source:
    lines = [
        f"using {name} = {value};" if isinstance(value, str) else f"constexpr int {name} = {int(value)};"
        for name, value in (*constants, ("kSharedBytes", shared_bytes))
    ]
    head = "\n".join(['#include "kernels/gpu/arrays/array_math.h"', "namespace anywarp {", *lines, preamble, "}"])
    return Source(f'{head}\n#include "kernels/gpu/{file}.h"\n', file.rpartition("/")[2], threads, shared_bytes)


class Kernel:
    """The kernel of src/kernels/gpu/`file`.h, whose entry has the file's name.

    Each keyword defines a type or an integer, in namespace anywarp. `preamble` follows them there.
    """

    def __init__(
        self, file: str, threads: int = THREADS, shared_bytes: int = 0, preamble: str = "", **constants: str | int
    ) -> None:
        self.source = _source_of(file, threads, shared_bytes, preamble, *constants.items())

    def __call__(self, device: Device, grid: int | Sequence[int], *members: Any) -> None:
        """Each member of its struct takes 8 bytes: an array or None is a pointer, and a Python integer an i64."""
        arrays = [one for one in members if isinstance(one, Array)]
        blocks = (grid,) if isinstance(grid, int) else grid
        launch(loaded(self.source, device), blocks, b"".join(map(_member, members)), arrays)
