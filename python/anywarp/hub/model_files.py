"""Which of a repository's files the engine and the tokenizer read, for safetensors weights."""

import re
from collections.abc import Collection
from pathlib import Path

from .._files import read_json
from ..errors import BadModelError
from ..text.source import TOKENIZER_FILES

CONFIG = "config.json"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = ADAPTER = ("adapter_config.json", "adapter_model.safetensors")
_QUANTIZATION = ("quantize_config.json", "quant_config.json", "hf_quant_config.json", "quant_model_description.json")
IMAGE_SETTINGS = ("preprocessor_config.json", "processor_config.json")
_POOLING = ("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json")
_SETTINGS = {CONFIG, "generation_config.json", *_QUANTIZATION, *_POOLING}
_MODULE = re.compile(r"\d+_\w+/config\.json")  # of sentence-transformers, such as 1_Pooling
_TEXT = re.compile(
    r"(tokenizer_config|special_tokens_map|added_tokens|chat_template)\.json"
    r"|(chat_template|additional_chat_templates/[^/]+)\.jinja"
)
_WEIGHTS = re.compile(r"[^/.][^/]*\.safetensors")
_INDEX = re.compile(r"[^/.][^/]*\.safetensors\.index\.json")
_USUAL_WEIGHTS, _USUAL_INDEX = "model.safetensors", "model.safetensors.index.json"


def is_read(file: str) -> bool:
    """Whether a file of this name, lying in a model's folder, can change what is loaded."""
    return file in (*_SETTINGS, *IMAGE_SETTINGS, *TOKENIZER_FILES, *ADAPTER) or any(
        p.fullmatch(file) for p in (_MODULE, _TEXT, _WEIGHTS, _INDEX)
    )


def is_weights(file: str) -> bool:
    return bool(_WEIGHTS.fullmatch(file)) and not file.startswith("adapter_model")


def settings_files(files: Collection[str]) -> set[str]:
    return {file for file in files if file in _SETTINGS or _MODULE.fullmatch(file)}


def small_files(files: Collection[str]) -> set[str]:
    """All that is read, but for weights."""
    tokenizer = [file for file in TOKENIZER_FILES if file in files][:1]
    return {*settings_files(files), *tokenizer, *filter(_TEXT.fullmatch, files), *_indexes(files)} | (
        {ADAPTER_CONFIG, *IMAGE_SETTINGS} & set(files)
    )


def _indexes(files: Collection[str]) -> list[str]:
    if _USUAL_WEIGHTS in files:
        return []
    return [_USUAL_INDEX] if _USUAL_INDEX in files else list(filter(_INDEX.fullmatch, files))


def weight_files(files: Collection[str], folder: Path) -> set[str]:
    """One copy of the weights, as repositories often hold two, and the adapter. `folder` holds the small files."""
    weights = {ADAPTER_WEIGHTS} if ADAPTER_CONFIG in files else set()
    if _USUAL_WEIGHTS in files:
        return weights | {_USUAL_WEIGHTS}
    if _USUAL_INDEX not in files:
        for file in filter(is_weights, files):
            weights |= _with_other_shards(file)
    for index in _indexes(files):
        shards = read_json(folder / index).get("weight_map")
        if not isinstance(shards, dict) or not shards or not all(isinstance(s, str) for s in shards.values()):
            raise BadModelError(f"{folder / index} does not give each tensor's file. Choose another repository.")
        weights.update(shards.values())
    return weights


def _with_other_shards(file: str) -> set[str]:
    shard = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.safetensors", file)
    count = int(shard[2]) if shard else 0
    return {file, *(f"{shard[1]}-{i + 1:05}-of-{count:05}.safetensors" for i in range(count) if shard)}
