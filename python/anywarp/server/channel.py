"""Messages between the server and its workers: a length, and then a pickle. Both ends are our own code."""

import io
import logging
import pickle
import struct
from dataclasses import dataclass
from typing import Any

from .errors import ApiError

LENGTH = struct.Struct("<Q")


class OverreachedError(Exception):
    """A worker passed its budget in work that the job can do without. The job is to be run again, with less of it.

    A worker that is about to begin such work sends this class.
    """


@dataclass(frozen=True)
class Reply:
    """Ends a job. Before it, a worker may send strings: each is what to tell the client if the worker dies next."""

    result: Any
    failure: ApiError | None
    log: list[logging.LogRecord]
    grown: int  # bytes of memory, since the worker began


def _own(attribute: str) -> object:
    raise NotImplementedError("The unpickler puts its own function in this one's place.")


class _Pickler(pickle.Pickler):
    planner: object

    def reducer_override(self, value: object) -> Any:
        """The other end has a planner and a tokenizer of its own, so these go by name."""
        if value is self.planner:
            return _own, ("",)
        if value is getattr(self.planner, "optional_tokenizer", None):
            return _own, ("optional_tokenizer",)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    planner: object

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != (__name__, "_own"):
            return super().find_class(module, name)
        planner = self.planner
        return lambda attribute: getattr(planner, attribute) if attribute else planner


def pack(value: object, planner: object = None) -> bytes:
    file = io.BytesIO()
    pickler = _Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.planner = planner
    pickler.dump(value)
    return LENGTH.pack(file.tell()) + file.getbuffer()


def unpack(data: bytes, planner: object = None) -> Any:
    """`data` is a message without its length."""
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.planner = planner
    return unpickler.load()


def read(file: io.BufferedIOBase) -> Any:
    head = file.read(LENGTH.size)
    if len(head) < LENGTH.size:
        raise EOFError
    return unpack(file.read(LENGTH.unpack(head)[0]))
