"""Language models on the CPU and on any CUDA-like GPU."""

from ._request import Logprobs
from .errors import (
    BadModelError,
    CancelledError,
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
from .stream import Piece, Reply, Stream
from .system import devices, show_config
from .text.tokenizer import Tokenizer

__all__ = [
    "LLM",
    "BadModelError",
    "CancelledError",
    "DeviceError",
    "Error",
    "HubError",
    "InternalError",
    "InvalidArgumentError",
    "Logprobs",
    "NumericError",
    "OutOfMemoryError",
    "Piece",
    "Reply",
    "Sampling",
    "Stream",
    "Tokenizer",
    "UnsupportedError",
    "devices",
    "show_config",
]
