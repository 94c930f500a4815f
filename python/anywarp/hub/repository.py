"""What the two hubs have in common."""

import contextlib
import os
import uuid
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from ..errors import Error

OWN_FOLDER = ".anywarp"  # what we keep inside a hub's cache, which its own tools pass over
Check = Callable[[Path], object]  # may raise, to refuse a model before its weights download


def files_in(folder: Path) -> set[str]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path.as_posix() for path in found if OWN_FOLDER not in path.parts}


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        unfinished.write_text(text)
        os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


@contextlib.contextmanager
def named(folder: Path, name: str) -> Iterator[None]:
    """Errors speak of the repository, since the folder may be a temporary one."""
    try:
        yield
    except Error as error:
        raise type(error)(str(error).replace(str(folder), name)) from None


class Copy(NamedTuple):
    """What the cache holds of one revision."""

    folder: Path
    files: Collection[str]  # of that revision, downloaded or not. If only other tools made the copy: those it holds
    has: Callable[[str], bool]  # whether the folder holds this revision's version of a file


class Repository(Protocol):
    name: str
    endpoint: str
    ways_out: str  # what to try when the hub cannot be reached
    token_variable: str
    offline: bool  # by the user's wish

    def copies(self) -> list[Copy]:
        """Earlier downloads, which may be incomplete, the latest first."""

    def import_client(self) -> None:
        """Does ahead what `latest` would do before it asks. On a slow disk or a busy machine that takes seconds."""

    def latest(self) -> Copy:
        """Asks the hub for its revision. The methods below are about that one."""

    def size_of(self, file: str) -> int: ...

    def start_of(self, file: str, count: int) -> bytes:
        """The first `count` bytes, which are not kept."""

    def preview(self, files: Collection[str]) -> Path:
        """A folder that holds these small files, and no file of another revision. Earlier downloads stay whole."""

    def install(self, files: Collection[str], is_read: Callable[[str], bool]) -> Path:
        """Downloads those files that the cache lacks, and only then makes their folder the current one.

        No file of which `is_read` is true stays in the folder if the revision lacks it.
        """
