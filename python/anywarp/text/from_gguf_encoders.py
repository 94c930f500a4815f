"""The parts of a tokenizer.json for the two kinds of GGUF vocabulary that encoders have."""

import base64
from collections.abc import Sequence
from typing import Any

from .gguf_vocabulary import SPACE, TokenType, Vocabulary


def _marks(vocabulary: Vocabulary, kind: str, start: Sequence[str], end: Sequence[str]) -> dict[str, Any]:
    """The post-processor. `start` and `end` are spellings to try in turn."""
    first, last = (next((t for t in tokens if t in vocabulary.ids), None) for tokens in (start, end))
    if first is None or last is None:
        raise vocabulary.damaged("tokens", f"a list that has {start[-1]} and {end[-1]}")
    return {"type": kind, "cls": [first, vocabulary.ids[first]], "sep": [last, vocabulary.ids[last]]}


def word_pieces(vocabulary: Vocabulary) -> dict[str, Any]:
    """BERT's. GGUF marks the pieces that start a word, where the library marks those that go on with one."""

    def respell(token: str, index: int) -> str:
        if vocabulary.types[index] != TokenType.NORMAL:
            return token
        if token.startswith(SPACE):
            return token[1:]
        return token if token.startswith("[") and token.endswith("]") else f"##{token}"

    special = vocabulary.special
    lowercase = vocabulary.value("normalizer.lowercase", True)  # as in llama.cpp, for files that do not say
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": vocabulary.value("normalizer.strip_accents", lowercase),
            "lowercase": lowercase,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": _marks(
            vocabulary,
            "BertProcessing",
            [special.get("bos_token", ""), "[CLS]"],
            [special.get("sep_token", ""), "[SEP]"],
        ),
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "vocab": {respell(token, index): index for token, index in vocabulary.ids.items()},
            "unk_token": special.get("unk_token", "[UNK]"),
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }


def unigram(vocabulary: Vocabulary) -> dict[str, Any]:
    """XLM-RoBERTa's."""
    scores = vocabulary.values("scores", int | float, 0.0)
    if TokenType.UNKNOWN not in vocabulary.types:
        raise vocabulary.damaged("token_type", "a list that marks the unknown token")
    normalizers = []
    if vocabulary.value("precompiled_charsmap", []):
        table = bytes(byte % 256 for byte in vocabulary.values("precompiled_charsmap", int))  # they may be signed
        normalizers.append({"type": "Precompiled", "precompiled_charsmap": base64.b64encode(table).decode()})
    scheme = "always" if vocabulary.value("add_space_prefix", True) else "never"
    spaces = {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": scheme, "split": True}
    squeezes = vocabulary.value("remove_extra_whitespaces", False)
    special = vocabulary.special
    marks = _marks(
        vocabulary, "RobertaProcessing", [special.get("bos_token", ""), "<s>"], [special.get("eos_token", ""), "</s>"]
    )
    return {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}] * squeezes + [spaces]},
        "post_processor": marks | {"trim_offsets": False, "add_prefix_space": False},
        "decoder": spaces,
        "model": {
            "type": "Unigram",
            "vocab": list(zip(vocabulary.tokens, map(float, scores), strict=True)),
            "unk_id": vocabulary.types.index(TokenType.UNKNOWN),
        },
    }
