"""A model's tokenizer, with its special tokens and its chat template."""

import functools
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .._engine import model_metadata
from .._files import folder_of, is_gguf
from ..errors import Error, InvalidArgumentError, UnsupportedError
from .backend import Backend
from .control_tokens import ChatPrompt, is_marker
from .formats import FORMATS, MARKERS
from .from_gguf import from_gguf
from .infill_layouts import INFILL_MARKERS
from .long_text import WINDOW, encode_in_windows
from .pre_tokenizers import BYTE_OF
from .source import Source, has_tokenizer
from .template_options import TemplateOptions
from .tokenizer_files import from_files

if TYPE_CHECKING:
    from .conversation import ChatStyle
    from .template import ChatTemplate

Messages = Sequence[Mapping[str, Any]]

_RESULT_MARKERS = ("<tool_response>", "</tool_response>")  # which we write for a template that knows no tools


class PairFrame(NamedTuple):
    """The special tokens around two texts."""

    before: list[int]
    between: list[int]
    after: list[int]
    second_marks: int | None  # how many of them have the second token type, if the second text has


def _source_at(model: Path) -> Source:
    if is_gguf(model) or (model.is_dir() and not has_tokenizer(model) and any(model.glob("*.gguf"))):
        return from_gguf(model, model_metadata(model))
    return from_files(folder_of(model))


def _check_unicode(text: str) -> None:
    if broken := re.search("[\ud800-\udfff]", text):
        near = text[max(0, broken.start() - 10) : broken.end() + 10]
        raise InvalidArgumentError(f"The text is not valid Unicode near {near!r}. Give it as UTF-8.")


class Tokenizer:
    """The tokenizer in a model's folder or GGUF file. It loads no weights, and may be shared between threads."""

    def __init__(self, model: str | os.PathLike[str] | Source, options: TemplateOptions | None = None) -> None:
        self.source = model if isinstance(model, Source) else _source_at(Path(model))
        self._options = options or TemplateOptions()
        self.special_tokens = self.source.special_tokens
        self._templates: dict[str, str] = {}
        self._template_fault: Error | None = None  # it spoils only chats
        try:
            text = self._options.text
            self._templates = self.source.templates() if text is None else {"default": text}
        except Error as error:
            self._template_fault = error
        known = {*MARKERS, *_RESULT_MARKERS, *INFILL_MARKERS, *self.source.turn_ends, *self.special_tokens.values()}
        self._backend = Backend(
            self.source, functools.partial(is_marker, templates="".join(self._templates.values()), known=known)
        )
        self.bos_token_id, self.eos_token_id = map(self.special_id, ("bos_token", "eos_token"))
        formats = [form for form in FORMATS if not form.family_token or self.token_id(form.family_token) is not None]
        ends = (self.special_tokens.get("eos_token", ""), *self.source.turn_ends)
        self.end_token_ids = self._ids_of([*ends, *(end for form in formats for end in form.ends)])
        # What the parsers of a chat must see, even where they are special.
        self.marker_ids = self._ids_of([marker for form in formats for marker in form.markers])
        self._anchor = self.encode("a", add_special_tokens=False)[-1:]
        self._anchor_length = len(self.decode(self._anchor, skip_special_tokens=True))
        self._bytes: dict[tuple[int, bool], bytes] = {}

    @classmethod
    def find(cls, model: Path, options: TemplateOptions | None = None) -> "Tokenizer | None":
        """None if the model has no tokenizer, or one that is not supported: it still takes token ids."""
        try:
            return cls(model, options) if is_gguf(model) or has_tokenizer(folder_of(model)) else None
        except UnsupportedError:
            return None

    @functools.cached_property
    def chat_template(self) -> "ChatTemplate":
        from .template import ChatTemplate

        return ChatTemplate(self.source, self.templates, self._backend.control)

    @functools.cached_property
    def chat_style(self) -> "ChatStyle":
        from .conversation import ChatStyle

        return ChatStyle(self.chat_template, self._options.variables)

    def encode(self, text: str, *, add_special_tokens: bool = True, limit: int | None = None) -> list[int]:
        """With a `limit`, it may leave out the text's end once it has more ids than that."""
        if not isinstance(text, str):
            raise InvalidArgumentError(f"The text must be a string, not {type(text).__name__}.")
        _check_unicode(text)
        if isinstance(text, ChatPrompt):
            ids = self._encode_prompt(text, add_special_tokens, limit)
        else:
            ids = self._encode(text, add_special_tokens, limit)
        if add_special_tokens and ids[:2] == [self.bos_token_id] * 2:
            logging.getLogger("anywarp").warning(
                "The text has two start tokens. The tokenizer adds one: leave yours out."
            )
        return ids

    def encode_as_text(self, text: str, limit: int | None = None) -> list[int]:
        """With no control token, whatever the text spells."""
        _check_unicode(text)
        ids = self._encode(text, False, limit, only_aliases=True)
        return self._backend.without_aliases(ids, self._unknown)

    def encode_texts(self, texts: Sequence[str], limit: int | None = None) -> list[list[int]]:
        """encode_as_text for each, but faster."""
        short = [text for text in texts if len(text) <= WINDOW]
        for text in short:
            _check_unicode(text)
        backend = self._backend
        plain = (list(encoding.ids) for encoding in backend.encode_all(short, only_aliases=True))
        encoded = (
            ids if backend.control_ids.isdisjoint(ids) else backend.without_aliases(ids, self._unknown) for ids in plain
        )
        return [next(encoded) if len(text) <= WINDOW else self.encode_as_text(text, limit) for text in texts]

    @functools.cached_property
    def _unknown(self) -> int | None:
        """Some configs leave it to the tokenizer's class to name it."""
        known = (self.special_id("unk_token"), self.token_id("<unk>"), self.token_id("[UNK]"))
        return next((token for token in known if token is not None), None)

    @property
    def frame(self) -> tuple[list[int], list[int]]:
        """What `add_special_tokens` puts before and after a text."""
        return self._frame

    @functools.cached_property
    def pair_frame(self) -> PairFrame:
        bare, (pair,) = self._backend.encode("a"), self._backend.encode_all([("a", "a")], add_special_tokens=True)
        ids, types = list(pair.ids), list(pair.type_ids)
        first, *_, second = (i for i in range(len(ids)) if ids[i : i + len(bare)] == bare)
        marks = types.count(1) - len(bare) if types[second] == 1 else None
        return PairFrame(ids[:first], ids[first + len(bare) : second], ids[second + len(bare) :], marks)

    @property
    def templates(self) -> Mapping[str, str]:
        """The texts of its templates, by name."""
        if self._template_fault:
            raise self._template_fault.with_traceback(None)
        return self._templates

    @property
    def control_pattern(self) -> re.Pattern[str]:
        return self._backend.control.pattern

    @property
    def start_token_ids(self) -> list[int]:
        """What `add_special_tokens` puts before a text."""
        return self._frame[0]

    def encode_chat(self, messages: Messages, variables: Mapping[str, Any] | None = None) -> list[int]:
        # The template writes the start token itself, if the model wants one.
        return self.encode(self.chat_style.render(messages, (), variables), add_special_tokens=False)

    def decode(self, ids: Sequence[int], *, skip_special_tokens: bool = False) -> str:
        skipped = self._backend.special_ids if skip_special_tokens else ()
        return self._backend.decode([t for t in ids if t not in skipped and self.spelling(t) is not None])

    def spelling(self, token: int) -> str | None:
        """As the vocabulary has it. Models pad theirs with ids that have none."""
        return self._backend.spelling(token)

    def special_id(self, name: str) -> int | None:
        """Of bos_token, eos_token and the like."""
        text = self.special_tokens.get(name)
        return self.token_id(text) if text else None

    def token_id(self, spelling: str) -> int | None:
        token: int | None = self._backend.token_id(spelling)
        return token

    def token_bytes(self, token: int, *, starts_text: bool = False) -> bytes:
        """What a token adds to a text: perhaps part of a character, and nothing for a special token."""
        key = (token, starts_text)
        if key not in self._bytes:
            self._bytes[key] = self._decode_one(token, [] if starts_text else self._anchor)
        return self._bytes[key]

    def shown_bytes(self, token: int) -> bytes:
        """As token_bytes, but a special token is spelled out."""
        return self.token_bytes(token) or (self.spelling(token) or "").encode()

    def vocabulary_bytes(self, size: int) -> list[bytes]:
        """The token_bytes of every id below `size`."""
        return [self._decode_one(token, self._anchor) for token in range(size)]

    def _ids_of(self, spellings: Sequence[str]) -> list[int]:
        ids = map(self.token_id, dict.fromkeys(filter(None, spellings)))
        return [token for token in ids if token is not None]

    def _encode_prompt(self, prompt: ChatPrompt, add_special_tokens: bool, limit: int | None) -> list[int]:
        backend, unknown = self._backend, self.special_id("unk_token")
        before, after = self._frame if add_special_tokens else ([], [])
        if prompt.guarded == prompt:
            ids = self._encode(prompt.guarded, False, limit)
            written = sum(1 for _ in backend.control.pattern.finditer(prompt))
            # There are more if the tokenizer's normalizer has turned other characters into a control token.
            if sum(token in backend.control_ids and token != unknown for token in ids) <= written:
                return [*before, *ids, *after]
        ids = self._encode(backend.with_aliases(prompt.guarded), False, limit, only_aliases=True)
        return [*before, *backend.without_aliases(ids, unknown), *after]

    def _encode(self, text: str, add_special_tokens: bool, limit: int | None, only_aliases: bool = False) -> list[int]:
        if len(text) <= WINDOW:
            return self._backend.encode(text, add_special_tokens, only_aliases)
        before, after = self._frame if add_special_tokens else ([], [])
        ids = list(before)
        for part in encode_in_windows(text, functools.partial(self._backend.encode, only_aliases=only_aliases)):
            ids += part
            if limit is not None and len(ids) > limit:
                break
        ids += after
        return ids

    @functools.cached_property
    def _frame(self) -> tuple[list[int], list[int]]:
        """The special tokens that the tokenizer adds before and after a text."""
        bare, framed = self._backend.encode("a"), self._backend.encode("a", add_special_tokens=True)
        start = next(i for i in range(len(framed) + 1) if framed[i : i + len(bare)] == bare)
        return framed[:start], framed[start + len(bare) :]

    def _decode_one(self, token: int, before: list[int]) -> bytes:
        """SentencePiece decoders drop the space that starts a text, so other tokens are decoded behind an anchor."""
        if token in self._backend.control_ids and token not in self._backend.special_ids:
            return (self.spelling(token) or "").encode()  # decoders may change a marker, and the parsers would miss it
        start = self._anchor_length if before else 0
        text = self.decode([*before, token], skip_special_tokens=True)[start:]
        return (self._raw_bytes(token) if "\ufffd" in text else None) or text.encode()

    def _raw_bytes(self, token: int) -> bytes | None:
        spelling = self.spelling(token) or ""
        if byte := re.fullmatch("<0x([0-9A-Fa-f]{2})>", spelling):
            return bytes.fromhex(byte[1])
        return bytes(BYTE_OF[c] for c in spelling) if all(c in BYTE_OF for c in spelling) else None
