"""Hub names, and the folders that the hubs' caches have for them."""

import os
import re
from pathlib import Path

HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w[\w.-]*))?", re.ASCII)  # org/name[:tag]


def is_repository_name(name: str) -> bool:
    return ":" not in name and bool(HUB_NAME.fullmatch(name))


def modelscope_spelling(name: str) -> str:
    """The folder of a model in ModelScope's older caches."""
    return name.replace(".", "___")


def current_snapshot(folder: Path) -> Path | None:
    """The files of a model's folder in either hub's cache, which holds a snapshot for each revision."""
    if os.path.exists(folder / "config.json") or not os.path.isdir(folder / "snapshots"):
        return None
    reference = folder / "refs" / "main"
    current = folder / "snapshots" / (reference.read_text().strip() if reference.is_file() else "master")
    if current.is_dir():
        return current
    snapshots = list(folder.glob("snapshots/*"))
    return snapshots[0] if len(snapshots) == 1 else None
