"""A source in CUDA C with several kernels."""

import re
from collections.abc import Sequence
from typing import Any

from ..arrays.creation import zeros
from ..arrays.devices import current_device
from ..arrays.memory import Memory, MemoryPointer
from ..errors import InvalidArgumentError, UnsupportedError
from . import declarations
from .raw import RawKernel, prepared

_LISTER = "aw_list_variables"


class RawModule:
    """Its kernels share the source's variables. `name_expressions` are the instances of templates that it has."""

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: Sequence[str] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Sequence[str] | None = None,
        jitify: bool = False,
    ) -> None:
        if path is not None:
            raise UnsupportedError(f"{path} is compiled for one vendor's cards. Give its source as code=.")
        if code is None:
            raise TypeError("Give the module's source as code=.")
        self.code, self.options, self.backend = code, tuple(options), backend
        self.name_expressions = tuple(name_expressions or ())
        self._text = prepared(code, "source.cu", options)
        self._kernels: dict[str, RawKernel] = {}
        self._variables = declarations.plain_variables(self._text)
        self._exposed: str | None = None  # the text that all kernels share, once that is needed
        if declarations.has_variables(self._text):
            self._expose()
        for name in self.name_expressions:
            self.get_function(name)

    def _expose(self) -> None:
        """The host may then write the variables. So constants become ordinary ones, and a kernel lists them all."""
        text = re.sub(r"\b(?:__device__\s+)?__constant__(?:\s+__device__)?\b", "__device__", self._text)
        lines = "".join(f"*list++ = (long long)&{name}, *list++ = sizeof {name};\n" for name in self._variables)
        self._exposed = f'{text}#line 1 "variables"\n__global__ void {_LISTER}(long long* list) {{\n{lines}}}\n'
        for kernel in self._kernels.values():
            kernel._share(self._exposed)

    def _kernel(self, name: str) -> RawKernel:
        if name not in self._kernels:
            self._kernels[name] = RawKernel.__new__(RawKernel)
            self._kernels[name]._set_up(self.code, name, self.options, self.backend, self._text, self._exposed)
        return self._kernels[name]

    def get_function(self, name: str) -> RawKernel:
        stem = name.partition("<")[0].rpartition(":")[2]
        if stem not in self._text and "##" not in self._text:
            raise InvalidArgumentError(f"The source has no kernel called {name}.")
        return self._kernel(name)

    def get_global(self, name: str) -> MemoryPointer:
        """The memory of a __device__ or __constant__ variable, on the current device."""
        if name not in self._variables:
            raise InvalidArgumentError(
                f"The source declares no variable {name} outside every namespace, macro and #if, and without const."
            )
        if self._exposed is None:
            self._expose()
        listed = zeros((len(self._variables), 2), "int64")
        self._kernel(_LISTER)(1, 1, (listed,))
        address, size = listed.tolist()[self._variables.index(name)]
        return MemoryPointer(Memory.borrowed(current_device(), address, size, self), 0)

    def compile(self, log_stream: Any = None) -> None:
        """A kernel is compiled at its first launch, when its block and its arguments are known."""
