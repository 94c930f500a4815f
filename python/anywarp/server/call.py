"""A request with a body: it is read, handed to a worker and answered, and all of that ends if the client goes."""

import abc
import asyncio
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from . import budget, channel, jobs, limits
from .body import Fields, read_body
from .log import Record
from .service import Service

T = TypeVar("T")

_PART_BYTES = 256 << 10


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class Call(Response, abc.ABC):
    def __init__(self, service: Service) -> None:
        super().__init__()
        self._service = service
        self._arrived_at = time.monotonic()
        self._places = 0
        self._body = b""
        self._ignored: list[str] = []
        self._sending_since: float | None = None

    @abc.abstractmethod
    async def _respond(self) -> None: ...

    async def _each_second(self) -> None:
        """For subclasses."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._record: Record = scope["state"]["record"]
        self._send_now = send
        service = self._service
        tasks: list[asyncio.Task[None]] = []
        try:
            self._body = await read_body(Request(scope, receive), service.buffered, self)
            self._take_places(1)  # only now, or clients that send slowly could fill the queue
            tasks = [asyncio.create_task(self._respond()), asyncio.create_task(_until_gone(receive))]
            while not (await asyncio.wait(tasks, timeout=1, return_when="FIRST_COMPLETED"))[0]:
                if self._sending_since and time.monotonic() - self._sending_since > limits.CLIENT_SECONDS:
                    break
                await self._each_second()
            if tasks[0].done():
                tasks[0].result()
        finally:
            while tasks:  # a failed task that stayed in the list would keep this frame in a cycle
                tasks.pop().cancel()
            self._body = b""
            service.queue.give_back(self._places)
            service.buffered.release(self)
            service.prepared.release(self)
            service.tiles.release(self)

    def _take_places(self, places: int) -> None:
        self._service.queue.take(places, self._places)
        self._places += places

    async def _run(self, kind: type[Fields], work: Callable[[Service, Fields], T], carried: int = 0) -> tuple[T, int]:
        """The work's result, and its size in bytes. It runs in a worker, so it and its result must be picklable.

        `carried` counts the bytes that the work itself holds, which it reads as it does the body.
        """
        size, arguments = len(self._body) + carried, (self._record.caller, self._body, kind, work)
        done: jobs.Done[T]
        allowed = budget.for_preparing(size, self._service.sees)
        run = functools.partial(self._service.workers.run, size, allowed, jobs.on_body, *arguments)
        try:
            done, result_bytes = await run(False)
        except channel.OverreachedError:
            done, result_bytes = await run(True)
        self._ignored = done.ignored
        self._service.log_ignored(done.ignored)
        return done.result, result_bytes

    def _drop_body(self) -> None:
        self._body = b""
        self._service.buffered.release(self)

    async def _send(self, message: Any) -> None:
        self._sending_since = time.monotonic()
        await self._send_now(message)
        self._sending_since = None

    async def _begin(self, headers: dict[str, str]) -> None:
        headers = headers | ({"x-ignored-fields": ", ".join(self._ignored)} if self._ignored else {})
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": 200, "headers": pairs})

    async def _send_part(self, body: bytes, is_last: bool = False) -> None:
        """In pieces, so that the connection buffers little, and a client that reads slowly is seen to read."""
        for start in range(0, len(body), _PART_BYTES):
            more = start + _PART_BYTES < len(body) or not is_last
            await self._send(
                {"type": "http.response.body", "body": body[start : start + _PART_BYTES], "more_body": more}
            )

    async def _send_json(self, text: bytes) -> None:
        await self._begin({"content-type": "application/json", "content-length": str(len(text))})
        await self._send_part(text, is_last=True)

    async def _send_json_in_parts(self, parts: Iterator[bytes]) -> None:
        """For a long response. Each part is written off the event loop, once the last has been sent."""
        await self._begin({"content-type": "application/json"})
        while part := await self._service.off_loop(next, parts, b""):
            await self._send_part(part)
        await self._send({"type": "http.response.body"})


class Computation(Call):
    """A call that needs no engine: the worker writes its whole response."""

    def __init__(self, service: Service, kind: type[Fields], work: Callable[[Service, Fields], object]) -> None:
        super().__init__(service)
        self._kind: type[Any] = kind
        self._work = functools.partial(jobs.as_json, work)

    async def _respond(self) -> None:
        text, size = await self._run(self._kind, self._work)
        self._drop_body()
        self._service.buffered.hold(self, size)
        await self._send_json(text)
