"""A generation over HTTP: it runs the answers, sends them whole or as events, and ends them if the client goes."""

import asyncio
import collections
import secrets
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from . import limits
from .answer import Answer, Plan
from .body import parse_body, read_body
from .errors import ApiError, json_response, to_json
from .protocol import GenerationRequest, StreamOptions
from .service import Service

Fields = TypeVar("Fields", bound=GenerationRequest)

_EVENT_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds events back
]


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


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class Exchange(Response, Generic[Fields]):
    def __init__(self, service: Service, kind: type[Fields], make_plan: Callable[[Service, Fields], Plan]) -> None:
        super().__init__()
        self._service, self._kind, self._make_plan = service, kind, make_plan
        self._arrived_at = time.monotonic()
        self._changed = asyncio.Event()
        self._places = 0
        self._answers: list[Answer] = []
        self._sending_since: float | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send_now = scope, receive, send
        tasks: list[asyncio.Task[None]] = []
        try:
            self._take_places(1)  # first, so that a full server holds no more bodies
            body = await read_body(Request(scope, receive))
            tasks = [asyncio.create_task(self._respond(body)), asyncio.create_task(_until_gone(receive))]
            del body
            while not (await asyncio.wait(tasks, timeout=limits.CLIENT_SECONDS / 4, return_when="FIRST_COMPLETED"))[0]:
                if self._sending_since and time.monotonic() - self._sending_since > limits.CLIENT_SECONDS:
                    break
            if tasks[0].done():
                tasks[0].result()
        finally:
            for task in tasks:
                task.cancel()
            for answer in self._answers:
                answer.close()
            self._service.queue.give_back(self._places)

    def _take_places(self, places: int) -> None:
        self._service.queue.take(places, self._places)
        self._places += places

    async def _send(self, message: Any) -> None:
        self._sending_since = time.monotonic()
        await self._send_now(message)
        self._sending_since = None

    def _prepare(self, body: bytes) -> tuple[Fields, Plan]:
        request = parse_body(body, self._kind)
        return request, self._make_plan(self._service, request)

    async def _respond(self, body: bytes) -> None:
        self._service.check_health()
        request, plan = await self._service.off_loop(self._prepare, body)
        self._take_places(len(plan.answers) - 1)
        self._answers = plan.answers
        for answer in self._answers:
            await answer.start(self._changed, self._arrived_at)
        head = {
            "id": f"{plan.id_prefix}-{secrets.token_hex(16)}",
            "object": plan.chunk_kind if request.stream else plan.kind,
            "created": int(time.time()),
            "model": plan.model,
        }
        await (self._stream(head, request.stream_options) if request.stream else self._send_whole(head))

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
        if not self._has_logprobs:
            choices = [answer.take_choice(streaming=False) for answer in self._answers]
            return await json_response(head | {"choices": choices})(self._scope, self._receive, self._send)
        # Logprobs can run to gigabytes, so they are written and sent a choice at a time.
        await self._send(
            {"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]}
        )
        before = to_json(head).removesuffix(b"}") + b',"choices":['
        for answer in self._answers:
            await self._send_part(
                before + await self._service.off_loop(lambda a: to_json(a.take_choice(False)), answer)
            )
            before = b","
        return await self._send({"type": "http.response.body", "body": b"]}"})

    @property
    def _has_logprobs(self) -> bool:
        return "logprobs" in self._answers[0].task.sampling

    async def _send_part(self, body: bytes) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": True})

    def _usage_so_far(self, options: StreamOptions) -> dict[str, Any]:
        if not options.include_usage:
            return {}
        return {"usage": _usage(self._answers) if options.continuous_usage_stats else None}

    async def _stream(self, head: dict[str, Any], options: StreamOptions) -> None:
        await self._send({"type": "http.response.start", "status": 200, "headers": list(_EVENT_HEADERS)})
        going, events = collections.deque(self._answers), []
        try:
            while going:
                self._changed.clear()
                # With logprobs a chunk is much work, so other requests get a turn after each.
                for _ in range(1 if self._has_logprobs else len(going)):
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
        await self._send({"type": "http.response.body", "body": b"".join([*events, b"data: [DONE]\n\n"])})
