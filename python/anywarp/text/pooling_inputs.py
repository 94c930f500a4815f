"""From texts to the token ids that an embedder or a reranker reads."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import settings
from ..errors import InvalidArgumentError
from .rerank_prompt import RerankPrompt
from .tokenizer import Tokenizer

_TOGETHER = 256  # texts that are tokenized in one call, on several threads
_COUNTED = 1 << 17  # tokens. A longer text is refused without counting all of it


class Text(NamedTuple):
    ids: list[int]
    document_length: int = 0  # the last ids, which a cross-encoder gives the second token type


class TooLongError(InvalidArgumentError):
    """A text has more tokens than the model takes."""


def share_room(room: int, first: int, second: int) -> tuple[int, int]:
    """The tokens that each of two texts keeps. The longer is cut first, as in transformers."""
    shorter = min(first, second, room // 2)
    longer = min(max(first, second), room - shorter)
    return (longer, shorter) if first > second else (shorter, longer)


def _check_strings(name: str, values: Sequence[object], first: int) -> None:
    for index, value in enumerate(values, first):
        if not isinstance(value, str):
            raise InvalidArgumentError(f"{name} {index} must be a string, not {reprlib.repr(value)}.")


class PoolingInputs:
    """With `truncate`, a text is cut to so many tokens or to the context. Otherwise a longer one is refused."""

    def __init__(self, tokenizer: Tokenizer | None, info: Mapping[str, Any], truncate: int | None = None) -> None:
        self._optional_tokenizer, self._info, self._truncates = tokenizer, info, truncate is not None
        self.most_tokens: int = min(info["max_model_len"], truncate or settings.INT32_MAX)
        self._limit = self.most_tokens if self._truncates else max(self.most_tokens, _COUNTED)  # as in Tokenizer.encode

    def texts(self, texts: Sequence[Any], prompt_name: str | None = None) -> Iterator[Text]:
        """They are all strings, or all lists of ids that have their special tokens already."""
        if len(texts) > 0 and not isinstance(texts[0], str):
            if prompt_name is not None:
                raise InvalidArgumentError("A prompt cannot be put before token ids. Give texts.")
            return self._checked_ids(texts)
        return self._tokenized(texts, self._prompt(prompt_name))

    def pairs(
        self, query: str, documents: Sequence[str], instruction: str | None = None, document_tokens: int | None = None
    ) -> Iterator[Text]:
        """`document_tokens` cuts each document first."""
        for name, value in (("The query", query), ("The instruction", "" if instruction is None else instruction)):
            if not isinstance(value, str):
                raise InvalidArgumentError(f"{name} must be a string, not {reprlib.repr(value)}.")
        if not self._info["pooling"]["encoder"]:
            prompt = RerankPrompt(self._tokenizer, self._info["architecture"], instruction or self._prompt(None))
            return self._prompted(prompt, query, documents, document_tokens)
        if instruction:
            raise InvalidArgumentError("This reranker takes no instruction. Leave it out.")
        return self._joined(self._encode([self._prompt(None) + query])[0], documents, document_tokens)

    @property
    def _tokenizer(self) -> Tokenizer:
        if not self._optional_tokenizer:
            raise InvalidArgumentError(
                "The model has no tokenizer that anywarp reads, so it takes only token ids. Add a tokenizer.json."
            )
        return self._optional_tokenizer

    def _prompt(self, name: str | None) -> str:
        prompts: dict[str, str] = self._info["pooling"]["prompts"]
        if name is None:
            return prompts.get(self._info["pooling"]["default_prompt"], "")
        if not isinstance(name, str) or name not in prompts:
            remedy = f"Use {' or '.join(map(repr, prompts))}" if prompts else "Put any prefix into the texts themselves"
            raise InvalidArgumentError(f"The model's files have no prompt called {reprlib.repr(name)}. {remedy}.")
        return prompts[name]

    def _encode(self, texts: list[str], limit: int | None = None) -> list[list[int]]:
        texts = [text.lower() for text in texts] if self._info["pooling"]["lowercase"] else texts
        return self._tokenizer.encode_texts(texts, limit or self._limit)

    @staticmethod
    def _slices(name: str, texts: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
        for first in range(0, len(texts), _TOGETHER):
            _check_strings(name, some := list(texts[first : first + _TOGETHER]), first)
            yield first, some

    def _room(self, subject: str, count: int, fixed: int) -> int:
        """For a text of `count` tokens, `fixed` of which cannot be cut: how many others it may have."""
        if count > self.most_tokens and not self._truncates:
            raise TooLongError(
                f"{subject} has {'at least ' * (count > self._limit)}{count} tokens, but the model takes "
                f"{self.most_tokens}. Split it, or set truncate to cut it."
            )
        if count > self.most_tokens and fixed >= self.most_tokens:
            raise TooLongError(
                f"The model's prompt and special tokens alone fill the limit of {self.most_tokens}. Raise it."
            )
        return self.most_tokens - fixed

    def _checked_ids(self, texts: Sequence[Any]) -> Iterator[Text]:
        end = self._optional_tokenizer.frame[1] if self._optional_tokenizer else []
        for index, text in enumerate(texts):
            ids = settings.token_ids(f"text {index}", text, self._info["vocab_size"])
            if not ids:
                raise InvalidArgumentError(f"Text {index} has no token ids. Give at least one.")
            kept = end if ids[-len(end) :] == end else []
            room = self._room(f"Text {index}", len(ids), len(kept))
            yield Text(ids if len(ids) <= self.most_tokens else ids[:room] + kept)

    def _tokenized(self, texts: Sequence[str], prompt: str) -> Iterator[Text]:
        before, after = self._tokenizer.frame if len(texts) > 0 else ([], [])
        fixed = len(before) + len(after)
        for first, some in self._slices("Text", texts):
            for index, ids in enumerate(self._encode([prompt + text for text in some]), first):
                if not (ids or fixed):
                    raise InvalidArgumentError(f"Text {index} is empty, and this model needs at least one token.")
                yield Text([*before, *ids[: self._room(f"Text {index}", len(ids) + fixed, fixed)], *after])

    def _joined(self, query: list[int], documents: Sequence[str], document_tokens: int | None) -> Iterator[Text]:
        frame = self._tokenizer.pair_frame
        fixed = len(frame.before) + len(frame.between) + len(frame.after)
        for first, some in self._slices("Document", documents):
            for index, whole in enumerate(self._encode(some), first):
                ids = whole[:document_tokens]
                room = self._room(f"Document {index} with the query", len(query) + len(ids) + fixed, fixed)
                of_query, of_document = share_room(room, len(query), len(ids))
                yield Text(
                    [*frame.before, *query[:of_query], *frame.between, *ids[:of_document], *frame.after],
                    0 if frame.second_marks is None else of_document + frame.second_marks,
                )

    def _prompted(
        self, prompt: RerankPrompt, query: str, documents: Sequence[str], document_tokens: int | None
    ) -> Iterator[Text]:
        fixed = len(prompt.encode("", [""], self._limit)[0])
        query_ids = self._encode([query])[0]
        if self._truncates:  # or every document would be tokenized with all of it
            query = self._start_of(query, query_ids, self.most_tokens)
        elif documents:
            self._room("The query with the prompt", fixed + len(query_ids), fixed)
        for first, some in self._slices("Document", documents):
            if document_tokens is not None:
                encoded = self._encode(some, document_tokens)
                some[:] = [self._start_of(*each, document_tokens) for each in zip(some, encoded, strict=True)]
            for offset, ids in enumerate(prompt.encode(query, some, self._limit)):
                subject = f"Document {first + offset} with the query"
                self._room(subject, len(ids), fixed)
                yield Text(
                    ids if len(ids) <= self.most_tokens else self._cut(prompt, subject, query, some[offset], fixed)
                )

    def _cut(self, prompt: RerankPrompt, subject: str, query: str, document: str, fixed: int) -> list[int]:
        """The prompt's end must stay, so the texts are cut. Tokens may merge otherwise there, so it may take turns."""
        query_ids, document_ids = self._encode([query, document])
        while True:
            of_query, of_document = share_room(
                self._room(subject, self.most_tokens + 1, fixed), len(query_ids), len(document_ids)
            )
            starts = self._start_of(query, query_ids, of_query), self._start_of(document, document_ids, of_document)
            ids = prompt.encode(starts[0], starts[1:], self._limit)[0]
            if len(ids) <= self.most_tokens:
                return ids
            fixed += len(ids) - self.most_tokens

    def _start_of(self, text: str, ids: list[int], count: int) -> str:
        return text if len(ids) <= count else self._tokenizer.decode(ids[:count]).rstrip("\ufffd")
