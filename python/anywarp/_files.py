"""A model's small files, however they were saved."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from .errors import BadModelError


def folder_of(model: Path) -> Path:
    return model.parent if model.is_file() else model


def is_gguf(path: Path) -> bool:
    """By its first bytes too, since other programs' stores name files by their hash."""
    if not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.read(4) == b"GGUF":
            return True
    return path.suffix == ".gguf"


def read_text(path: Path) -> str:
    if path.is_symlink() and not path.exists():
        raise BadModelError(f"{path} is a link to a missing file. Copy models out of a hub's cache with `cp -rL`.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadModelError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise BadModelError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from None
    if text.startswith("version https://git-lfs"):
        raise BadModelError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its folder.")
    return text


def read_json(path: Path) -> dict[str, Any]:
    """The file's object, which is empty if there is no such file."""
    if not os.path.lexists(path):
        return {}
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise BadModelError(f"{path} is not valid JSON ({error}). Correct it, or download it again.") from None
    if not isinstance(content, dict):
        raise BadModelError(f"{path} does not hold a JSON object. Download it again.")
    return content
