"""Text from tokens that arrive one at a time."""

import codecs
from collections.abc import Container

from .tokenizer import Tokenizer


class Detokenizer:
    """Holds back an incomplete character, and gives U+FFFD for bytes that can never become one.

    Special tokens give no text, except those in `shown`.
    """

    def __init__(self, tokenizer: Tokenizer, continues_text: bool, shown: Container[int] = ()) -> None:
        self.tokenizer = tokenizer
        self.continues_text = continues_text
        self._shown = shown
        self._starts_text = not continues_text
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")

    def feed(self, token: int) -> str:
        added = self.tokenizer.token_bytes(token, starts_text=self._starts_text)
        self._starts_text = self._starts_text and not self.tokenizer.token_bytes(token)
        if not added and token in self._shown:
            added = self.tokenizer.shown_bytes(token)
        return self._utf8.decode(added)

    def flush(self) -> str:
        return self._utf8.decode(b"", final=True)
