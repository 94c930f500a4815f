"""Requests in flight, and the watcher that serves many of them from one event loop."""

import os
import weakref
from collections.abc import Callable
from ctypes import c_int, c_int32, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from . import _capi
from ._capi import library
from .errors import InvalidArgumentError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

FinishReason = Literal["stop", "length", "cancelled"]
News = tuple[list[int], FinishReason | None]

POLL_MS = 100  # Python sees Ctrl-C only between calls into C
_FINISH_REASONS: tuple[FinishReason | None, ...] = (None, "stop", "length", "cancelled")


def refuse_after_fork(process: int) -> None:
    """`process` opened the model. In a child, a call would wait for threads that are not there."""
    if os.getpid() != process:
        raise InvalidArgumentError("A model's threads do not survive fork(). Open the model in the child process.")


def _call_unless_forked(process: int, function: Callable[[c_void_p], object], request: c_void_p) -> None:
    if os.getpid() == process:
        function(request)


@dataclass(frozen=True)
class Logprobs:
    """Of the model's own probabilities: before biases, penalties, temperature and filters."""

    logprob: float
    top: dict[int, float]  # by token id, the likeliest first


class Watcher:
    def __init__(self) -> None:
        self.pointer = c_void_p()
        library().aw_watcher_create(self.pointer)
        self._tags = (c_uint64 * 1024)()
        weakref.finalize(self, _capi.finalize, library().aw_watcher_free, self.pointer).atexit = False

    def fileno(self) -> int:
        """Readable while there are tags to take."""
        return int(library().aw_watcher_fd(self.pointer))

    def take(self) -> list[int]:
        return self._tags[: library().aw_watcher_take(self.pointer, self._tags, len(self._tags))]


class Request:
    """A prompt in flight. Dropping the last reference cancels it."""

    def __init__(self, model: object, pointer: c_void_p) -> None:
        self._model = model  # keeps it open
        self._handle = pointer
        self._process = os.getpid()
        self._tokens = (c_int32 * 256)()
        # Not at exit, when a daemon thread may still be reading.
        free = (_call_unless_forked, self._process, library().aw_request_free, pointer)
        weakref.finalize(self, _capi.finalize, *free).atexit = False

    @property
    def _pointer(self) -> c_void_p:
        refuse_after_fork(self._process)
        return self._handle

    def read(self) -> News:
        """Waits for new tokens, or for the end."""
        while not any(news := self._take(POLL_MS, len(self._tokens))):
            pass
        return news

    def poll(self) -> News:
        """The next token or the end, if either has come."""
        return self._take(0, 1)

    def logprobs(self, first: int, count: int) -> list[Logprobs]:
        """Of tokens that have been read."""
        rows = (_capi.Logprobs * count)()
        library().aw_request_logprobs(self._pointer, first, count, rows)
        tops = (zip(row.top_tokens, row.top_logprobs, strict=True) for row in rows)
        return [Logprobs(row.logprob, {t: p for t, p in top if t >= 0}) for row, top in zip(rows, tops, strict=True)]

    def copy_results(self, out: "NDArray[np.float32]") -> None:
        """The embeddings or scores of a request that has finished. `out` is contiguous."""
        library().aw_request_results(self._pointer, out.ctypes.data, out.size)

    def allow(self, mask: bytes) -> None:
        """Lets a constrained request draw its next token. The mask has a bit for each id, in 32-bit words."""
        library().aw_request_allow(self._pointer, mask, len(mask) // 4)

    def watch(self, watcher: Watcher, tag: int) -> None:
        library().aw_request_watch(self._pointer, watcher.pointer, tag)

    def cancel(self) -> None:
        _call_unless_forked(self._process, library().aw_request_cancel, self._handle)

    @property
    def cached_tokens(self) -> int:
        return int(library().aw_request_cached_tokens(self._pointer))

    def _take(self, timeout_ms: int, most: int) -> News:
        count, finish = c_size_t(), c_int()
        library().aw_request_read(self._pointer, timeout_ms, self._tokens, most, count, finish)
        return self._tokens[: count.value], _FINISH_REASONS[finish.value]
