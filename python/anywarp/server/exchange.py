"""A generation over HTTP: it runs the answers, and sends them whole or as events."""

import asyncio
import collections
import contextlib
import functools
import secrets
import time
from collections.abc import Callable
from typing import Any, TypeVar

from . import jobs, limits
from .answer import Answer, Plan
from .call import Call
from .errors import ApiError, to_json
from .protocol import GenerationRequest, StreamOptions
from .service import Service

Fields = TypeVar("Fields", bound=GenerationRequest)

_LONG_PROMPT = 4096  # tokens; copying many such prompts to the engine in one go would pause every stream
_EVENT_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",  # or nginx holds events back
}


def _event(value: object) -> bytes:
    text = to_json(value)
    if not text.isascii():  # some clients split lines at these too
        for character in "\x85\u2028\u2029":
            text = text.replace(character.encode(), b"\\u%04x" % ord(character))
    return b"data: " + text + b"\n\n"


def _usage(answers: list[Answer]) -> dict[str, Any]:
    firsts = [answer for answer in answers if answer.variant == 0]
    prompt, completion = sum(len(a.task.prompt) for a in firsts), sum(len(a.tokens) for a in answers)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": sum(answer.cached_tokens for answer in firsts)},
        "completion_tokens_details": {"reasoning_tokens": sum(answer.reasoning_tokens for answer in answers)},
    }


class Exchange(Call[Fields, jobs.Generation]):
    def __init__(self, service: Service, kind: type[Fields], make_plan: Callable[[Service, Fields], Plan]) -> None:
        super().__init__(service, kind, functools.partial(jobs.plan, make_plan))
        self._changed = asyncio.Event()
        self._answers: list[Answer] = []
        self._masks = contextlib.AsyncExitStack()  # holds the worker that computes them

    async def _respond(self) -> None:
        self._service.check_health()
        generation, size = await self._prepare()
        plan = generation.plan
        self._service.prepared.hold(self, size)
        self._service.buffered.hold(self, generation.echo_bytes)
        self._take_places(len(plan.answers) - 1)
        self._answers = plan.answers
        self._is_bulky = generation.echo_bytes > limits.SMALL_BYTES or "logprobs" in plan.answers[0].task.sampling
        try:
            # Before any answer starts: one that had no worker would keep its slot from those that have.
            if constraint := plan.answers[0].task.constraint:
                await self._masks.enter_async_context(constraint.open(self._service.workers))
            for answer in self._answers:
                await answer.start(self._changed, self._arrived_at)
                if len(answer.task.prompt) > _LONG_PROMPT:
                    await asyncio.sleep(0)
            head = {
                "id": f"{plan.id_prefix}-{secrets.token_hex(16)}",
                "object": plan.chunk_kind if generation.stream else plan.kind,
                "created": int(time.time()),
                "model": plan.model,
            }
            await (self._stream(head, generation.stream) if generation.stream else self._send_whole(head))
        finally:
            for answer in self._answers:
                answer.close()
            await self._masks.aclose()

    async def _each_second(self) -> None:
        if self._answers and all(answer.finish_reason or answer.error for answer in self._answers):
            await self._masks.aclose()  # a client that reads slowly keeps no worker

    async def _next_change(self) -> None:
        await self._changed.wait()
        self._changed.clear()

    def _raise_any_failure(self) -> None:
        for answer in self._answers:
            if answer.error:
                raise answer.error

    async def _send_whole(self, head: dict[str, Any]) -> None:
        while not all(answer.finish_reason for answer in self._answers):
            await self._next_change()
            self._raise_any_failure()
        head = head | {"usage": _usage(self._answers)}
        if not self._is_bulky:
            choices = [answer.take_choice(streaming=False) for answer in self._answers]
            return await self._send_json(to_json(head | {"choices": choices}))
        # Logprobs can run to gigabytes, so they are written and sent a choice at a time.
        await self._begin({"content-type": "application/json"})
        before = to_json(head).removesuffix(b"}") + b',"choices":['
        for answer in self._answers:
            await self._send_part(
                before + await self._service.off_loop(lambda a: to_json(a.take_choice(False)), answer)
            )
            before = b","
        return await self._send_part(b"]}", is_last=True)

    def _usage_so_far(self, options: StreamOptions) -> dict[str, Any]:
        if not options.include_usage:
            return {}
        return {"usage": _usage(self._answers) if options.continuous_usage_stats else None}

    async def _stream(self, head: dict[str, Any], options: StreamOptions) -> None:
        await self._begin(_EVENT_HEADERS)
        going, events = collections.deque(self._answers), []
        try:
            while going:
                self._changed.clear()
                # With logprobs or a long echo a chunk is much work, so other requests get a turn after each.
                for _ in range(1 if self._is_bulky else len(going)):
                    answer = going.popleft()
                    if choice := answer.take_choice(streaming=True):
                        events.append(_event(head | {"choices": [choice]} | self._usage_so_far(options)))
                    if not answer.sent_finish_reason:
                        going.append(answer)
                self._raise_any_failure()
                if going and events:
                    await self._send_part(b"".join(events))
                    events = []
                if going:
                    await (
                        asyncio.sleep(0) if any(a.is_behind or a.finish_reason for a in going) else self._changed.wait()
                    )
            if options.include_usage:
                events.append(_event(head | {"choices": [], "usage": _usage(self._answers)}))
        except Exception as error:
            failure = ApiError.of(error)
            self._service.metrics.errors.labels(failure.status).inc()
            events.append(_event(failure.body()))
        await self._send_part(b"".join([*events, b"data: [DONE]\n\n"]), is_last=True)
