"""A tokenizer as the metadata of a GGUF file."""

import json
import logging
import re
from collections.abc import Mapping
from typing import Any

from ..errors import BadModelError, UnsupportedError
from .from_gguf import TEMPLATE, from_gguf
from .gguf_vocabulary import GEMMA_4, SPACE, SPECIAL_KEYS, WHOLE_DEFINITION, TokenType
from .pre_tokenizers import name_of
from .tokenizer import Tokenizer

# Texts on which tokenizers that are nearly the same part ways.
_PROBES = [
    "It's the 12345th test; I'LL pay $3.14!\r\n\r\n\tdef f(x):\n        return x  # ok \n",
    " a  b" + " " * 37 + "c",
    "你好, 世界。こんにちは 한국어 привет \U0001f469\u200d\U0001f4bb cafe\u0301 \ufb01 \uff21\u00a0",
]


def _whole_definition(tokenizer: Tokenizer) -> dict[str, Any]:
    """tokenizer.json, with the tokens that only tokenizer_config.json has."""
    definition: dict[str, Any] = json.loads(tokenizer.source.definition)
    added = {token["id"]: token for token in definition.get("added_tokens", [])}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    for key, token in tokenizer.source.added_tokens.items():
        if tokenizer.spelling(int(key)) == token["content"]:
            added[int(key)] = {"id": int(key), "content": token["content"], **{f: token.get(f, False) for f in flags}}
    return definition | {"added_tokens": [added[i] for i in sorted(added)]}


def _token_keys(definition: Mapping[str, Any], vocab_size: int) -> dict[str, Any]:
    model = definition["model"]
    known = {i: (token, TokenType.NORMAL) for token, i in model["vocab"].items()}
    if model.get("byte_fallback"):
        known |= {i: (t, TokenType.BYTE) for t, i in model["vocab"].items() if re.fullmatch("<0x[0-9A-F]{2}>", t)}
    for token in definition["added_tokens"]:
        known[token["id"]] = (token["content"], TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED)
    tokens, types = zip(*(known.get(i) or (f"[PAD{i}]", TokenType.UNUSED) for i in range(vocab_size)), strict=True)
    return {"tokens": list(tokens), "token_type": list(types)}


def _merges(definition: Mapping[str, Any]) -> list[str]:
    return [merge if isinstance(merge, str) else " ".join(merge) for merge in definition["model"]["merges"]]


def _sentencepiece_keys(tokenizer: Tokenizer, definition: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    """A piece's score is minus the rank of the first merge that makes it."""
    merges = _merges(definition)
    ranks = {merge.replace(" ", ""): rank for rank, merge in reversed(list(enumerate(merges)))}
    first = tokenizer.spelling(tokenizer.encode("a", add_special_tokens=False)[0]) or ""
    adds_space, tokens = first.startswith(SPACE), keys["tokens"]
    # llama.cpp looks for user-defined tokens in the text as it was typed, where Gemma's runs of spaces are spaces.
    as_typed = [not adds_space and kind == TokenType.USER_DEFINED for kind in keys["token_type"]]
    return {
        "tokens": [t.replace(SPACE, " ") if respell else t for t, respell in zip(tokens, as_typed, strict=True)],
        "model": "llama",
        "pre": "default",
        "scores": [-float(ranks.get(token, len(merges))) for token in tokens],
        "add_space_prefix": adds_space,
    }


def _special_keys(tokenizer: Tokenizer, vocab_size: int) -> dict[str, Any]:
    ids = {key: tokenizer.special_id(name) for name, key in SPECIAL_KEYS.items()}
    framed, bare = tokenizer.encode("a"), tokenizer.encode("a", add_special_tokens=False)
    return {key: i for key, i in ids.items() if i is not None and i < vocab_size} | {
        "tokenizer.ggml.add_bos_token": framed[:1] == [tokenizer.bos_token_id] != bare[:1],
        "tokenizer.ggml.add_eos_token": framed[-1:] == [tokenizer.eos_token_id] != bare[-1:],
    }


def _template_keys(templates: Mapping[str, str]) -> dict[str, Any]:
    named = {re.sub("[^A-Za-z0-9]", "_", str(name)): text for name, text in templates.items() if name != "default"}
    keys: dict[str, Any] = {f"{TEMPLATE}.{name}": text for name, text in named.items()}
    if named:
        keys["tokenizer.chat_templates"] = list(named)
    return keys | ({TEMPLATE: templates["default"]} if "default" in templates else {})


def _gives_the_same_ids(tokenizer: Tokenizer, metadata: Mapping[str, Any], added: list[dict[str, Any]]) -> bool:
    try:
        rebuilt = Tokenizer(from_gguf(tokenizer.source.where, metadata))
    except (BadModelError, UnsupportedError):
        return False
    around_added = "".join(f"a {token['content']} b{token['content']}\n" for token in added)
    if rebuilt.source.templates().get("default") != tokenizer.source.templates().get("default"):
        return False
    return all(rebuilt.encode(text) == tokenizer.encode(text) for text in (*_PROBES, around_added))


def require_writable(tokenizer: Tokenizer) -> None:
    where = tokenizer.source.where
    if (kind := json.loads(tokenizer.source.definition)["model"].get("type", "BPE")) != "BPE":
        raise UnsupportedError(
            f"The tokenizer in {where} is {kind}, but only BPE can be written as GGUF. Use --quantize when you run "
            "the model instead."
        )


def to_gguf(tokenizer: Tokenizer, vocab_size: int) -> dict[str, Any]:
    """Where GGUF's own keys cannot give exactly the same ids, the whole tokenizer.json goes in beside them."""
    require_writable(tokenizer)
    where, definition = tokenizer.source.where, _whole_definition(tokenizer)
    keys = _token_keys(definition, vocab_size)
    if definition["model"].get("byte_fallback") and tokenizer.token_id("<|turn>") is not None:
        keys |= {"model": GEMMA_4, "merges": _merges(definition), "add_space_prefix": False}
        exact = True
    elif definition["model"].get("byte_fallback"):
        keys |= _sentencepiece_keys(tokenizer, definition, keys)
        exact = True
    else:
        name, exact = name_of(definition)
        keys |= {"model": "gpt2", "merges": _merges(definition)} | ({"pre": name} if name else {})
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    metadata |= _special_keys(tokenizer, vocab_size) | _template_keys(tokenizer.source.templates())
    if not exact or not _gives_the_same_ids(tokenizer, metadata, definition["added_tokens"]):
        metadata[WHOLE_DEFINITION] = json.dumps(definition, ensure_ascii=False, separators=(",", ":"))
        logging.getLogger("anywarp").warning(
            "GGUF's keys cannot describe the tokenizer in %s exactly, so its tokenizer.json goes into the file too. "
            "anywarp will give the same token ids as before; llama.cpp may give others for some texts.",
            where,
        )
    return metadata
