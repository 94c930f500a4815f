"""The model as the server offers it, and what all requests share."""

import asyncio
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from .._engine import Model
from .._request import Request, Watcher
from ..errors import UnsupportedError
from ..pooling import check_task
from ..text.tokenizer import Tokenizer
from . import limits
from .errors import ApiError
from .forker import Forker
from .metrics import Metrics
from .planner import ModelFacts, Planner
from .pool import Pool
from .responses.store import Store

T = TypeVar("T")

_ROUTES = {"generate": "/v1/chat/completions", "embed": "/v1/embeddings", "rerank": "/v1/rerank"}
_MOST_LOGGED = 256  # names of unknown fields


class Queue:
    """Counts the answers that are asked for and not yet sent."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._taken = 0

    def take(self, places: int, held: int = 0) -> None:
        if held + places > self.capacity:
            message = f"The request asks for {held + places} answers, but the server holds {self.capacity}. Lower n."
            raise ApiError(400, message, "n")
        if self._taken + places > self.capacity:
            message = f"The server is full, with {self._taken} requests. Try again shortly, or raise --max-queue."
            raise ApiError(429, message, code="queue_full")
        self._taken += places

    def give_back(self, places: int) -> None:
        self._taken -= places


class Allowance:
    """Counts the bytes of one kind that requests hold together."""

    def __init__(self, capacity: int, kind: str) -> None:
        self._capacity, self._kind = capacity, kind
        self._held: dict[object, int] = {}
        self._total = 0

    def check(self, holder: object, size: int) -> None:
        if self._total - self._held.get(holder, 0) + size - limits.SMALL_BYTES > self._capacity:
            message = f"The server holds its limit of {self._capacity >> 20} MiB of {self._kind}. Try again shortly."
            raise ApiError(429, message, code="memory_full")

    def hold(self, holder: object, size: int) -> None:
        """In place of what it held before."""
        self.check(holder, size)
        self.release(holder)
        self._held[holder] = max(size - limits.SMALL_BYTES, 0)
        self._total += self._held[holder]

    def release(self, holder: object) -> None:
        self._total -= self._held.pop(holder, 0)


class Dispatcher:
    """Calls a function on the event loop whenever its request has news."""

    def __init__(self) -> None:
        self._watcher = Watcher()
        self._listeners: dict[int, tuple[Request, Callable[[], None]]] = {}
        self._tags = itertools.count()

    def attach(self) -> None:
        asyncio.get_running_loop().add_reader(self._watcher.fileno(), self._dispatch)

    def listen(self, request: Request, listener: Callable[[], None]) -> int:
        tag = next(self._tags)
        self._listeners[tag] = request, listener
        request.watch(self._watcher, tag)
        return tag

    def forget(self, tag: int) -> None:
        self._listeners.pop(tag, None)

    def cancel_all(self) -> None:
        for request, _ in self._listeners.values():
            request.cancel()

    def _dispatch(self) -> None:
        for tag in self._watcher.take():
            if tag in self._listeners:
                self._listeners[tag][1]()


class Service(Planner):
    model: Model
    tiktoken_file: Path | None = None  # decodes the token ids of OpenAI's clients

    def __init__(
        self, model: Model, tokenizer: Tokenizer | None, names: Sequence[str], max_queue: int, forker: Forker
    ) -> None:
        super().__init__(model, tokenizer, names)
        self.started = int(time.time())
        self.queue = Queue(model.info["max_num_seqs"] + max_queue)
        self.buffered = Allowance(limits.BUFFERED_BYTES, "bodies and responses")
        self.prepared = Allowance(limits.PREPARED_BYTES, "prompts and tools")
        self.tiles = Allowance(limits.TILE_BYTES, "images")
        # By caller. Each key has its own, so none can read another's responses, or push them out.
        self.stores: defaultdict[str, Store] = defaultdict(lambda: Store(limits.STORED_BYTES))
        self.dispatcher = Dispatcher()
        self.metrics = Metrics(model)
        forker.describe((ModelFacts(model.info, model.vocab_size), names))
        self.workers = Pool(forker, self, model.info["max_num_seqs"])
        self._threads = ThreadPoolExecutor(2, "respond")
        self._failure: str | None = None
        self._ignored: set[str] = set()

    def failure(self) -> str | None:
        """Why the model has stopped, if it has."""
        if not self._failure and (failure := self.model.stats()["failure"]):
            self._failure = failure
            logging.getLogger("anywarp").error("%s", failure)
        return self._failure

    def check_health(self) -> None:
        if failure := self.failure():
            raise ApiError(503, f"{failure} Restart the server.", code="model_stopped")

    def check_task(self, task: str) -> None:
        try:
            check_task(self.model.info, task, _ROUTES)
        except UnsupportedError as error:
            raise ApiError(400, str(error), "model", "unsupported_task") from None

    def log_ignored(self, fields: Sequence[str]) -> None:
        for field in fields:
            if field not in self._ignored and len(self._ignored) < _MOST_LOGGED:
                self._ignored.add(field)
                logging.getLogger("anywarp").warning("Requests have the unknown field %s, which is ignored.", field)

    async def off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        """For writing a long response. Whatever a client can make slow belongs in a worker."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)
