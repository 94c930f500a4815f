"""A kernel in CUDA C."""

import math
import re
from collections.abc import Sequence
from typing import Any

from .. import settings
from ..arrays.core import Array, ShapeLike, as_integers
from ..arrays.devices import Device, Stream
from ..arrays.dtypes import float64
from ..errors import CompileError, InvalidArgumentError
from . import cuda_c, declarations, shared_module, tensors
from .arguments import is_record, member
from .loading import Source, identifier, launch


def _three(name: str, given: ShapeLike, least: int) -> tuple[int, ...]:
    sizes = as_integers(given)
    if not 1 <= len(sizes) <= 3 or min(sizes) < least:
        raise InvalidArgumentError(f"The {name} is {given}. Give one to three sizes, of at least {least}.")
    return (*sizes, 1, 1)[:3]


def _threads(block: Sequence[int]) -> int:
    return settings.integer("A block's number of threads", math.prod(block), 1, 1024)


class RawKernel:
    """The function `name` of `code`. It is compiled when it is first called on a device with a shape of block."""

    def __init__(self, code: str, name: str, options: Sequence[str] = (), backend: str = "nvrtc") -> None:
        if not re.fullmatch(r"[A-Za-z_][\w:]*(<[\w:, *<>-]*>)?", name, re.ASCII):
            raise InvalidArgumentError(f"{name!r} is not the name of a function. Give one such as add or add<float>.")
        self.code, self.name, self.options, self.backend = code, name, tuple(options), backend
        self.max_dynamic_shared_size_bytes = 0  # needed only where the source has variables
        self._stem = identifier(name.partition("<")[0])
        self._text = cuda_c.defines(self.options) + cuda_c.marked(code, f"{self._stem}.cu")
        self._loaded: dict[tuple[Any, ...], int] = {}
        self._uses_float64 = declarations.uses_float64(self._text + name)
        # Blocks are launched flat, so the card's own registers describe only a block of one dimension.
        self._reads_flat_place = bool(re.search(r"%n?tid\b", code))
        self._module: shared_module.SharedModule | None = None
        if declarations.has_variables(self._text):
            self._module = shared_module.module_of(cuda_c.defines(self.options) + cuda_c.marked(code, "source.cu"))
            self._module.members.add(self)

    def __call__(
        self,
        grid: ShapeLike,
        block: ShapeLike,
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: Stream | None = None,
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
        if self._uses_float64 or any(array.dtype is float64 for array in arrays):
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
