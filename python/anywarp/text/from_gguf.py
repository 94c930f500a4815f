"""A tokenizer.json, special tokens and chat templates, made from a GGUF file's metadata."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import UnsupportedError
from .formats import dsml_template
from .from_gguf_encoders import unigram, word_pieces
from .gguf_vocabulary import GEMMA_4, GEMMA_TURNS, IDS_ONLY, SPACE, WHOLE_DEFINITION, TokenType, Vocabulary
from .pre_tokenizers import BYTE_LEVEL, PRE_TOKENIZERS, PreTokenizer
from .source import Source

TEMPLATE = "tokenizer.chat_template"
_PHI_3_TOKEN = "<|placeholder1|>"  # only its vocabulary has this
# The control tokens that Mistral's templates write text after.
_MISTRAL_MARKS = ("<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[TOOL_CALLS]", "[TOOL_RESULTS]")


def _added_tokens(vocabulary: Vocabulary) -> list[dict[str, Any]]:
    kinds = (TokenType.UNKNOWN, TokenType.CONTROL, TokenType.USER_DEFINED)
    flags = dict.fromkeys(("single_word", "lstrip"), False)
    strips = _PHI_3_TOKEN in vocabulary.ids  # its tokens swallow the whitespace after them, which GGUF has no key for
    return [
        {
            "id": i,
            "content": token,
            "special": kind != TokenType.USER_DEFINED,
            "normalized": i in vocabulary.spaced,
            "rstrip": strips and token not in ("<unk>", "<s>", "<|endoftext|>"),
            **flags,
        }
        for i, (token, kind) in enumerate(zip(vocabulary.tokens, vocabulary.types, strict=True))
        if kind in kinds and vocabulary.ids.get(token) == i
    ]


def _post_processor(vocabulary: Vocabulary, adds_bos: bool) -> dict[str, Any]:
    def added(name: str, default: bool) -> list[str]:
        token = vocabulary.special.get(name, "")
        return [token] if vocabulary.value(f"add_{name}", default) and token in vocabulary.ids else []

    def place(kind: str, names: Sequence[str]) -> list[object]:
        return [{kind: {"id": name, "type_id": 0}} for name in names]

    before, after = added("bos_token", adds_bos), added("eos_token", False)
    if vocabulary.model == GEMMA_4:  # early files say that it needs none
        before = [token for token in ("<bos>",) if token in vocabulary.ids]
    if vocabulary.marks_start:
        before = [token for token in ("[gMASK]", "<sop>") if token in vocabulary.ids]
    single = place("SpecialToken", before) + place("Sequence", ["A"]) + place("SpecialToken", after)
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": single + place("Sequence", ["B"]),
        "special_tokens": {t: {"id": t, "ids": [vocabulary.ids[t]], "tokens": [t]} for t in before + after},
    }


def _named_pre_tokenizer(vocabulary: Vocabulary) -> PreTokenizer:
    name = vocabulary.value("pre", "")
    if name not in PRE_TOKENIZERS:
        problem = f"has the pre-tokenizer {name!r}, which is not supported" if name else "names no pre-tokenizer"
        raise UnsupportedError(
            f"{vocabulary.file} {problem}. {IDS_ONLY} The supported ones are {', '.join(sorted(PRE_TOKENIZERS))}."
        )
    return PRE_TOKENIZERS[name]


def _byte_level(vocabulary: Vocabulary, pre: PreTokenizer) -> dict[str, Any]:
    merges = vocabulary.values("merges", str)
    return {
        "normalizer": {"type": "NFC"} if pre.composes else None,
        "pre_tokenizer": pre.definition(),
        "post_processor": _post_processor(vocabulary, pre.adds_bos),
        "decoder": BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": vocabulary.ids, "merges": merges, "ignore_merges": pre.keeps_words},
    }


def _merges_by_score(vocabulary: Vocabulary) -> list[str]:
    """SentencePiece joins the two neighbours that make the piece with the best score, and of equals the leftmost."""
    scores = vocabulary.values("scores", int | float, 0.0)
    pieces = {t: i for t, i in vocabulary.ids.items() if vocabulary.types[i] == TokenType.NORMAL and " " not in t}
    if len({scores[i] for i in pieces.values()}) == 1:  # converted from a tokenizer.json, whose ids have that order
        scores = [-i for i in range(len(scores))]
    # Runs of spaces share one score. Taking the longest left side first makes such a run grow from its left end.
    ranked = sorted(
        (-scores[i], -cut, i, f"{piece[:cut]} {piece[cut:]}")
        for piece, i in pieces.items()
        for cut in range(1, len(piece))
        if piece[:cut] in pieces and piece[cut:] in pieces
    )
    return [merge for *_, merge in ranked]


def _sentencepiece(vocabulary: Vocabulary, merges: list[str]) -> dict[str, Any]:
    encoding: list[object] = [{"type": "Replace", "pattern": {"String": " "}, "content": SPACE}]
    decoding: list[object] = [
        {"type": "Replace", "pattern": {"String": SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if vocabulary.adds_space:
        encoding.insert(0, {"type": "Prepend", "prepend": SPACE})
        decoding.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    if vocabulary.value("remove_extra_whitespaces", False):
        encoding[:0] = [
            {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}
            for pattern, content in ((" +", " "), (r"\A | \z", ""))
        ]
    return {
        "normalizer": {"type": "Sequence", "normalizers": encoding},
        "pre_tokenizer": None,
        "post_processor": _post_processor(vocabulary, adds_bos=True),
        "decoder": {"type": "Sequence", "decoders": decoding},
        "model": {
            "type": "BPE",
            "vocab": vocabulary.ids,
            "merges": merges,
            "unk_token": vocabulary.special.get("unk_token"),
            "fuse_unk": True,
            "byte_fallback": True,
        },
    }


def _definition(vocabulary: Vocabulary, pre: PreTokenizer | None) -> str:
    if vocabulary.model == "gpt2":
        parts = _byte_level(vocabulary, pre or _named_pre_tokenizer(vocabulary))
    elif vocabulary.model == "llama":
        parts = _sentencepiece(vocabulary, _merges_by_score(vocabulary))
    elif vocabulary.model == GEMMA_4:
        parts = _sentencepiece(vocabulary, vocabulary.values("merges", str))
    elif vocabulary.model in ("bert", "t5"):
        parts = (word_pieces if vocabulary.model == "bert" else unigram)(vocabulary)
    else:
        raise UnsupportedError(
            f"{vocabulary.file} has a tokenizer of the kind {vocabulary.model!r}; only gpt2 (byte-level BPE), "
            f"llama and t5 (SentencePiece), bert (WordPiece) and {GEMMA_4} are supported. {IDS_ONLY}"
        )
    return json.dumps({"version": "1.0", "added_tokens": _added_tokens(vocabulary), **parts}, ensure_ascii=False)


def _templates(metadata: Mapping[str, Any]) -> dict[str, str]:
    ours = dsml_template({"model_type": metadata.get("general.architecture")})
    return ({"default": ours} if ours else {}) | {
        key.removeprefix(TEMPLATE).removeprefix(".") or "default": text
        for key, text in metadata.items()
        if (key == TEMPLATE or key.startswith(f"{TEMPLATE}.")) and isinstance(text, str)
    }


def _without_double_spaces(template: str, vocabulary: Vocabulary) -> str:
    """This tokenizer puts a space after each control token. Mistral's later templates write that space themselves."""
    marks = (mark for mark in _MISTRAL_MARKS if mark in vocabulary.ids)
    opening = "{% filter string" + "".join(f" | replace('{mark} ', '{mark}')" for mark in marks) + " +%}"
    if "[INST]" not in template or template.startswith(opening):
        return template
    return opening + template.removesuffix("\n") + "{% endfilter %}"


def from_gguf(
    file: Path,
    metadata: Mapping[str, Any],
    templates: Callable[[], dict[str, str]] | None = None,
    marks_start: bool = False,
    pre: PreTokenizer | None = None,
) -> Source:
    """`templates` and `pre` replace the file's. With `marks_start`, a text begins as GLM's do."""
    vocabulary = Vocabulary(file, metadata, marks_start)
    read = templates or _templates(metadata).copy

    def adapt(template: str) -> str:
        if vocabulary.is_chatglm:
            return template.replace("[gMASK]sop", "[gMASK]<sop>")
        if vocabulary.adds_space and WHOLE_DEFINITION not in metadata:
            return _without_double_spaces(template, vocabulary)
        return template

    return Source(
        where=file,
        files=str(file),
        definition=metadata.get(WHOLE_DEFINITION) or _definition(vocabulary, pre),
        added_tokens={},
        special_tokens=vocabulary.special,
        templates=lambda: {name: adapt(text) for name, text in read().items()},
        turn_ends=("<|user|>", "<|observation|>") if vocabulary.marks_start else GEMMA_TURNS[1:],
    )
