"""A generation over HTTP, in any protocol: it runs the answers, and sends them whole or as events."""

import asyncio
import collections
import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from . import limits
from .answer import Answer
from .body import Fields
from .call import Call
from .errors import ApiError
from .service import Service
from .writer import Plan, StreamedRefusal, Writer

_LONG_PROMPT = 4096  # tokens; copying many such prompts to the engine in one go would pause every stream
_EVENT_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",  # or nginx holds events back
}


class Exchange(Call):
    def __init__(self, service: Service, kind: type[Fields], make_plan: Callable[[Service, Fields], Any]) -> None:
        super().__init__(service)
        self._kind: type[Any] = kind
        self._make_plan = make_plan
        self._changed = asyncio.Event()
        self._answers: Sequence[Answer] = []
        self._masks = contextlib.AsyncExitStack()  # holds the worker that computes them
        self._sent_at = time.monotonic()

    async def _plan(self) -> tuple[Plan | StreamedRefusal, int]:
        """With its size in bytes."""
        return await self._run(self._kind, self._make_plan)

    async def _respond(self) -> None:
        self._service.check_task("generate")
        self._service.check_health()
        plan, size = await self._plan()
        self._drop_body()
        tiles = plan.answers[0].task.tiles if isinstance(plan, Plan) else ()  # all answers to a chat share them
        self._service.tiles.hold(self, tile_bytes := sum(len(tile.pixels) for tile in tiles))
        self._service.prepared.hold(self, size - tile_bytes)
        if isinstance(plan, StreamedRefusal):
            self._record.note_failure(plan.error)
            await self._begin(_EVENT_HEADERS)
            return await self._send_part(plan.events, is_last=True)
        self._service.buffered.hold(self, plan.echo_bytes)
        self._take_places(len(plan.answers) - 1)
        self._answers = self._record.answers = plan.answers
        self._is_bulky = plan.echo_bytes > limits.SMALL_BYTES or "logprobs" in plan.answers[0].task.sampling
        try:
            # Before any answer starts: one that had no worker would keep its slot from those that have.
            if constraint := plan.answers[0].task.constraint:
                await self._masks.enter_async_context(constraint.open(self._service.workers))
            for answer in self._answers:
                await answer.start(self._changed, self._arrived_at)
                if len(answer.task.prompt) > _LONG_PROMPT:
                    await asyncio.sleep(0)
            return await (self._stream(plan.writer) if plan.stream else self._send_whole(plan.writer))
        finally:
            for answer in self._answers:
                answer.close()
            await self._masks.aclose()

    async def _each_second(self) -> None:
        if self._is_silent:
            self._changed.set()
        if self._answers and all(answer.finish_reason or answer.error for answer in self._answers):
            await self._masks.aclose()  # a client that reads slowly keeps no worker

    @property
    def _is_silent(self) -> bool:
        return time.monotonic() - self._sent_at >= limits.KEEP_ALIVE_SECONDS

    def _raise_any_failure(self) -> None:
        for answer in self._answers:
            if answer.error:
                raise answer.error

    async def _send_whole(self, writer: Writer) -> None:
        while not all(answer.finish_reason for answer in self._answers):
            await self._changed.wait()
            self._changed.clear()
            self._raise_any_failure()
        parts = writer.whole()
        if not self._is_bulky:
            return await self._send_json(b"".join(parts))
        # Logprobs can run to gigabytes, so they are written and sent a choice at a time.
        return await self._send_json_in_parts(parts)

    async def _stream(self, writer: Writer) -> None:
        await self._begin(_EVENT_HEADERS)
        going, events = collections.deque(self._answers), []
        try:
            while going:
                self._changed.clear()
                # With logprobs or a long echo a chunk is much work, so other requests get a turn after each.
                for _ in range(1 if self._is_bulky else len(going)):
                    answer = going.popleft()
                    events.append(writer.news(answer))
                    if not answer.sent_finish_reason:
                        going.append(answer)
                self._raise_any_failure()
                if not going:
                    break
                if any(events) or self._is_silent:
                    await self._send_part(b"".join(events) or writer.keep_alive())
                    self._sent_at = time.monotonic()
                events = []
                await (asyncio.sleep(0) if any(a.is_behind or a.finish_reason for a in going) else self._changed.wait())
            events.append(writer.ending())
        except Exception as error:
            self._record.note_failure(failure := ApiError.of(error))
            events.append(writer.failure(failure))
        await self._send_part(b"".join(events), is_last=True)
