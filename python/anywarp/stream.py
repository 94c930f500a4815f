"""An answer as it arrives."""

from collections.abc import Sequence
from dataclasses import dataclass

from ._engine import FinishReason, Request
from .text.incremental import Detokenizer, StopStrings


@dataclass(frozen=True)
class Piece:
    text: str  # whole characters only; empty while text is held back
    token_ids: list[int]
    finish_reason: FinishReason | None  # set on the last piece


@dataclass(frozen=True)
class Reply:
    text: str  # without special tokens, the end token or the stop string; empty if the model has no tokenizer
    token_ids: list[int]  # the new ones, up to and including the one that ended the answer
    prompt_token_ids: list[int]
    finish_reason: FinishReason | None  # None while a stream still runs
    cached_tokens: int  # how many of the prompt's tokens did not have to be computed again


class Stream:
    """An iterator of pieces, and a context manager. Closing it, dropping it or Ctrl-C cancels the request."""

    def __init__(self, request: Request, prompt: list[int], detokenizer: Detokenizer | None, stop: Sequence[str]):
        self._request = request
        self._prompt = prompt
        self._detokenizer = detokenizer
        self._stop = StopStrings(stop)
        self._text: list[str] = []
        self._token_ids: list[int] = []
        self._finish_reason: FinishReason | None = None

    @property
    def reply(self) -> Reply:
        """All that has been read so far."""
        text, cached = "".join(self._text), self._request.cached_tokens
        return Reply(text, list(self._token_ids), self._prompt, self._finish_reason, cached)

    def wait(self) -> Reply:
        """Reads to the end."""
        for _ in self:
            pass
        return self.reply

    def close(self) -> None:
        """May be called from any thread."""
        self._finish_reason = self._finish_reason or "cancelled"
        self._request.cancel()

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Piece:
        if self._finish_reason:
            raise StopIteration
        try:
            piece = self._decode(*self._request.read())
        except BaseException:
            self.close()
            raise
        self._text.append(piece.text)
        self._token_ids += piece.token_ids
        if piece.finish_reason:
            self._finish_reason = piece.finish_reason
            self.close()
        return piece

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _decode(self, tokens: list[int], finish_reason: FinishReason | None) -> Piece:
        if not self._detokenizer:
            return Piece("", tokens, finish_reason)
        text = ""
        # Token by token, so that the result does not depend on how many arrived together.
        for count, token in enumerate(tokens[:-1] if finish_reason == "stop" else tokens, 1):
            text += self._stop.feed(self._detokenizer.feed(token))
            if self._stop.matched:
                return Piece(text, tokens[:count], "stop")
        if finish_reason:
            text += self._stop.feed(self._detokenizer.flush()) + self._stop.flush()
        return Piece(text, tokens, "stop" if self._stop.matched else finish_reason)
