"""Joins a vocabulary from a file other than tokenizer.json with what the folder's other files say of it.

The vocabulary is a dict of GGUF's keys without the prefix "tokenizer.ggml.", so that from_gguf builds every kind.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._files import read_json
from ..errors import BadModelError
from .from_gguf import from_gguf
from .gguf_vocabulary import SPECIAL_KEYS, TokenType
from .pre_tokenizers import PreTokenizer
from .source import Source, special_tokens_in, templates_in

_MOST_TOKENS = 1 << 21  # eight times the largest vocabulary in use


def append_token(keys: dict[str, Any], token: str, kind: TokenType) -> None:
    for key, entry in {"tokens": token, "token_type": kind, "scores": 0.0}.items():
        keys.get(key, []).append(entry)


def listed_tokens(folder: Path) -> dict[int, tuple[str, TokenType]]:
    """The added tokens by id, from where transformers takes them."""
    config = read_json(folder / "tokenizer_config.json")
    try:
        if "added_tokens_decoder" in config:
            entries = {int(i): (t["content"], t.get("special")) for i, t in config["added_tokens_decoder"].items()}
        else:
            named = config | read_json(folder / "special_tokens_map.json")
            special = [*special_tokens_in(folder, config).values(), *(named.get("additional_special_tokens") or ())]
            entries = {int(i): (t, t in special) for t, i in read_json(folder / "added_tokens.json").items()}
        if not all(0 <= i < _MOST_TOKENS and isinstance(token, str) for i, (token, _) in entries.items()):
            raise ValueError
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BadModelError(
            f"In {folder}, added_tokens_decoder or added_tokens.json does not pair ids with tokens. Download it again."
        ) from None
    return {i: (t, TokenType.CONTROL if special else TokenType.USER_DEFINED) for i, (t, special) in entries.items()}


def _add_listed_tokens(keys: dict[str, Any], listed: Mapping[int, tuple[str, TokenType]]) -> None:
    tokens, types = keys["tokens"], keys["token_type"]
    for place, (token, kind) in sorted(listed.items()):
        while len(tokens) < place:
            append_token(keys, "", TokenType.UNUSED)
        if place == len(tokens):
            append_token(keys, token, kind)
        elif token == tokens[place] and kind == TokenType.CONTROL:
            types[place] = kind
        elif token != tokens[place] and types[place] != TokenType.NORMAL:  # a fine-tune has named a spare token
            tokens[place], types[place] = token, kind


def from_keys(
    file: Path,
    keys: dict[str, Any],
    template: str | None = None,
    *,
    marks_start: bool = False,
    pre: PreTokenizer | None = None,
) -> Source:
    """`template` is for a folder that has none. The other keywords are those of from_gguf."""
    folder = file.parent
    config = read_json(folder / "tokenizer_config.json")
    _add_listed_tokens(keys, listed_tokens(folder))
    keys |= {key: config[key] for key in ("add_bos_token", "add_eos_token") if isinstance(config.get(key), bool)}
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    for name, token in special_tokens_in(folder, config).items():
        if name in SPECIAL_KEYS and token in keys["tokens"]:
            metadata[SPECIAL_KEYS[name]] = keys["tokens"].index(token)
    default = {"default": template} if template else {}
    source = from_gguf(file, metadata, lambda: templates_in(folder, config) or default, marks_start, pre)
    return dataclasses.replace(source, where=folder)
