"""Text from tokens that arrive one at a time."""

import codecs
from collections.abc import Sequence

from .tokenizer import Tokenizer


class Detokenizer:
    """Holds back an incomplete character, and gives U+FFFD for bytes that can never become one."""

    def __init__(self, tokenizer: Tokenizer, continues_text: bool) -> None:
        self._tokenizer = tokenizer
        self._starts_text = not continues_text
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")

    def feed(self, token: int) -> str:
        added = self._tokenizer.token_bytes(token, starts_text=self._starts_text)
        self._starts_text = self._starts_text and not self._tokenizer.token_bytes(token)
        return self._utf8.decode(added)

    def flush(self) -> str:
        return self._utf8.decode(b"", final=True)


class StopStrings:
    """Passes on the text before the first stop string to be completed, holding back what may yet become one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._held = ""
        self.matched = False

    def feed(self, text: str) -> str:
        text, self._held = self._held + text, ""
        matches = [(start + len(stop), start) for stop in self._stops if (start := text.find(stop)) >= 0]
        if matches:
            self.matched = True
            return text[: min(matches)[1]]
        safe = next((i for i in range(len(text)) if any(stop.startswith(text[i:]) for stop in self._stops)), len(text))
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        return self._held
