"""One answer, from its request to the engine until it has been sent. It knows no protocol."""

import asyncio
import time
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .._request import FinishReason, Logprobs, Request
from ..errors import CancelledError
from ..images.tiles import Tile
from ..stream import Piece, ReplyStream
from ..text.detokenizer import Detokenizer
from ..text.events import CallStart, Content, Event
from ..text.reasoning import Marks, Phase
from .masks import Constraint
from .service import Service

LOGPROBS_PER_CHUNK = 32


def check_not_cancelled(finish_reason: FinishReason | None) -> None:
    """Nobody reads a request whose client has left, so this is the server's doing."""
    if finish_reason == "cancelled":
        raise CancelledError("The server is shutting down. Send the request again.")


async def until_done(service: Service, request: Request) -> None:
    """For a request whose tokens are not wanted. It is cancelled if this is."""
    news = asyncio.Event()
    tag = service.dispatcher.listen(request, news.set)
    try:
        while not (progress := request.poll())[1]:
            if not progress[0]:
                await news.wait()
                news.clear()
        check_not_cancelled(progress[1])
    finally:
        request.cancel()
        service.dispatcher.forget(tag)


@dataclass(frozen=True)
class Task:
    """What an answer is made from, checked."""

    prompt: list[int]
    sampling: dict[str, Any]
    constraint: Constraint | None = None
    continues_text: bool = True
    shown: Container[int] = ()
    return_token_ids: bool = False
    thinking: tuple[Phase, Marks] | None = None  # of a chat: where its prompt leaves the model
    tiles: Sequence[Tile] = ()  # of its images

    def detokenizer(self, service: Service) -> Detokenizer | None:
        tokenizer = service.tokenizer if self.sampling.get("stop") else service.optional_tokenizer
        return Detokenizer(tokenizer, self.continues_text, self.shown) if tokenizer else None


class Answer:
    """It reads its tokens as they come, whether or not the client does. What is unsent is kept as plain text and ids,
    so a slow client costs no more than the answer's length and gets fewer, larger chunks."""

    def __init__(self, service: Service, task: Task, index: int, variant: int) -> None:
        """`variant` counts the answers to the same prompt."""
        self.service, self.task, self.index, self.variant = service, task, index, variant
        self.tokens: list[int] = []
        self.sent = 0  # of the tokens
        self.finish_reason: str | None = None
        self.error: BaseException | None = None
        self.cached_tokens = 0
        self.reasoning_tokens = 0
        self.first_token_at = 0.0
        self._unsent: list[tuple[type[Event], list[str]]] = []  # runs of events of one kind
        self._stream: ReplyStream | None = None
        self._tag = -1
        self._prompt_sent = False

    def absorb(self, piece: Piece) -> str | None:
        """Takes a token's text. Returns the reason to finish, if there is one."""
        self.add([Content(piece.text)] if piece.text else [])
        return piece.finish_reason

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, CallStart):
                self._unsent.append((CallStart, [event.name]))
            elif self._unsent and self._unsent[-1][0] is type(event):
                self._unsent[-1][1].append(event.text)
            else:
                self._unsent.append((type(event), [event.text]))

    def take_events(self) -> list[Event]:
        """Those that are unsent, with neighbours of one kind joined."""
        runs, self._unsent = self._unsent, []
        return [kind("".join(texts)) for kind, texts in runs]

    async def start(self, changed: asyncio.Event, arrived_at: float) -> None:
        self._changed, self._arrived_at = changed, arrived_at
        self._constraint = self.task.constraint.copy() if self.task.constraint else None
        sampling = self.task.sampling | {"constrained": self._constraint is not None}
        if "seed" in sampling:
            sampling["seed"] = (sampling["seed"] + self.variant) % 2**64
        detokenizer = self.task.detokenizer(self.service)
        self._stream = ReplyStream.start(
            self.service.model, self.task.prompt, sampling, detokenizer, self.task.thinking, self.task.tiles
        )
        self._tag = self.service.dispatcher.listen(self._stream.request, self._read)
        self._ask_for_mask(None)

    def close(self) -> None:
        self._end("error" if self.error else "abort")

    @property
    def sent_finish_reason(self) -> str | None:
        """None until the last token is taken."""
        return None if self.is_behind else self.finish_reason

    @property
    def met_stop_string(self) -> str:
        return self._stream.met_stop_string if self._stream else ""

    @property
    def is_behind(self) -> bool:
        return self.sent < len(self.tokens)

    def take_tokens(self, streaming: bool) -> tuple[list[int], list[Logprobs] | None]:
        """Those that are unsent. Logprobs are bulky, so a stream that has fallen behind catches up in parts."""
        first, self.sent = self.sent, len(self.tokens)
        if "logprobs" not in self.task.sampling:
            return self.tokens[first:], None
        if streaming:
            self.sent = min(self.sent, first + LOGPROBS_PER_CHUNK)
        logprobs = self._stream.request.logprobs(first, self.sent - first) if self._stream else []
        return self.tokens[first : self.sent], logprobs

    def token_id_fields(self, tokens: list[int]) -> dict[str, Any]:
        if not self.task.return_token_ids:
            return {}
        prompt = {} if self._prompt_sent else {"prompt_token_ids": self.task.prompt}
        self._prompt_sent = True
        return {"token_ids": tokens, **prompt}

    def _read(self) -> None:
        assert self._stream
        try:
            while piece := self._stream.poll():
                check_not_cancelled(piece.finish_reason)
                if not self.tokens:
                    self._note_first_token(self._stream.request.cached_tokens)
                self.tokens += piece.token_ids
                self.service.metrics.generation_tokens.inc(len(piece.token_ids))
                self.finish_reason = self.absorb(piece)
                if self.finish_reason:
                    self._end(self.finish_reason)
                else:
                    self._ask_for_mask(piece.token_ids[0])
        except Exception as error:
            self._fail(error)
        self._changed.set()

    def _ask_for_mask(self, token: int | None) -> None:
        if self._constraint and self._stream:
            self._constraint.ask_for_mask(token, self._stream.request.allow, self._fail)

    def _note_first_token(self, cached_tokens: int) -> None:
        self.first_token_at, self.cached_tokens = time.monotonic(), cached_tokens
        metrics = self.service.metrics
        metrics.first_token.observe(self.first_token_at - self._arrived_at)
        metrics.prompt_tokens.inc(len(self.task.prompt))
        metrics.cached_tokens.inc(cached_tokens)

    def _fail(self, error: BaseException) -> None:
        self.error = error
        self._end("error")
        self.service.failure()  # which logs a device's fault
        self._changed.set()

    def _end(self, reason: str) -> None:
        if self._tag < 0 or not self._stream:
            return
        self._stream.close()
        self.service.dispatcher.forget(self._tag)
        self._tag, self._constraint = -1, None
        now, metrics = time.monotonic(), self.service.metrics
        metrics.answers.labels(reason).inc()
        if self.finish_reason:
            metrics.latency.observe(now - self._arrived_at)
        if len(self.tokens) > 1:
            metrics.per_token.observe((now - self.first_token_at) / (len(self.tokens) - 1))
