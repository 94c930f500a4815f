"""The one compiled module of a source that has variables, so that all its launches see the same ones.

The kernel, the shape of the block and the arguments' types are then chosen at run time; see user/dispatch.h.
"""

import struct
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Protocol

from ..arrays.core import Array
from ..arrays.creation import zeros
from ..arrays.devices import Device
from ..errors import CompileError, UnsupportedError
from . import arguments, cuda_c, declarations
from .loading import Source, launch, target_of

_THREADS = 1024
_ARGUMENT_BYTES = 1024
_MOST_PARAMETERS = _ARGUMENT_BYTES // 8
_KINDS = {-1: arguments.POINTER, -2: arguments.INTEGER, -3: arguments.REAL}  # by ParameterCode


class Member(Protocol):
    name: str
    max_dynamic_shared_size_bytes: int


def source_of(text: str, kernels: Sequence[str], shared_bytes: int) -> Source:
    callers = [f"anywarp::user::Caller<decltype(&{name}), &{name}>" for name in kernels]
    body = (
        "if (!anywarp::joins_block(aw_args)) return;\n"
        "if (aw_args.kernel < 0) {\nint* list = *reinterpret_cast<int* const*>(aw_args.members);\n"
        + "".join(f"{caller}::describe(list);\n" for caller in callers)
        + "}\n"
        + "".join(f"if (aw_args.kernel == {n}) {caller}::call(aw_args.members);\n" for n, caller in enumerate(callers))
    )
    header = '#include "kernels/gpu/user/dispatch.h"\n'
    return Source(cuda_c.wrapped("launch_any", header, text, body), "launch_any", _THREADS, shared_bytes)


class _Loaded:
    def __init__(self, device: Device, text: str, kernels: list[str], shared_bytes: int) -> None:
        self.kernels, self.shared_bytes = kernels, shared_bytes
        self.handle = source_of(text, kernels, shared_bytes).load(device)
        codes = zeros(len(kernels) * (_MOST_PARAMETERS + 1), "int32", device=device)
        self.launch(-1, (1,), (1, 1, 1), arguments.member(codes)[1], [codes])
        self.parameters: list[list[str]] = [[]]  # for each kernel, their types in the struct of arguments
        for code in codes.tolist():
            if code == 0:
                self.parameters.append([])
            else:
                self.parameters[-1].append(_KINDS.get(code) or arguments.record_of(code))

    def launch(self, kernel: int, grid: Sequence[int], block: Sequence[int], data: bytes, arrays: list[Array]) -> None:
        if len(data) > _ARGUMENT_BYTES:
            raise UnsupportedError(
                f"A kernel whose source has variables takes {_ARGUMENT_BYTES} bytes of arguments. Use an array."
            )
        launch(self.handle, grid, struct.pack("3Ii", *block, kernel) + data.ljust(_ARGUMENT_BYTES, b"\0"), arrays)


class SharedModule:
    """There is one for each text, and it lives as long as its variables do: until the process ends."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.members: weakref.WeakSet[Member] = weakref.WeakSet()  # the RawKernels of this text
        self._loaded: dict[Device, _Loaded] = {}
        self._lock = threading.Lock()

    def launch(
        self, device: Device, name: str, grid: Sequence[int], block: Sequence[int], values: list[Any], shared_bytes: int
    ) -> None:
        loaded = self._load(device, shared_bytes)
        if name not in loaded.kernels:
            raise UnsupportedError(
                f"The source of {name} has variables, so it is compiled only once, and that was without {name}. "
                "Make every RawKernel of the source before you launch the first."
            )
        if shared_bytes > loaded.shared_bytes:
            raise UnsupportedError(
                f"The source of {name} has variables, so it is compiled only once, and that was for a shared_mem of up "
                f"to {loaded.shared_bytes}. Set max_dynamic_shared_size_bytes before the first launch."
            )
        number = loaded.kernels.index(name)
        data = _packed(name, loaded.parameters[number], values)
        loaded.launch(number, grid, block, data, [value for value in values if isinstance(value, Array)])

    def _load(self, device: Device, shared_bytes: int) -> _Loaded:
        with self._lock:
            if device not in self._loaded:
                kernels = sorted({one.name for one in self.members} | {*declarations.plain_kernels(self._text)})
                # CUDA gives a block 48 KiB unless it asks for more. Leave most of that to static arrays, if any.
                usual = (16 if declarations.has_static_shared_memory(self._text) else 48) << 10
                usual = min(usual, target_of(device).shared_bytes - 64) if "__shared__" in self._text else 0
                most = max(usual, shared_bytes, *(one.max_dynamic_shared_size_bytes for one in self.members))
                self._loaded[device] = _Loaded(device, self._text, kernels, most)
            return self._loaded[device]


def _packed(name: str, kinds: list[str], values: list[Any]) -> bytes:
    if len(values) != len(kinds):
        raise CompileError(f"{name} takes {len(kinds)} arguments, not {len(values)}.")
    data = b""
    for place, (kind, value) in enumerate(zip(kinds, values, strict=True), 1):
        given, packed = arguments.member(value)
        if (given, kind) == (arguments.INTEGER, arguments.REAL):
            given, packed = arguments.member(float(value))
        if given == arguments.COMPLEX and kind in (arguments.record_of(8), arguments.record_of(16)):
            given, packed = kind, packed[16:] if kind == arguments.record_of(8) else packed[:16]
        if given != kind:
            wanted = {arguments.POINTER: "an array", arguments.INTEGER: "an integer", arguments.REAL: "a number"}
            raise CompileError(f"Argument {place} of {name} must be {wanted.get(kind, 'a NumPy record of its size')}.")
        data += packed
    return data


_modules: dict[str, SharedModule] = {}


def module_of(text: str) -> SharedModule:
    return _modules.setdefault(text, SharedModule(text))
