"""What a tokenizer is made from, and how a Hugging Face folder gives it."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._files import read_json, read_text
from ..errors import BadModelError
from .formats import dsml_template

# Of several in one folder, the first is read.
TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "tekken.json", "tiktoken.model")


@dataclass(frozen=True)
class Source:
    where: Path  # the folder or the GGUF file
    files: str  # for messages
    definition: str  # the text of a tokenizer.json
    added_tokens: Mapping[str, Any]  # by id: tokens that the definition may lack
    special_tokens: dict[str, str]  # bos_token, eos_token and the like
    templates: Callable[[], dict[str, str]]  # by name; read late, so that a faulty one spoils only chats
    turn_ends: tuple[str, ...] = ()  # tokens that end an answer, although no config lists them


def tokenizer_file(folder: Path) -> str | None:
    return next((name for name in TOKENIZER_FILES if os.path.lexists(folder / name)), None)


def has_tokenizer(folder: Path) -> bool:
    return tokenizer_file(folder) is not None


def from_folder(folder: Path) -> Source:
    if not has_tokenizer(folder):
        raise BadModelError(
            f"{folder} has no {', '.join(TOKENIZER_FILES[:-1])} or {TOKENIZER_FILES[-1]}, so the model takes token "
            "ids but no text. Add the one that its publisher gives, or write a tokenizer.json into the model's folder "
            "with transformers' AutoTokenizer and save_pretrained()."
        )
    config = read_json(folder / "tokenizer_config.json")
    return Source(
        where=folder,
        files=f"{folder / 'tokenizer.json'} and the tokenizer_config.json beside it",
        definition=read_text(folder / "tokenizer.json"),
        added_tokens=config.get("added_tokens_decoder", {}),
        special_tokens=special_tokens_in(folder, config),
        templates=functools.partial(templates_in, folder, config),
    )


def special_tokens_in(folder: Path, config: Mapping[str, Any]) -> dict[str, str]:
    """From where transformers takes them."""
    entries = dict(config)
    if "added_tokens_decoder" not in config:
        entries |= read_json(folder / "special_tokens_map.json")
    if isinstance(extra := entries.get("extra_special_tokens"), dict):
        entries |= extra
    texts = {name: entry.get("content") if isinstance(entry, dict) else entry for name, entry in entries.items()}
    return {name: text for name, text in texts.items() if name.endswith("_token") and isinstance(text, str)}


def templates_in(folder: Path, config: Mapping[str, Any]) -> dict[str, str]:
    """Files of their own win over the entry in tokenizer_config.json."""
    files = {path.stem: path for path in folder.glob("additional_chat_templates/*.jinja")}
    if os.path.lexists(folder / "chat_template.jinja"):
        files["default"] = folder / "chat_template.jinja"
    if files:
        return {name: read_text(path) for name, path in files.items()}
    entry = config.get("chat_template") or read_json(folder / "chat_template.json").get("chat_template")
    entry = entry or dsml_template(read_json(folder / "config.json")) or {}
    if isinstance(entry, str):
        return {"default": entry}
    if isinstance(entry, list) and all(isinstance(item, dict) for item in entry):
        entry = {item.get("name"): item.get("template") for item in entry}
    if not isinstance(entry, dict) or not all(isinstance(source, str) for source in entry.values()):
        raise BadModelError(f"The chat_template entry in {folder} is neither a template nor a list of named ones.")
    return entry
