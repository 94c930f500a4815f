"""From what a user calls a model to its files on this machine."""

import difflib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..errors import BadModelError, HubError, InvalidArgumentError
from ..options import without_config
from .names import HUB_NAME, current_snapshot, modelscope_spelling
from .repository import Check, Repository

HUBS = ("huggingface", "modelscope")


def resolve(
    model: str | os.PathLike[str],
    hub: str = "huggingface",
    *,
    config_only: bool = False,
    check: Check | None = None,
    options: Mapping[str, Any] | None = None,
) -> Path:
    """An existing path wins, and needs no network. `org/name[:tag]` is downloaded into the hub's own cache.

    Before weights are downloaded, `check` gets a path that has the tokenizer but perhaps no weights. It may raise, to
    refuse the model. The config is checked against the load `options` then too.
    """

    def fetch(repository: Repository, tag: str | None) -> Path:
        from .download import download, download_gguf

        if tag:
            return download_gguf(repository, tag, check, options or {})
        return download(repository, config_only, check, options or {})

    return _resolve(model, hub, fetch, "model", "a model's folder, a GGUF file")


def resolve_drafts(options: Mapping[str, Any], hub: str = "huggingface") -> dict[str, Any]:
    """Load options, with a path in place of the hub name of a draft model or head."""
    resolved = without_config(options)
    given = resolved.get("speculative")
    if isinstance(given, os.PathLike) or (isinstance(given, str) and "/" in given):
        resolved["speculative"] = resolve(given, hub)
    return resolved


def resolve_adapter(adapter: str | os.PathLike[str], hub: str = "huggingface") -> Path:
    """As `resolve`, for a LoRA adapter. A hub name gives a folder."""

    def fetch(repository: Repository, tag: str | None) -> Path:
        from .download import download_adapter

        if tag:
            raise InvalidArgumentError(f"An adapter's hub name takes no tag. Leave out :{tag}.")
        return download_adapter(repository)

    return _resolve(adapter, hub, fetch, "adapter", "an adapter's folder")


def _resolve(
    given: str | os.PathLike[str], hub: str, fetch: Callable[[Repository, str | None], Path], kind: str, paths: str
) -> Path:
    if hub not in HUBS:
        raise InvalidArgumentError(f"There is no hub {hub!r}. Choose {' or '.join(HUBS)}.")
    if not isinstance(given, str | os.PathLike) or not given:
        raise InvalidArgumentError(f"The {kind} must be a folder or a hub name such as org/name, not {given!r}.")
    path = Path(os.path.expanduser(given))
    for candidate in (path, path.parent / modelscope_spelling(path.name)):
        if os.path.exists(candidate):
            return current_snapshot(candidate) or candidate

    name = HUB_NAME.fullmatch(given) if isinstance(given, str) else None
    if not name:
        raise BadModelError(f"{_no_such_path(path)} Give {paths} or a hub name (org/name).")

    from .huggingface import HuggingFace
    from .modelscope import ModelScope

    try:
        return fetch(ModelScope(name[1]) if hub == "modelscope" else HuggingFace(name[1]), name[2])
    except HubError as error:
        if path.parent.is_dir():
            raise BadModelError(f"{_no_such_path(path)} It was also tried as a hub name: {error}") from None
        raise


def _no_such_path(path: Path) -> str:
    try:
        similar = difflib.get_close_matches(path.name, os.listdir(path.parent), n=1)
    except (OSError, ValueError):
        similar = []
    return f"There is no file or folder {path}." + (f" Did you mean {path.parent / similar[0]}?" if similar else "")
