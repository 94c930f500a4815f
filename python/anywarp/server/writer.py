"""What a protocol adds to answers: a writer, which turns their events into its own response or stream."""

import abc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .answer import Answer
from .errors import ApiError


def stream_event(data: bytes, name: str = "") -> bytes:
    if not data.isascii():  # some clients split lines at these too
        for character in "\x85\u2028\u2029":
            data = data.replace(character.encode(), b"\\u%04x" % ord(character))
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + data + b"\n\n"


class Usage(NamedTuple):
    """In tokens. Those of the prompt include the cached ones, and those of the output the reasoning."""

    prompt: int
    cached: int
    output: int
    reasoning: int

    @classmethod
    def of(cls, answers: Sequence[Answer]) -> "Usage":
        firsts = [answer for answer in answers if answer.variant == 0]
        return cls(
            sum(len(answer.task.prompt) for answer in firsts),
            sum(answer.cached_tokens for answer in firsts),
            sum(len(answer.tokens) for answer in answers),
            sum(answer.reasoning_tokens for answer in answers),
        )


class Writer(abc.ABC):
    """It is made in a worker and used in the server, so it must be picklable."""

    @abc.abstractmethod
    def whole(self) -> Iterator[bytes]:
        """The response's JSON in parts, once all answers have ended."""

    @abc.abstractmethod
    def news(self, answer: Answer) -> bytes:
        """The stream's events for what is unsent of an answer. It takes the answer's tokens too."""

    @abc.abstractmethod
    def ending(self) -> bytes:
        """The last events of a stream that went well."""

    @abc.abstractmethod
    def failure(self, error: ApiError) -> bytes:
        """The last events of one that did not."""

    def keep_alive(self) -> bytes:
        """An event that says nothing, if the protocol has one."""
        return b""


@dataclass(frozen=True)
class Plan:
    """A request, ready to run."""

    answers: Sequence[Answer]
    writer: Writer
    stream: bool
    echo_bytes: int = 0  # what the response repeats of the prompts, for one answer to each


@dataclass(frozen=True)
class StreamedRefusal:
    """In place of a plan, for an error that clients look for inside the stream."""

    error: ApiError
    events: bytes
