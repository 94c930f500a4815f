"""From what a user calls a model to its files on this machine."""

import difflib
import os
import re
from pathlib import Path

from ..errors import BadModelError, HubError, InvalidArgumentError

HUBS = ("huggingface", "modelscope")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w[\w.-]*))?", re.ASCII)


def resolve(model: str | os.PathLike[str], hub: str = "huggingface", *, config_only: bool = False) -> Path:
    """An existing path wins, and needs no network. `org/name[:tag]` is downloaded into the hub's own cache."""
    if hub not in HUBS:
        raise InvalidArgumentError(f"There is no hub {hub!r}. Choose {' or '.join(HUBS)}.")
    if not isinstance(model, str | os.PathLike) or not model:
        raise InvalidArgumentError(f"The model must be a folder or a hub name such as org/name, not {model!r}.")
    path = Path(os.path.expanduser(model))
    for candidate in (path, path.parent / modelscope_spelling(path.name)):
        if os.path.exists(candidate):
            return current_snapshot(candidate) or candidate

    name = _HUB_NAME.fullmatch(model) if isinstance(model, str) else None
    if not name:
        raise BadModelError(f"{_no_such_path(path)} Give a model's folder, a GGUF file or a hub name (org/name).")

    from .download import download, download_gguf
    from .huggingface import HuggingFace
    from .modelscope import ModelScope

    repository = ModelScope(name[1]) if hub == "modelscope" else HuggingFace(name[1])
    try:
        return download_gguf(repository, name[2]) if name[2] else download(repository, config_only)
    except HubError as error:
        if path.parent.is_dir():
            raise BadModelError(f"{_no_such_path(path)} It was also tried as a hub name: {error}") from None
        raise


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


def _no_such_path(path: Path) -> str:
    try:
        similar = difflib.get_close_matches(path.name, os.listdir(path.parent), n=1)
    except (OSError, ValueError):
        similar = []
    return f"There is no file or folder {path}." + (f" Did you mean {path.parent / similar[0]}?" if similar else "")
