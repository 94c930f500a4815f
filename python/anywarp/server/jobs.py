"""What workers do with a request's body."""

import collections
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from . import chat, completions, limits, markdown, tokenize  # noqa: F401 (or each new worker would import them)
from .answer import Plan, Task
from .body import Fields, parse_body
from .errors import ApiError, to_json
from .planner import Planner
from .protocol import GenerationRequest, StreamOptions
from .service import Service

T = TypeVar("T")

_LOGPROB_BYTES = 32  # of JSON, for a token and its number
_TOKEN_ID_BYTES = 7
_MOST_IGNORED = 16


@dataclass(frozen=True)
class Done(Generic[T]):
    result: T
    ignored: list[str]  # the request's unknown fields, safe to put in a header or a log


@dataclass(frozen=True)
class Generation:
    plan: Plan
    stream: StreamOptions | None  # None for a whole response
    echo_bytes: int  # for one answer to each prompt


def _repeated_bytes(planner: Planner, task: Task, echo: bool) -> int:
    """About how much of one answer's JSON repeats its prompt. That costs the model nothing, so only this bounds it."""
    size = _TOKEN_ID_BYTES * len(task.prompt) if task.return_token_ids else 0
    if not echo:
        return size
    tokenizer, counts = planner.optional_tokenizer, collections.Counter(task.prompt)
    text = sum(len(tokenizer.shown_bytes(token)) * count for token, count in counts.items()) if tokenizer else 0
    top: int | None = task.sampling.get("logprobs")
    if top is None:
        return size + text
    return size + 3 * text + _LOGPROB_BYTES * (top + 2) * len(task.prompt)


def plan(make_plan: Callable[[Service, Any], Plan], service: Service, request: GenerationRequest) -> Generation:
    made, echo = make_plan(service, request), getattr(request, "echo", False)
    size = sum(_repeated_bytes(service, a.task, echo) for a in made.answers if a.variant == 0)
    if request.n * size > limits.ECHO_BYTES:
        message = (
            f"The response would repeat about {request.n * size >> 20} MiB of the prompts, and the limit is "
            f"{limits.ECHO_BYTES >> 20}. Lower n or logprobs, or send fewer prompts."
        )
        raise ApiError(400, message, "echo" if echo else "return_token_ids", "response_too_large")
    return Generation(made, request.stream_options if request.stream else None, size)


def as_json(work: Callable[[Service, Fields], object], service: Service, request: Fields) -> bytes:
    return to_json(work(service, request))


def on_body(
    planner: Planner, caller: str, body: bytes, kind: type[Fields], work: Callable[[Service, Fields], T], is_retry: bool
) -> Done[T]:
    request = parse_body(body, kind)
    planner.caller, planner.is_retry = caller, is_retry
    # The work uses only what a Planner has. In its result, the server's Service then takes the planner's place.
    result = work(cast(Service, planner), request)
    names = getattr(request, "ignored", [])[:_MOST_IGNORED]
    return Done(result, [re.sub(r"[^\w.\[\]-]", "?", name[:64], flags=re.ASCII) or "?" for name in names])
