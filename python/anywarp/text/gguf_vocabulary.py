"""The tokens that a GGUF file's metadata lists, with their types. Known faults of converters are mended here."""

import enum
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import BadModelError, UnsupportedError

SPACE = "\u2581"  # as SentencePiece spells it
WHOLE_DEFINITION = "tokenizer.huggingface.json"
SPECIAL_KEYS = {
    "bos_token": "tokenizer.ggml.bos_token_id",
    "eos_token": "tokenizer.ggml.eos_token_id",
    "unk_token": "tokenizer.ggml.unknown_token_id",
    "sep_token": "tokenizer.ggml.seperator_token_id",  # sic
    "pad_token": "tokenizer.ggml.padding_token_id",
    "mask_token": "tokenizer.ggml.mask_token_id",
}
CHATGLM_PIECES = "chatglm-spm"  # the tokenizer.ggml.pre of ChatGLM2 and 3
# Their markers sop and eop would be found inside words, so they get the brackets that GLM-4 gave them.
_BRACKETED = {"sop": "<sop>", "eop": "<eop>"}
# Gemma's. Some of its files give them the type of ordinary tokens, and do not say that the second ends an answer.
GEMMA_TURNS = ("<start_of_turn>", "<end_of_turn>")
GEMMA_4 = "gemma4"  # a tokenizer.ggml.model: SentencePiece's spelling, with merges in place of scores
_GEMMA_4_MARKER = re.compile(r"<\|[^<>]+>|<[^<>]+\|>")  # the converter may give some the type of ordinary tokens
_SENTENCEPIECE_IDS = {"unk_token": 0, "bos_token": 1, "eos_token": 2}  # unless the file says otherwise
IDS_ONLY = "The model takes token ids but no text; for text, use its safetensors version."


class TokenType(enum.IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class Vocabulary:
    """The keys under tokenizer.ggml., checked."""

    def __init__(self, file: Path, metadata: Mapping[str, Any], marks_start: bool) -> None:
        self.file, self._metadata = file, metadata
        self.model = self.value("model", "none")
        if self.model in ("none", "no_vocab") and WHOLE_DEFINITION not in metadata:
            raise UnsupportedError(f"{file} holds no tokenizer. {IDS_ONLY}")
        self.tokens = self.values("tokens", str)
        self.types = self.values("token_type", int, TokenType.NORMAL)
        self.is_chatglm = self.value("pre", "") == CHATGLM_PIECES
        self.marks_start = marks_start or self.is_chatglm
        if self.is_chatglm:
            typed = zip(self.tokens, self.types, strict=True)
            self.tokens = [_BRACKETED.get(t, t) if kind == TokenType.CONTROL else t for t, kind in typed]
        self.adds_space = self.model == "llama" and self.value("add_space_prefix", True)
        if self.model == "llama":
            typed = zip(self.tokens, self.types, strict=True)
            self.types = [TokenType.CONTROL if token in GEMMA_TURNS else kind for token, kind in typed]
        if self.model == GEMMA_4:
            typed = zip(self.tokens, self.types, strict=True)
            self.types = [
                TokenType.CONTROL if kind == TokenType.NORMAL and _GEMMA_4_MARKER.fullmatch(token) else kind
                for token, kind in typed
            ]
        # User-defined tokens that are found after spaces have become SPACE: Gemma's runs of spaces. Converters spell
        # them either way.
        self.spaced: set[int] = set()
        if self.model == "llama" and not self.adds_space:
            defined = (i for i, kind in enumerate(self.types) if kind == TokenType.USER_DEFINED)
            self.spaced = {i for i in defined if {" ", SPACE} & set(self.tokens[i])}
            self.tokens = [t.replace(" ", SPACE) if i in self.spaced else t for i, t in enumerate(self.tokens)]
        # Of two tokens with one spelling, the first is used.
        used = (i for i in reversed(range(len(self.tokens))) if self.tokens[i] and self.types[i] != TokenType.UNUSED)
        self.ids = {self.tokens[i]: i for i in used}
        defaults = _SENTENCEPIECE_IDS if self.model == "llama" else {}
        ids = {name: metadata.get(key, defaults.get(name)) for name, key in SPECIAL_KEYS.items()}
        self.special = {name: self.tokens[i] for name, i in ids.items() if type(i) is int and 0 <= i < len(self.tokens)}

    def value(self, key: str, default: Any) -> Any:
        value = self._metadata.get(f"tokenizer.ggml.{key}", default)
        if type(value) is not type(default):
            raise self.damaged(key, f"a {type(default).__name__}")
        return value

    def values(self, key: str, kind: Any, default: object = None) -> list[Any]:
        """A list that has a `default` has one entry for each token."""
        values = self._metadata.get(f"tokenizer.ggml.{key}", None if default is None else [default] * len(self.tokens))
        if not isinstance(values, list) or not all(isinstance(value, kind) for value in values):
            raise self.damaged(key, "a list of strings" if kind is str else "a list of numbers")
        if default is not None and len(values) != len(self.tokens):
            raise self.damaged(key, f"a list of {len(self.tokens)} entries")
        return values

    def damaged(self, key: str, wanted: str) -> BadModelError:
        return BadModelError(f"In {self.file}, tokenizer.ggml.{key} is not {wanted}. Download or convert it again.")
