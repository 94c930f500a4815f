"""A model's tokenizer.json, with the special tokens and the chat template that lie beside it."""

import functools
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._files import folder_of, read_json, read_text
from ..errors import BadModelError, InvalidArgumentError

if TYPE_CHECKING:
    from .template import ChatTemplate

Messages = Sequence[Mapping[str, Any]]

# A byte-level vocabulary spells the visible Latin-1 bytes as themselves, and the others from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))
}


def _special_tokens(folder: Path, config: Mapping[str, Any]) -> dict[str, str]:
    """bos_token, eos_token and the like, from where transformers takes them."""
    entries = dict(config)
    if "added_tokens_decoder" not in config:
        entries |= read_json(folder / "special_tokens_map.json")
    if isinstance(extra := entries.get("extra_special_tokens"), dict):
        entries |= extra
    texts = {name: entry.get("content") if isinstance(entry, dict) else entry for name, entry in entries.items()}
    return {name: text for name, text in texts.items() if name.endswith("_token") and isinstance(text, str)}


def _load_backend(path: Path, config: Mapping[str, Any]) -> Any:
    import tokenizers

    text = read_text(path)
    try:
        backend: Any = tokenizers.Tokenizer.from_str(text)
        # tokenizer_config.json may add tokens that tokenizer.json lacks.
        added = sorted(config.get("added_tokens_decoder", {}).items(), key=lambda item: int(item[0]))
        fields = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")
        backend.add_tokens([tokenizers.AddedToken(**{f: token[f] for f in fields if f in token}) for _, token in added])
        # Padding and truncation left over from training would change a prompt silently.
        if hasattr(backend, "compile"):  # tokenizers 1.0 and later
            backend.padding = backend.truncation = None
            return backend.compile()
        backend.no_padding()
        backend.no_truncation()
    except Exception as error:  # the library raises nothing more specific
        raise BadModelError(
            f"Cannot make a tokenizer of {path} and the tokenizer_config.json beside it ({error}). Download them "
            f"again; if they are sound, they need a later `tokenizers` than {tokenizers.__version__}."
        ) from None
    return backend


class Tokenizer:
    """The tokenizer in a model's folder. It needs no weights, and may be shared between threads."""

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self._folder = folder_of(Path(model))
        if not os.path.lexists(self._folder / "tokenizer.json"):
            raise BadModelError(
                f"{self._folder} has no tokenizer.json, so the model takes token ids but no text. Copy it from the "
                "model's repository, or write one with transformers' AutoTokenizer and save_pretrained()."
            )
        self._config = read_json(self._folder / "tokenizer_config.json")
        self._backend = _load_backend(self._folder / "tokenizer.json", self._config)
        self.special_tokens = _special_tokens(self._folder, self._config)
        self.bos_token_id, self.eos_token_id = map(self._special_id, ("bos_token", "eos_token"))
        self._anchor = self.encode("a", add_special_tokens=False)[-1:]
        self._bytes: dict[tuple[int, bool], bytes] = {}

    @classmethod
    def find(cls, model: Path) -> "Tokenizer | None":
        return cls(model) if os.path.lexists(folder_of(model) / "tokenizer.json") else None

    @functools.cached_property
    def chat_template(self) -> "ChatTemplate":
        from .template import ChatTemplate

        return ChatTemplate(self._folder, self._config, self.special_tokens)

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        if not isinstance(text, str):
            raise InvalidArgumentError(f"The text must be a string, not {type(text).__name__}.")
        if broken := re.search("[\ud800-\udfff]", text):
            near = text[max(0, broken.start() - 10) : broken.end() + 10]
            raise InvalidArgumentError(f"The text is not valid Unicode near {near!r}. Give it as UTF-8.")
        ids: list[int] = self._backend.encode(text, add_special_tokens=add_special_tokens).ids
        if add_special_tokens and ids[:2] == [self.bos_token_id] * 2:
            logging.getLogger("anywarp").warning(
                "The text has two start tokens. The tokenizer adds one: leave yours out."
            )
        return ids

    def encode_chat(self, messages: Messages, variables: Mapping[str, Any] | None = None) -> list[int]:
        # The template writes the start token itself, if the model wants one.
        return self.encode(self.chat_template.render(messages, variables), add_special_tokens=False)

    def decode(self, ids: Sequence[int], *, skip_special_tokens: bool = False) -> str:
        # Models pad their vocabulary with ids that have no token.
        known = [token for token in ids if self._backend.id_to_token(token) is not None]
        return str(self._backend.decode(known, skip_special_tokens=skip_special_tokens))

    def token_bytes(self, token: int, *, starts_text: bool = False) -> bytes:
        """What a token adds to a text: perhaps part of a character, and nothing for a special token."""
        key = (token, starts_text)
        if key not in self._bytes:
            # SentencePiece decoders drop the space that starts a text, so the others are decoded behind an anchor.
            before = [] if starts_text else self._anchor
            start = len(self.decode(before, skip_special_tokens=True))
            text = self.decode([*before, token], skip_special_tokens=True)[start:]
            self._bytes[key] = (self._raw_bytes(token) if "\ufffd" in text else None) or text.encode()
        return self._bytes[key]

    def _raw_bytes(self, token: int) -> bytes | None:
        spelling = self._backend.id_to_token(token)
        if byte := re.fullmatch("<0x([0-9A-Fa-f]{2})>", spelling):
            return bytes.fromhex(byte[1])
        return bytes(_BYTE_OF[c] for c in spelling) if all(c in _BYTE_OF for c in spelling) else None

    def _special_id(self, name: str) -> int | None:
        text = self.special_tokens.get(name)
        return self._backend.token_to_id(text) if text else None
