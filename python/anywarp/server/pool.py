"""The server's side of the workers: it lends them to requests, and kills those whose work is no longer wanted."""

import asyncio
import contextlib
import logging
import math
import os
import signal
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from . import channel, limits
from .budget import Budget, cpu_seconds_of, memory_of
from .errors import ApiError
from .forker import Forker

T = TypeVar("T")

# Most jobs take a millisecond. One that takes _QUICK_SECONDS of CPU time moves to the slow lane, out of their way.
_QUICK_JOBS, _SLOW_JOBS = 32, 4
_QUICK_SECONDS = 0.05
_QUICK_BYTES = 512 << 10  # a larger body starts in the slow lane
# Jobs start a few at a time, so that a burst of quick ones shares a few workers.
_STARTING_JOBS, _STARTING_SECONDS = 4, 0.02
_SHORT_BYTES = 16 << 10  # such bodies take turns among themselves, and so do not wait for larger ones to start
_SHORT_SECONDS = 0.2  # in place of _QUICK_SECONDS for them: a new worker's first grammar can take more than that
_KEPT_IDLE, _IDLE_SECONDS = 2, 5.0


def _shutting_down() -> ApiError:
    return ApiError(503, "The server is shutting down. Send the request again.")


class Process:
    """One worker. It does one job at a time."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, planner: object) -> None:
        self._reader, self._writer, self._planner = reader, writer, planner
        self._pid = self._resident_at_start = 0
        self._killed_for: ApiError | None = None
        self._is_busy = False
        self._grown = 0
        self._first_reading = math.inf
        self.reply_bytes = 0  # of the last job
        self.idle_since = 0.0

    async def answers(self) -> bool:
        """Asked before each loan, so that a death from outside is not blamed on the next request."""
        self._is_busy = True
        try:
            self._writer.write(channel.pack(None))
            self._pid = await self._receive()
            self._resident_at_start = self._resident_at_start or memory_of(self._pid)[1]
        except (EOFError, OSError):
            self._pid = 0
            return False
        self._is_busy = False
        return True

    async def call(self, budget: Budget, work: Callable[..., T], *arguments: Any) -> T:
        """Runs `work(worker, *arguments)` there."""
        refusal, self._is_busy, self._first_reading = budget.refusal, True, math.inf
        has_fallback = False
        try:
            self._writer.write(channel.pack((budget, work, arguments)))
            while not isinstance(reply := await self._receive(), channel.Reply):
                if reply is channel.OverreachedError:
                    has_fallback = True
                else:
                    refusal = reply
        except (EOFError, OSError):
            self._pid = 0  # it is gone, and its id may be given to another process
            if has_fallback and not self._killed_for:
                raise channel.OverreachedError from None
            raise self._killed_for or ApiError(400, refusal, code="request_too_complex") from None
        self._is_busy, self._grown = False, reply.grown
        for record in reply.log:
            logging.getLogger(record.name).handle(record)
        if reply.failure:
            raise reply.failure
        result: T = reply.result
        return result

    async def _receive(self) -> Any:
        (self.reply_bytes,) = channel.LENGTH.unpack(await self._reader.readexactly(channel.LENGTH.size))
        return channel.unpack(await self._reader.readexactly(self.reply_bytes), self._planner)

    @property
    def is_alive(self) -> bool:
        return bool(self._pid) and not self._reader.at_eof() and not self._writer.is_closing()

    @property
    def can_be_lent(self) -> bool:
        return self.is_alive and not self._is_busy and self._grown <= limits.WORKER_MEMORY

    def has_used(self, seconds: float) -> bool:
        """Of CPU time, since this was first asked about the job in hand."""
        try:
            now = cpu_seconds_of(self._pid)
        except OSError:  # it has not started, or has ended
            return False
        self._first_reading = min(self._first_reading, now)
        return now - self._first_reading >= seconds

    def excess_memory(self) -> int:
        grown = self._grown
        if self._is_busy and self.is_alive:
            with contextlib.suppress(OSError):
                grown = memory_of(self._pid)[1] - self._resident_at_start
        return max(grown - limits.WORKER_MEMORY, 0) if self.is_alive else 0

    def kill(self, reason: ApiError | None = None) -> None:
        self._killed_for = self._killed_for or reason
        if self.is_alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        self._writer.transport.abort()


class Pool:
    def __init__(self, forker: Forker, planner: object, running_answers: int) -> None:
        self._forker, self._planner = forker, planner
        self._quick, self._slow = asyncio.Semaphore(_QUICK_JOBS), asyncio.Semaphore(_SLOW_JOBS)
        self._starting_short, self._starting = asyncio.Semaphore(_STARTING_JOBS), asyncio.Semaphore(_STARTING_JOBS)
        # A few more than can run, so that the engine always has the next request at hand.
        self._held = asyncio.Semaphore(running_answers + 4)
        self._idle: list[Process] = []  # the most recently used is last
        self._lent: set[Process] = set()
        self._is_closed = False

    async def start(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            for _ in range(_KEPT_IDLE):
                await stack.enter_async_context(self._borrow())

    async def run(self, size: int, budget: Budget, work: Callable[..., T], *arguments: Any) -> tuple[T, int]:
        """The job's result, and the bytes that it took to send. `size` is that of the request's body."""

        process: Process | None = None

        async def attempt() -> tuple[T, int]:
            nonlocal process
            async with self._borrow() as process:
                return await process.call(budget, work, *arguments), process.reply_bytes

        first = None
        try:
            if size <= _QUICK_BYTES:
                is_short = size <= _SHORT_BYTES
                seconds = _SHORT_SECONDS if is_short else _QUICK_SECONDS
                async with self._quick:
                    async with self._starting_short if is_short else self._starting:
                        first = asyncio.create_task(attempt())
                        await asyncio.wait([first], timeout=_STARTING_SECONDS)
                    # By the wall clock, every job would seem slow on a busy machine.
                    while not first.done() and not (process and process.has_used(seconds)):
                        await asyncio.wait([first], timeout=_STARTING_SECONDS)
                if first.done():
                    return first.result()
                if self._slow.locked():  # it starts again when its turn comes
                    first.cancel()
                    first = None
            async with self._slow:
                return await (first or attempt())
        finally:
            if first:
                first.cancel()
                first = None  # or its error, whose traceback has this frame, keeps the body until the next collection

    @contextlib.asynccontextmanager
    async def hold(self) -> AsyncIterator[Process]:
        """A worker for as long as a request generates, so that its grammar's cost falls on no other request."""
        async with self._held, self._borrow() as process:
            yield process

    @contextlib.asynccontextmanager
    async def _borrow(self) -> AsyncIterator[Process]:
        forks_left = 2  # the first may go to a forker that is dying
        while not self._is_closed:
            if not self._idle:
                if not forks_left:
                    raise ApiError(503, "The server cannot start a worker process. Try again shortly.")
                forks_left -= 1
                streams = await asyncio.open_unix_connection(sock=self._forker.fork(), limit=1 << 20)
                self._idle.append(Process(*streams, self._planner))
            self._lent.add(process := self._idle.pop())
            try:
                if await process.answers():
                    yield process
                    return
            finally:
                self._lent.remove(process)
                if process.can_be_lent and not self._is_closed:
                    process.idle_since = time.monotonic()
                    self._idle.append(process)
                else:
                    process.kill()
        raise _shutting_down()

    def tend(self) -> None:
        """Called ten times a second."""
        while len(self._idle) > _KEPT_IDLE and time.monotonic() - self._idle[0].idle_since > _IDLE_SECONDS:
            self._idle.pop(0).kill()
        excess = {process: process.excess_memory() for process in self._lent}
        while sum(excess.values()) > limits.WORKERS_MEMORY:
            largest = max(excess, key=excess.__getitem__)
            message = f"The server's workers hold their limit of {limits.WORKERS_MEMORY >> 20} MiB. Try again shortly."
            largest.kill(ApiError(429, message, code="memory_full"))
            del excess[largest]

    def close(self) -> None:
        self._is_closed = True
        for process in (*self._idle, *self._lent):
            process.kill(_shutting_down())
        self._idle.clear()
