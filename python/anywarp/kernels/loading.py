"""include/anywarp/kernel.h in Python: what a card offers, and compiling and launching a source there."""

import ctypes
import functools
import re
import struct
from collections.abc import Sequence
from ctypes import c_char_p, c_int32, c_size_t
from typing import Any, NamedTuple

from .. import _capi
from ..arrays._native import made_by, native, packed
from ..arrays.core import Array
from ..arrays.devices import Device
from ..errors import CompileError, InvalidArgumentError
from .names import explained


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
        try:
            return call(function, place, ctypes.addressof(described))
        except InvalidArgumentError as error:
            if "does not compile" not in str(error):
                raise
            raise CompileError(explained(self._with_faulty_line(str(error)))) from None

    def _with_faulty_line(self, messages: str) -> str:
        """Not every compiler shows the line of a file that exists only as a #line mark."""
        found = re.search(r"^([\w.]+)[:(](\d+)\)?[:\d]*: (?:\w+ )?error", messages, re.MULTILINE)
        if found is None or (mark := f'#line 1 "{found[1]}"\n') not in self.text:
            return messages
        lines = self.text.split(mark)[1].split("\n")
        line = lines[min(int(found[2]), len(lines)) - 1].strip()
        return messages.replace(":\n", f", at line {found[2]} of {found[1]}:\n    {line}\n\n", 1)


def launch(handle: int, grid: Sequence[int], arguments: bytes, arrays: Sequence[Array]) -> None:
    handles = struct.pack(f"{len(arrays)}P", *(array._handle for array in arrays))
    native.aw_kernel_launch(handle, packed((*grid, 1, 1)[:3]), arguments, len(arguments), handles, len(arrays))


def word(code: str, value: object) -> bytes:
    """A member of a kernel's struct, in which each is aligned to 8 bytes. `code` is the struct module's."""
    try:
        return struct.pack(code, value).ljust(8, b"\0")
    except (struct.error, OverflowError) as error:
        raise InvalidArgumentError(f"{value!r} does not suit the kernel's parameter: {error}.") from None


def identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII)
