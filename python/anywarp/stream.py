"""An answer as it arrives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ._engine import Model
from ._request import FinishReason, Logprobs, Request
from .images.tiles import Tile
from .text.detokenizer import Detokenizer
from .text.reasoning import USUAL_MARKS, AnswerStops, Marks, Phase, WithUsualMarks
from .text.stop_strings import StopStrings


@dataclass(frozen=True)
class Piece:
    text: str  # whole characters only; empty while text is held back
    token_ids: list[int]
    finish_reason: FinishReason | None  # set on the last piece
    logprobs: list[Logprobs] | None = None  # for each token, if asked for


@dataclass(frozen=True)
class Reply:
    text: str  # without special tokens, the end token or the stop string; empty if the model has no tokenizer
    token_ids: list[int]  # the new ones, up to and including the one that ended the answer
    prompt_token_ids: list[int]
    finish_reason: FinishReason | None  # None while a stream still runs
    cached_tokens: int  # how many of the prompt's tokens did not have to be computed again
    logprobs: list[Logprobs] | None = None  # for each of token_ids, if asked for


class ReplyStream:
    """An iterator of pieces, and a context manager. Closing it, dropping it or Ctrl-C cancels the request."""

    def __init__(
        self,
        request: Request,
        prompt: list[int],
        detokenizer: Detokenizer | None,
        stop: StopStrings,
        with_logprobs: bool = False,
        min_tokens: int = 0,
    ) -> None:
        self.request = request
        self._with_logprobs = with_logprobs
        self._prompt = prompt
        self._detokenizer = detokenizer
        self._stop = stop
        self._min_tokens = min_tokens
        self._text: list[str] = []
        self._token_ids: list[int] = []
        self._finish_reason: FinishReason | None = None

    @classmethod
    def start(
        cls,
        model: Model,
        prompt: list[int],
        sampling: Mapping[str, Any],
        detokenizer: Detokenizer | None,
        thinking: tuple[Phase, Marks] | None = None,
        tiles: Sequence[Tile] = (),
    ) -> "ReplyStream":
        """`prompt` and `sampling` have passed the checks of settings.py.

        With `thinking`, where a chat's prompt leaves the model, stop strings do not apply to its reasoning.
        """
        settings = dict(sampling)
        stop = settings.pop("stop", [])
        ends = detokenizer.tokenizer.end_token_ids if detokenizer and not settings.get("ignore_eos") else []
        if ends := [end for end in ends if end < model.vocab_size]:
            settings["stop_token_ids"] = [*settings.get("stop_token_ids", []), *ends]
        stops = thinking[1].stops(stop, thinking[0]) if stop and thinking else StopStrings(stop)
        if not thinking and detokenizer and not detokenizer.continues_text:  # it answers LLM.chat
            tokenizer = detokenizer.tokenizer
            marks = tokenizer.chat_style.traits.marks
            phase = Phase.after(tokenizer.decode(prompt[-32:]), marks=marks)
            if marks != USUAL_MARKS:
                detokenizer, stops = (
                    Detokenizer(tokenizer, False, tokenizer.marker_ids),
                    WithUsualMarks(stop, phase, marks),
                )
            elif stop:
                stops = marks.stops(stop, phase)
        request, least = model.submit(prompt, settings, tiles), settings.get("min_tokens", 0)
        return cls(request, prompt, detokenizer, stops, "logprobs" in settings, least)

    @property
    def met_stop_string(self) -> str:
        """The one that ended the answer, or else empty."""
        return self._stop.matched

    @property
    def reply(self) -> Reply:
        """All that has been read so far."""
        text, cached = "".join(self._text), self.request.cached_tokens
        logprobs = self.request.logprobs(0, len(self._token_ids)) if self._with_logprobs else None
        return Reply(text, list(self._token_ids), self._prompt, self._finish_reason, cached, logprobs)

    def wait(self) -> Reply:
        """Reads to the end."""
        for _ in self:
            pass
        return self.reply

    def poll(self) -> Piece | None:
        """The next token's piece if it has come, without its logprobs. It never waits."""
        if self._finish_reason or not any(news := self.request.poll()):
            return None
        return self._note(self._decode(*news))

    def close(self) -> None:
        """May be called from any thread."""
        self._finish_reason = self._finish_reason or "cancelled"
        self.request.cancel()

    def __iter__(self) -> "ReplyStream":
        return self

    def __next__(self) -> Piece:
        if self._finish_reason:
            raise StopIteration
        try:
            piece = self._decode(*self.request.read())
        except BaseException:
            self.close()
            raise
        if self._with_logprobs:
            piece = replace(piece, logprobs=self.request.logprobs(len(self._token_ids), len(piece.token_ids)))
        return self._note(piece)

    def __enter__(self) -> "ReplyStream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _note(self, piece: Piece) -> Piece:
        self._text.append(piece.text)
        self._token_ids += piece.token_ids
        if piece.finish_reason:
            self._finish_reason = piece.finish_reason
            self.close()
        return piece

    def _decode(self, tokens: list[int], finish_reason: FinishReason | None) -> Piece:
        if not self._detokenizer:
            return Piece("", tokens, finish_reason)
        text = ""
        # Token by token, so that the result does not depend on how many arrived together.
        for count, token in enumerate(tokens[:-1] if finish_reason == "stop" else tokens, 1):
            added = self._detokenizer.feed(token)
            if not added and isinstance(self._stop, AnswerStops):
                self._stop.feed_hidden(self._detokenizer.tokenizer.spelling(token) or "")
            text += self._stop.feed(added, may_stop=len(self._token_ids) + count > self._min_tokens)
            if self._stop.matched:
                return Piece(text, tokens[:count], "stop")
        if finish_reason:
            text += self._stop.feed(self._detokenizer.flush()) + self._stop.flush()
        return Piece(text, tokens, "stop" if self._stop.matched else finish_reason)
