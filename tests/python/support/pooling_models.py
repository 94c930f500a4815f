"""Embedders and rerankers: trained ones, and small random ones. After a change, run make_pooling_expected.py."""

import dataclasses
import json
import string
import zlib
from pathlib import Path

import numpy as np

from .checkpoint import round_to_16_bits, write_checkpoint
from .random_models import RANDOM_MODELS
from .texts import TOY_TOKENIZERS, TOY_VOCAB

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"

QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin has about 3.7 million inhabitants.",
    "",
    "The quick brown fox jumped over the café's naïve dog, and then it slept until the next morning came.",
    "柏林是德国的首都 🎉 Берлин",
    "  Berlin is known\tfor its\r\nmuseums ",
    "a",
]
LONG_TEXT = "Berlin lies on the river Spree. " * 90  # beyond every context here
PROMPTS = {"query": "Instruct: find it\nQuery:", "document": ""}

_FLAGS = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
_HIDDEN, _HEADS, _WIDTH, _POSITIONS = 96, 4, 160, 128
_PIECES = [*string.ascii_lowercase, *string.digits, *["berlin", "the", "in", "has", "is", "ed", "ing", "er"]]


def download(name):
    from huggingface_hub import snapshot_download

    wanted = ["config*.json", "model*.safetensors", "modules.json", "sentence*.json", "*token*.json", "1_Pooling/*"]
    return Path(snapshot_download(name, allow_patterns=wanted))


def write_json(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
    return folder


def modules(*kinds):
    """A modules.json."""
    paths = ["", *(f"{i}_{kind}" for i, kind in enumerate(kinds, 1))]
    types = [f"sentence_transformers.models.{kind}" for kind in ("Transformer", *kinds)]
    types = [kind.replace("models.LogitScore", "cross_encoder.modules.logit_score.LogitScore") for kind in types]
    return [{"idx": i, "name": str(i), "path": paths[i], "type": kind} for i, kind in enumerate(types)]


def _tokenizer(specials, vocab, parts, **config):
    added = [{"id": vocab.index(token), "content": token, "special": True, **_FLAGS} for token in specials]
    return {
        "tokenizer.json": {"version": "1.0", "added_tokens": added, **parts},
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", **config},
    }


def _word_pieces():
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    vocab = [*specials, *_PIECES, *".,?'[]", *(f"##{piece}" for piece in _PIECES)]
    model = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    cleaning = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    parts = {
        "normalizer": {"type": "BertNormalizer", **cleaning},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {"type": "WordPiece", "vocab": {token: i for i, token in enumerate(vocab)}, **model},
    }
    inputs = ["input_ids", "token_type_ids", "attention_mask"]
    return _tokenizer(specials, vocab, parts, pad_token="[PAD]", unk_token="[UNK]", model_input_names=inputs)


def _unigram():
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    vocab = [*specials, "▁", *_PIECES, *".,?'<>/", *(f"▁{piece}" for piece in _PIECES)]
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    marks = {"cls": ["<s>", 0], "sep": ["</s>", 2], "trim_offsets": False, "add_prefix_space": False}
    scored = [[token, 0.0 if token in specials else -3 - i / 64] for i, token in enumerate(vocab)]
    parts = {
        "normalizer": None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, spaces]},
        "post_processor": {"type": "RobertaProcessing", **marks},
        "decoder": spaces,
        "model": {"type": "Unigram", "vocab": scored, "unk_id": 3},
    }
    return _tokenizer(specials, vocab, parts, pad_token="<pad>", model_max_length=_POSITIONS)


def _byte_level(adds_end):
    alphabet, merges, parts = TOY_TOKENIZERS["byte-level"]()
    specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"]
    vocab = [*specials, *alphabet, *(merge.replace(" ", "") for merge in merges)]
    single = [
        {"Sequence": {"id": "A", "type_id": 0}},
        *[{"SpecialToken": {"id": specials[0], "type_id": 0}}] * adds_end,
    ]
    parts |= {
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {specials[0]: {"id": specials[0], "ids": [0], "tokens": specials[:1]}},
        },
        "model": {"type": "BPE", "vocab": {token: i for i, token in enumerate(vocab)}, "merges": merges},
    }
    return _tokenizer(specials, vocab, parts, pad_token=specials[0], padding_side="left")


def encoder_tensors(family, reranks):
    random, tensors = np.random.RandomState(zlib.crc32(family.encode())), {}
    is_bert = family == "bert"
    holder = ("bert." if is_bert else "roberta.") if reranks else ""

    def linear(name, rows, cols, scale=1.0):
        tensors[f"{name}.weight"] = random.normal(0, scale / cols**0.5, (rows, cols))
        tensors[f"{name}.bias"] = random.normal(0, 0.4, rows)

    def norm(name):
        tensors[f"{name}.LayerNorm.weight"] = random.uniform(0.5, 1.5, _HIDDEN)
        tensors[f"{name}.LayerNorm.bias"] = random.normal(0, 0.2, _HIDDEN)

    tables = {"word": 110, "position": _POSITIONS + 2 * (not is_bert), "token_type": 1 + is_bert}
    for name, rows in tables.items():
        tensors[f"{holder}embeddings.{name}_embeddings.weight"] = random.normal(0, 0.5, (rows, _HIDDEN))
    norm(f"{holder}embeddings")
    for layer in (f"{holder}encoder.layer.{i}" for i in range(2)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            linear(f"{layer}.attention.{name}", _HIDDEN, _HIDDEN, 1.3)
        norm(f"{layer}.attention.output")
        linear(f"{layer}.intermediate.dense", _WIDTH, _HIDDEN)
        linear(f"{layer}.output.dense", _HIDDEN, _WIDTH)
        norm(f"{layer}.output")
    linear(f"{holder}pooler.dense" if is_bert or not reranks else "classifier.dense", _HIDDEN, _HIDDEN)
    if reranks:
        linear("classifier" if is_bert else "classifier.out_proj", 1, _HIDDEN, 2.0)
    return {name: round_to_16_bits(tensor) for name, tensor in tensors.items()}


def encoder_config(family, reranks):
    is_bert = family == "bert"
    kind = ("Bert" if is_bert else "XLMRoberta") + ("ForSequenceClassification" if reranks else "Model")
    return {
        "architectures": [kind],
        "model_type": family,
        "hidden_act": "gelu",
        "hidden_size": _HIDDEN,
        "intermediate_size": _WIDTH,
        "num_attention_heads": _HEADS,
        "num_hidden_layers": 2,
        "max_position_embeddings": _POSITIONS + 2 * (not is_bert),
        "layer_norm_eps": 1e-5,
        "type_vocab_size": 1 + is_bert,
        "pad_token_id": int(not is_bert),
        "vocab_size": 110,
        **({"id2label": {"0": "LABEL_0"}} if reranks else {}),
    }


def _encoder(folder, family, reranks):
    write_checkpoint(folder, encoder_config(family, reranks), encoder_tensors(family, reranks), "F32")
    write_json(folder, _word_pieces() if family == "bert" else _unigram())
    if reranks:
        return folder
    # BERT's files are as older versions of sentence-transformers write them.
    mode = {"pooling_mode_mean_tokens": True} if family == "bert" else {"pooling_mode": "cls"}
    pooling = {"word_embedding_dimension": _HIDDEN, **mode}
    return write_json(folder, {"modules.json": modules("Pooling", "Normalize"), "1_Pooling/config.json": pooling})


QWEN3 = dataclasses.replace(
    RANDOM_MODELS["qwen3"],
    vocab=TOY_VOCAB,
    storage="F32",
    shards=1,
    tied=False,
    has_lm_head=True,
    extra={"max_position_embeddings": 512},
)
YES, NO = 290, 7


def _qwen3_embedder(folder):
    """As published: without an output matrix, and without "model." before its tensors."""
    tensors = {name.removeprefix("model."): t for name, t in QWEN3.tensors().items() if name.startswith("model.")}
    write_checkpoint(folder, QWEN3.config(), tensors, "F32")
    files = {
        "modules.json": modules("Pooling", "Normalize"),
        "1_Pooling/config.json": {"word_embedding_dimension": QWEN3.hidden, "pooling_mode_lasttoken": True},
        "config_sentence_transformers.json": {"prompts": PROMPTS, "default_prompt_name": None},
    }
    return write_json(folder, files | _byte_level(adds_end=True))


def _qwen3_reranker(folder):
    files = {
        "modules.json": modules("LogitScore"),
        "1_LogitScore/config.json": {"true_token_id": YES, "false_token_id": NO},
    }
    return write_json(QWEN3.write(folder), files | _byte_level(adds_end=False))


def qwen3_prompt(query, document, instruction=None):
    """As in Qwen3-Reranker's model card."""
    system = (
        "Judge whether the Document meets the requirements based on the Query and the Instruct provided. Note that the "
        'answer can only be "yes" or "no".'
    )
    instruction = instruction or "Given a web search query, retrieve relevant passages that answer the query"
    user = f"<Instruct>: {instruction}\n<Query>: {query}\n<Document>: {document}"
    turns = f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n{user}<|im_end|>\n"
    return f"{turns}<|im_start|>assistant\n<think>\n\n</think>\n\n"


RANDOM_POOLERS = {
    "bert-embedder": lambda folder: _encoder(folder, "bert", reranks=False),
    "bert-reranker": lambda folder: _encoder(folder, "bert", reranks=True),
    "xlm-roberta-embedder": lambda folder: _encoder(folder, "xlm-roberta", reranks=False),
    "xlm-roberta-reranker": lambda folder: _encoder(folder, "xlm-roberta", reranks=True),
    "qwen3-embedder": _qwen3_embedder,
    "qwen3-reranker": _qwen3_reranker,
}
