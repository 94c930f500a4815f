"""What the hubs' caches on this machine hold. Nothing here touches the network."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from .._engine import check_model
from ..errors import BadModelError, UnsupportedError
from . import gguf_files
from .download import has_model
from .huggingface import HuggingFace
from .model_files import ADAPTER, is_weights, small_files, weight_files
from .modelscope import ModelScope
from .repository import Copy, Repository, files_in


@dataclass(frozen=True)
class Entry:
    name: str  # as a command takes it, with its tag
    hub: str
    state: str  # ready, adapter, incomplete, unsupported or damaged
    architecture: str | None
    bytes: int
    path: Path


def cached_models() -> list[Entry]:
    """Other programs share the caches, so some entries may be none of ours."""
    repositories: list[tuple[str, Repository]] = [
        *(("huggingface", HuggingFace(name)) for name in HuggingFace.cached_names()),
        *(("modelscope", ModelScope(name)) for name in ModelScope.cached_names()),
    ]
    entries = [entry for hub, repository in repositories for entry in _entries(hub, repository)]
    return sorted(entries, key=lambda entry: (entry.name.lower(), entry.hub))


def _entries(hub: str, repository: Repository) -> Iterator[Entry]:
    """For each name, the copy that a start without the network would take."""

    def entry(name: str, copy: Copy, files: Collection[str], path: Path, state: str | None = None) -> Entry:
        size = sum((copy.folder / file).stat().st_size for file in files if (copy.folder / file).is_file())
        state, architecture = (state, None) if state else _judge(path)
        return Entry(name, hub, state, architecture, size, path)

    copies, name = repository.copies(), repository.name
    found: dict[str, Entry] = {}
    for copy in copies:
        if name not in found and has_model(copy):
            found[name] = entry(
                name, copy, small_files(copy.files) | weight_files(copy.files, copy.folder), copy.folder
            )
        for tag, parts in gguf_files.by_tag(copy.files).items():
            if f"{name}:{tag}" not in found and all(map(copy.has, parts)):
                found[f"{name}:{tag}"] = entry(f"{name}:{tag}", copy, parts, copy.folder / parts[0])
    yield from found.values()
    if copies and not found:
        if adapter := next((copy for copy in copies if all(map(copy.has, ADAPTER))), None):
            yield entry(name, adapter, ADAPTER, adapter.folder, "adapter")
        else:
            is_foreign = any(file.endswith((".bin", ".pt", ".pth", ".onnx")) for file in copies[0].files)
            state = "unsupported" if is_foreign and not any(map(is_weights, copies[0].files)) else "incomplete"
            yield entry(name, copies[0], files_in(copies[0].folder), copies[0].folder, state)


def _judge(path: Path) -> tuple[str, str | None]:
    try:
        return "ready", check_model(path).architecture
    except UnsupportedError:
        return "unsupported", None
    except BadModelError:
        return "damaged", None
