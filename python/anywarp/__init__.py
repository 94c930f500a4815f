"""Language models and arrays on the CPU and on any CUDA-like GPU."""

import importlib
from typing import TYPE_CHECKING

from ._request import Logprobs
from .errors import (
    BadModelError,
    CancelledError,
    CompileError,
    DeviceError,
    Error,
    HubError,
    InternalError,
    InvalidArgumentError,
    NumericError,
    OutOfMemoryError,
    UnsupportedError,
)
from .llm import LLM
from .settings import Sampling
from .stream import Piece, Reply, ReplyStream
from .system import devices, show_config
from .text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from . import fft, linalg, ops, random, sparse, tile
    from .arrays import *  # type: ignore[no-redef]  # noqa: F403  `tile` stays the tile language
    from .kernels import ElementwiseKernel, RawKernel, RawModule, ReductionKernel

__all__ = [
    "LLM",
    "BadModelError",
    "CancelledError",
    "CompileError",
    "DeviceError",
    "ElementwiseKernel",
    "Error",
    "HubError",
    "InternalError",
    "InvalidArgumentError",
    "Logprobs",
    "NumericError",
    "OutOfMemoryError",
    "Piece",
    "RawKernel",
    "RawModule",
    "ReductionKernel",
    "Reply",
    "ReplyStream",
    "Sampling",
    "Tokenizer",
    "UnsupportedError",
    "devices",
    "fft",
    "linalg",
    "ops",
    "random",
    "show_config",
    "sparse",
    "tile",
]

if not TYPE_CHECKING:  # Arrays and kernels load on first use: they need NumPy, which would slow every command's start.
    _OWN_NAMES = globals().pop("__all__")

    def __getattr__(name: str) -> object:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module 'anywarp' has no attribute {name!r}")
        if name in ("arrays", "fft", "kernels", "linalg", "ops", "random", "sparse", "tile"):
            return importlib.import_module(f"{__name__}.{name}")
        if name in ("ElementwiseKernel", "RawKernel", "RawModule", "ReductionKernel"):
            return getattr(__getattr__("kernels"), name)
        arrays = __getattr__("arrays")
        if name == "__all__":
            return [*dict.fromkeys([*_OWN_NAMES, *arrays.__all__])]
        if name not in arrays.__all__:
            raise AttributeError(f"module 'anywarp' has no attribute {name!r}")
        return globals().setdefault(name, getattr(arrays, name))

    def __dir__() -> list[str]:
        return [*{*globals(), *__getattr__("__all__")}]
