"""The tokenizer of a folder that has only a tokenizer.model: SentencePiece's, or the list of ranks of GLM-4."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._files import read_json, read_text
from ..errors import BadModelError, UnsupportedError
from .from_ranks import keys_of_lines
from .gguf_vocabulary import CHATGLM_PIECES, TokenType
from .source import Source
from .vocabulary_keys import append_token, from_keys

# ChatGLM's code appends these to its vocabulary.
_CHATGLM2_TOKENS = ("[MASK]", "[gMASK]", "[sMASK]", "sop", "eop")
_CHATGLM3_TOKENS = (*_CHATGLM2_TOKENS, "<|system|>", "<|user|>", "<|assistant|>", "<|observation|>")
# ChatGLM2 is older than templates. Its prompt numbers the rounds, and is one text to its tokenizer.
_CHATGLM2_TEMPLATE = (
    "[gMASK]sop{% set turn = namespace(round=0) %}{% for message in messages %}"
    "{% if message.role == 'user' %}{% set turn.round = turn.round + 1 %}"
    "{{ '[Round %d]\\n\\n\u95ee\uff1a%s\\n\\n\u7b54\uff1a' % (turn.round, message.content) }}"
    "{% else %}{{ message.content + '\\n\\n' }}{% endif %}{% endfor %}"
)
_MOST_BYTES = 64 << 20
_BPE = 2  # of SentencePiece's model types
_TIKTOKEN_START = b"IQ== 0"  # "!" has the first rank


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Of a protocol buffer: numbers and values. SentencePiece's library does not tell of types or normalisation."""
    at = 0

    def varint() -> int:
        nonlocal at
        value = 0
        for shift in range(0, 70, 7):
            at += 1
            value |= (message[at - 1] & 127) << shift
            if message[at - 1] < 128:
                return value
        raise ValueError

    while at < len(message):
        number, wire_type = divmod(varint(), 8)
        if wire_type == 0:
            yield number, varint()
            continue
        size = varint() if wire_type == 2 else {1: 8, 5: 4}[wire_type]
        at += size
        if at > len(message):
            raise ValueError
        yield number, message[at - size : at]


def _sentencepiece_keys(file: Path, content: bytes) -> dict[str, Any]:
    """Numbers are those of sentencepiece_model.proto."""
    fields = list(_fields(content))
    pieces = [dict(_fields(value)) for number, value in fields if number == 1]
    trainer, normalizer = (dict(_fields(dict(fields)[number])) for number in (2, 3))
    if trainer.get(3) != _BPE or normalizer.get(2):
        raise UnsupportedError(
            f"{file} is not BPE, or normalises its text, so the model takes token ids but no text. Write a "
            "tokenizer.json with transformers' AutoTokenizer and save_pretrained()."
        )
    return {
        "model": "llama",
        "tokens": [piece[1].decode() for piece in pieces],
        "scores": [struct.unpack("<f", piece.get(2, bytes(4)))[0] for piece in pieces],
        "token_type": [int(piece.get(3, TokenType.NORMAL)) for piece in pieces],  # GGUF took its numbers from here
        "add_space_prefix": bool(normalizer.get(3, True)),
        "remove_extra_whitespaces": bool(normalizer.get(4, True)),
        "unknown_token_id": trainer.get(40, 0),
        "bos_token_id": trainer.get(41, 1),
        "eos_token_id": trainer.get(42, 2),
    }


def _read_keys(file: Path, is_chatglm: bool) -> dict[str, Any]:
    try:
        with file.open("rb") as opened:
            content = opened.read(_MOST_BYTES)
    except OSError as error:
        raise BadModelError(f"Cannot read {file}: {error.strerror}.") from None
    try:
        if not content.removeprefix(b"\xef\xbb\xbf").startswith((_TIKTOKEN_START, b"version https://git-lfs")):
            return _sentencepiece_keys(file, content)
        text = read_text(file)
        if not is_chatglm:
            raise UnsupportedError(f"{file} does not say how to cut a text into words. Add the model's tokenizer.json.")
        return keys_of_lines(text) | {"pre": "glm4"}
    except (ValueError, LookupError, TypeError, AttributeError, struct.error):
        raise BadModelError(f"{file} is damaged, or is not a tokenizer. Download it again.") from None


def from_tokenizer_model(folder: Path) -> Source:
    file = folder / "tokenizer.model"
    model = read_json(folder / "config.json")
    is_chatglm, is_chatglm2 = model.get("model_type") == "chatglm", "chatglm2" in str(model.get("_name_or_path"))
    keys = _read_keys(file, is_chatglm)
    if is_chatglm and keys["model"] == "llama":
        keys["pre"] = CHATGLM_PIECES
        for token in _CHATGLM2_TOKENS if is_chatglm2 else _CHATGLM3_TOKENS:
            append_token(keys, token, TokenType.CONTROL)
    return from_keys(file, keys, _CHATGLM2_TEMPLATE if is_chatglm2 else None, marks_start=is_chatglm)
