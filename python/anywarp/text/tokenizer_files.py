"""The reader for each file that a folder may keep its tokenizer in."""

from pathlib import Path

from .from_ranks import from_tekken, from_tiktoken_model
from .from_tokenizer_model import from_tokenizer_model
from .source import Source, from_folder, tokenizer_file

_READERS = {"tokenizer.model": from_tokenizer_model, "tekken.json": from_tekken, "tiktoken.model": from_tiktoken_model}


def from_files(folder: Path) -> Source:
    return _READERS.get(tokenizer_file(folder) or "", from_folder)(folder)
