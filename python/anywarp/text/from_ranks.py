"""Tokenizers that their publishers run with tiktoken: Mistral's tekken.json and Kimi's tiktoken.model.

Such a file ranks byte strings. A token's id is its rank, and the neighbours that make the lowest rank are joined first.
"""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._files import read_json, read_text
from ..errors import BadModelError, UnsupportedError
from .gguf_vocabulary import TokenType
from .pre_tokenizers import BYTE_OF, PRE_TOKENIZERS
from .source import Source
from .vocabulary_keys import append_token, from_keys, listed_tokens

# The first ids of a tekken.json that does not list its special tokens, which those up to version 7 need not.
_TEKKEN_SPECIAL = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]"),
    *("[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]"),
    *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
)
_TEKKEN_CHAT_VERSIONS = (3, 7, 11, 13)  # those that mistral_chat.jinja knows
_MOST_SPECIAL = 1 << 16
_KIMI_SPECIAL = 256  # ids after the ranks
_KIMI_CODE = ("tokenization_kimi", "tokenization_moonshot")


def _keys_of_ranks(ranked: Iterable[tuple[str, int]]) -> dict[str, Any]:
    """Takes each token in base64 with its rank. Raises ValueError unless they are a whole vocabulary."""
    letter_of = {byte: letter for letter, byte in BYTE_OF.items()}
    ranks = {base64.b64decode(t, validate=True).decode("latin-1").translate(letter_of): rank for t, rank in ranked}
    tokens = sorted(ranks, key=ranks.__getitem__)
    if [ranks[token] for token in tokens] != list(range(len(tokens))) or not BYTE_OF.keys() <= ranks.keys():
        raise ValueError
    merges = [
        f"{token[:cut]} {token[cut:]}"
        for token in tokens
        for cut in range(1, len(token))
        if token[:cut] in ranks and token[cut:] in ranks
    ]
    return {"model": "gpt2", "tokens": tokens, "merges": merges, "token_type": [TokenType.NORMAL] * len(tokens)}


def keys_of_lines(text: str) -> dict[str, Any]:
    """Each line is a token and its rank. Raises ValueError if one is not."""
    return _keys_of_ranks((token, int(rank)) for token, rank in filter(None, map(str.split, text.splitlines())))


def _damaged(file: Path) -> BadModelError:
    return BadModelError(f"{file} is damaged, or is not a tokenizer. Download it again.")


def _ids_of(keys: Mapping[str, Any], **tokens: str) -> dict[str, int]:
    return {f"{name}_token_id": keys["tokens"].index(t) for name, t in tokens.items() if t in keys["tokens"]}


def _tekken_special_tokens(content: Mapping[str, Any], version: int) -> list[str]:
    listed, count = content.get("special_tokens"), content["config"]["default_num_special_tokens"]
    if listed is None and version <= 7:
        names = dict(enumerate(_TEKKEN_SPECIAL))
    else:
        names = {entry["rank"]: entry["token_str"] for entry in content["special_tokens"]}
    if not max(names) < count <= _MOST_SPECIAL:
        raise ValueError
    return [names.get(i, f"<SPECIAL_{i}>") for i in range(count)]


def from_tekken(folder: Path) -> Source:
    """The special tokens have the first ids. The file ranks more tokens than the model has."""
    file = folder / "tekken.json"
    content = read_json(file)
    try:
        config = content["config"]
        version = int(config["version"].removeprefix("v"))
        special = _tekken_special_tokens(content, version)
        count = config["default_vocab_size"] - len(special)
        keys = _keys_of_ranks((entry["token_bytes"], entry["rank"]) for entry in content["vocab"][:count])
        pre = PRE_TOKENIZERS["tekken"]._replace(patterns=(config["pattern"],))
        if len(keys["tokens"]) != count:
            raise ValueError
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _damaged(file) from None
    keys["tokens"][:0] = special
    keys["token_type"][:0] = [TokenType.CONTROL] * len(special)
    keys |= _ids_of(keys, bos="<s>", eos="</s>", unknown="<unk>", padding="<pad>")
    # Mistral builds a chat's prompt in code, so a repository with this file often has no template.
    template = f"{{% set version = {version} %}}" + read_text(Path(__file__).with_name("mistral_chat.jinja"))
    return from_keys(file, keys, template if version in _TEKKEN_CHAT_VERSIONS else None, pre=pre)


def from_tiktoken_model(folder: Path) -> Source:
    """The file holds only ranks. The rest is fixed by the code that Kimi and Moonlight ship beside it."""
    file = folder / "tiktoken.model"
    code = read_json(folder / "tokenizer_config.json").get("auto_map")
    if code and not any(module in str(code) for module in _KIMI_CODE):
        raise UnsupportedError(
            f"{file} is read by code other than Kimi's, which may cut words in another way, so the model takes token "
            "ids but no text. Add a tokenizer.json."
        )
    try:
        keys = keys_of_lines(read_text(file)) | {"pre": "kimi-k2"}
    except ValueError:
        raise _damaged(file) from None
    listed, first = listed_tokens(folder), len(keys["tokens"])
    # A file that was cut at the end of a line looks whole, but its special tokens then lie too far behind it.
    if listed and not first <= min(listed) < first + _KIMI_SPECIAL:
        raise _damaged(file)
    for i in range(first, first + _KIMI_SPECIAL):
        append_token(keys, *listed.get(i, (f"<|reserved_token_{i}|>", TokenType.CONTROL)))
    return from_keys(file, keys | _ids_of(keys, bos="[BOS]", eos="[EOS]"))
