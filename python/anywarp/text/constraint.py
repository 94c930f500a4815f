"""Token masks that keep an answer within a grammar, from llguidance.

A grammar can make llguidance overflow its stack or take gigabytes, so the server uses this only in its workers.
"""

import importlib
from collections.abc import Collection
from typing import Any

from ..errors import InvalidArgumentError, UnsupportedError
from .tokenizer import Tokenizer


def llguidance() -> Any:
    try:
        return importlib.import_module("llguidance")
    except ImportError:
        raise UnsupportedError(
            "Constrained answers need llguidance. On the server, run: pip install 'anywarp[grammar]'"
        ) from None


class _Vocabulary:
    """A tokenizer as llguidance's TokenizerWrapper reads one. To a grammar, the `shown` special tokens are text."""

    bos_token_id = None

    def __init__(self, tokenizer: Tokenizer, size: int, end_tokens: list[int], shown: Collection[int]) -> None:
        self._tokenizer = tokenizer
        self.eos_token_id = end_tokens[0]
        self.tokens = tokenizer.vocabulary_bytes(size)
        for token in shown:
            self.tokens[token] = tokenizer.shown_bytes(token)
        for token in end_tokens:  # as text, one that is not marked special could end an answer half-way
            self.tokens[token] = b""
        self._id_of = {spelled: token for token, spelled in enumerate(self.tokens) if spelled}
        self.special_token_ids = [token for token, spelled in enumerate(self.tokens) if not spelled]
        for token in self.special_token_ids:
            self.tokens[token] = f"<[{token}]>".encode()

    def __call__(self, text: bytes) -> list[int]:
        """Tokens that spell exactly `text`: the tokenizer's own, unless it adds a space or finds special ones."""
        tokens = self._tokenizer.encode(text.decode(errors="replace"), add_special_tokens=False)
        if all(t < len(self.tokens) for t in tokens) and b"".join(self.tokens[t] for t in tokens) == text:
            return tokens
        tokens, start = [], 0
        while start < len(text):
            longest = next((n for n in range(32, 0, -1) if text[start : start + n] in self._id_of), 0)
            if not longest:
                break
            tokens.append(self._id_of[text[start : start + longest]])
            start += longest
        return tokens


class Matcher:
    """One answer's place in its grammar."""

    def __init__(self, matcher: Any) -> None:
        self._matcher = matcher

    def copy(self) -> "Matcher":
        return Matcher(self._matcher.deep_copy())

    def mask_after(self, token: int | None) -> bytes:
        """The tokens that may follow; None stands for the start."""
        if token is not None:
            self._matcher.consume_token(token)
        mask: bytes = self._matcher.compute_bitmask()
        if self._matcher.is_error():
            reason = self._matcher.get_error()[:500]
            raise InvalidArgumentError(f"The answer cannot be held to this schema or pattern. Change it. {reason}")
        return mask


class Grammars:
    """Compiles grammars for one model. Making it reads the whole vocabulary, which takes a second or two."""

    def __init__(self, tokenizer: Tokenizer, vocab_size: int, end_tokens: list[int], shown: Collection[int]) -> None:
        if not end_tokens:
            raise UnsupportedError("The model has no end token, so a constrained answer could not end.")
        self._library = llguidance()
        wrapper = self._library.TokenizerWrapper(_Vocabulary(tokenizer, vocab_size, end_tokens, shown))
        self._tokenizer = self._library.LLTokenizer(wrapper, eos_token=end_tokens)
        self._limits = self._library.LLParserLimits(verbose_errors=False)

    def compile(self, lark: str) -> Matcher:
        matcher = Matcher(self._library.LLMatcher(self._tokenizer, lark, log_level=0, limits=self._limits))
        matcher.mask_after(None)  # a faulty grammar fails now
        return matcher
