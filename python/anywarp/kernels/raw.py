"""A kernel in CUDA C."""

import math
import re
from collections.abc import Sequence
from typing import Any

from .. import settings
from ..arrays.core import Array, ShapeLike, as_integers
from ..arrays.devices import Device, Stream
from ..errors import CompileError, InvalidArgumentError
from . import cuda_c, declarations, includes, shared_module, tensors
from .arguments import is_record, member
from .loading import Source, identifier, launch
from .options import parsed


def _three(name: str, given: ShapeLike, least: int) -> tuple[int, ...]:
    sizes = as_integers(given)
    if not 1 <= len(sizes) <= 3 or min(sizes) < least:
        raise InvalidArgumentError(f"The {name} is {given}. Give one to three sizes, of at least {least}.")
    return (*sizes, 1, 1)[:3]


def _threads(block: Sequence[int]) -> int:
    return settings.integer("A block's number of threads", math.prod(block), 1, 1024)


def prepared(code: str, file: str, options: Sequence[str]) -> str:
    macros, folders = parsed(options)
    return macros + includes.marked(code, file, folders)


class RawKernel:
    """The function `name` of `code`. It is compiled when it is first called on a device with a shape of block."""

    max_threads_per_block = 1024

    def __init__(
        self,
        code: str,
        name: str,
        options: Sequence[str] = (),
        backend: str = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: bool = False,
    ) -> None:
        """Of CuPy's arguments after `options`, none is needed here."""
        text = prepared(code, f"{identifier(name.partition('<')[0])}.cu", options)
        shared_text = prepared(code, "source.cu", options) if declarations.has_variables(text) else None
        self._set_up(code, name, tuple(options), backend, text, shared_text)

    def _set_up(
        self, code: str, name: str, options: tuple[str, ...], backend: str, text: str, shared_text: str | None
    ) -> None:
        if not re.fullmatch(r"[A-Za-z_][\w:]*(\s*<[\w:, *<>-]*>)?", name, re.ASCII):
            raise InvalidArgumentError(f"{name!r} is not the name of a function. Give one such as add or add<float>.")
        self.code, self.name, self.options, self.backend = code, name, options, backend
        self.max_dynamic_shared_size_bytes = 0  # needed only where the source has variables
        self._stem, self._text = identifier(name.partition("<")[0]), text
        self._loaded: dict[tuple[Any, ...], int] = {}
        self._uses_float64 = declarations.uses_float64(text + name)
        # Blocks are launched flat, so the card's own registers describe only a block of one dimension.
        self._reads_flat_place = bool(re.search(r"%n?tid\b", text))
        self._module: shared_module.SharedModule | None = None
        if shared_text is not None:
            self._share(shared_text)

    def _share(self, text: str) -> None:
        self._module = shared_module.module_of(text)
        self._module.members.add(self)

    def compile(self, log_stream: Any = None) -> None:
        """It is compiled at its first launch, when its block and its arguments are known."""

    def __call__(
        self,
        grid: ShapeLike,
        block: ShapeLike,
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: Stream | None = None,
        enable_cooperative_groups: bool = False,
    ) -> None:
        """Queues it. Arrays are passed as pointers, and numbers take their parameters' types."""
        if stream is not None:
            with stream:
                return self(grid, block, args, shared_mem=shared_mem)
        if not isinstance(args, tuple | list):
            raise TypeError("Give the kernel's arguments as a tuple, such as (x,).")
        places = [i for i, one in enumerate(args) if hasattr(one, "__dlpack__") and not is_record(one)]
        values = [tensors.shared(one) if i in places else one for i, one in enumerate(args)]
        arrays = [values[i] for i in places]
        self._launch(tensors.device_of(arrays), _three("grid", grid, 0), _three("block", block, 1), values, shared_mem)
        return tensors.order_after([args[i] for i in places], arrays)

    def compile_for(self, architecture: str, block: ShapeLike, args: Sequence[Any]) -> dict[str, Any]:
        """Compiles it for a card that need not be there, and such arguments. None stands for an array."""
        if self._module is not None:
            return shared_module.source_of(self._text, [self.name], 0).compile_for(architecture)
        kinds = [member(None if hasattr(one, "__dlpack__") and not is_record(one) else one)[0] for one in args]
        return self._source(_three("block", block, 1), kinds, 0).compile_for(architecture)

    def _launch(
        self, device: Device, grid: tuple[int, ...], block: tuple[int, ...], values: list[Any], shared_mem: int
    ) -> None:
        arrays = [value for value in values if isinstance(value, Array)]
        if self._uses_float64 or any(tensors.needs_float64(array.dtype) for array in arrays):
            tensors.require_float64(device)
        if self._reads_flat_place and (block[1:] != (1, 1) or self._module is not None):
            raise CompileError(f"{self.name} reads %tid or %ntid in assembly. Use threadIdx and blockDim.")
        if self._module is not None:
            _threads(block)
            shared_bytes = settings.integer("shared_mem", shared_mem, 0)
            return self._module.launch(device, self.name, grid, block, values, shared_bytes)
        members = [member(value) for value in values]
        kinds = tuple(kind for kind, _ in members)
        key = (device, block, kinds, shared_mem)
        if key not in self._loaded:
            self._loaded[key] = self._source(block, kinds, shared_mem).load(device)
        return launch(self._loaded[key], grid, b"".join(data for _, data in members) or bytes(8), arrays)

    def _source(self, block: tuple[int, ...], kinds: Sequence[str], shared_bytes: int) -> Source:
        entry = f"launch_{self._stem}"
        call = f"{self.name}({', '.join(f'aw_args.a{number}' for number in range(len(kinds)))});"
        text = cuda_c.wrapped(entry, cuda_c.launch_header("arguments.h", block, kinds), self._text, call)
        return Source(text, entry, _threads(block), settings.integer("shared_mem", shared_bytes, 0))
