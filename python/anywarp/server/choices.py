"""The response of OpenAI's chats and completions: a list of choices, whole or in chunks."""

import collections
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import limits
from .answer import Answer, Task
from .errors import ApiError, to_json
from .planner import Planner
from .protocol import GenerationRequest, StreamOptions
from .writer import Plan, Usage, Writer, stream_event

# Gives all that is unsent of an answer, as an entry of `choices`, or None if that says nothing. True is for a stream.
Choice = Callable[[bool], dict[str, Any] | None]

_LOGPROB_BYTES = 32  # of JSON, for a token and its number
_TOKEN_ID_BYTES = 7
_DONE = stream_event(b"[DONE]")


class _ChoicesWriter(Writer):
    def __init__(
        self, answers: Sequence[Answer], choices: Sequence[Choice], head: dict[str, Any], options: StreamOptions
    ) -> None:
        self._answers, self._choices, self._head, self._options = answers, choices, head, options

    def whole(self) -> Iterator[bytes]:
        before = to_json(self._head | {"usage": self._usage()}).removesuffix(b"}") + b',"choices":['
        for choice in self._choices:
            yield before + to_json(choice(False))
            before = b","
        yield b"]}"

    def news(self, answer: Answer) -> bytes:
        if not (choice := self._choices[answer.index](True)):
            return b""
        if not self._options.include_usage:
            return self._chunk(choices=[choice])
        return self._chunk(choices=[choice], usage=self._usage() if self._options.continuous_usage_stats else None)

    def ending(self) -> bytes:
        return self._chunk(choices=[], usage=self._usage()) + _DONE if self._options.include_usage else _DONE

    def failure(self, error: ApiError) -> bytes:
        return stream_event(to_json(error.body())) + _DONE

    def _chunk(self, **members: object) -> bytes:
        return stream_event(to_json(self._head | members))

    def _usage(self) -> dict[str, Any]:
        usage = Usage.of(self._answers)
        return {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.output,
            "total_tokens": usage.prompt + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        }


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


def count_repeated(planner: Planner, request: GenerationRequest, task: Task, before: int = 0) -> int:
    """Adds one more prompt's repeated bytes to those `before`. So a refusal does not wait for the later prompts."""
    echo = getattr(request, "echo", False)
    size = before + _repeated_bytes(planner, task, echo)
    if request.n * size > limits.ECHO_BYTES:
        message = (
            f"The response would repeat more of the prompts than the limit of {limits.ECHO_BYTES >> 20} MiB. "
            "Lower n or logprobs, or send fewer prompts."
        )
        raise ApiError(400, message, "echo" if echo else "return_token_ids", "response_too_large")
    return size


def plan_choices(
    request: GenerationRequest,
    answers: Sequence[Answer],
    choices: Sequence[Choice],
    repeated: int,
    id_prefix: str,
    kind: str,
    model: str,
) -> Plan:
    """`repeated` is from count_repeated(). `kind` is the response's `object`."""
    head = {"id": f"{id_prefix}-{secrets.token_hex(16)}", "object": kind, "created": int(time.time()), "model": model}
    return Plan(answers, _ChoicesWriter(answers, choices, head, request.stream_options), request.stream, repeated)
