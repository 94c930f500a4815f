"""A model's folder in ModelScope's cache. It serves every revision, and ModelScope's own client writes there too."""

import contextlib
import fcntl
import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from .repository import OWN_FOLDER, Copy, files_in, write_atomically

CHUNK = 1 << 20
_REHASH_BELOW = 32 << 20  # a larger file is hashed again only if its size or its time of change differs


class Version(NamedTuple):
    size: int
    sha256: str
    commit: str  # only if the hub gives no hash


def sha256_of(path: Path, label: str) -> str:
    from tqdm import tqdm

    digest, size = hashlib.sha256(), path.stat().st_size
    bar = tqdm(desc=f"Checking {label}", total=size, unit="B", unit_scale=True, disable=None, delay=1, leave=False)
    with path.open("rb") as file, bar:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
            bar.update(len(chunk))
    return digest.hexdigest()


class Folder:
    """New files wait in `incoming` until all have arrived. A record tells which versions belong together."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.incoming = path / OWN_FOLDER / "incoming"
        self._record = path / OWN_FOLDER / "record.json"
        self._listed: dict[str, Version] = {}  # as the hub listed them when we last brought the folder up to date
        self._seen: dict[str, tuple[int, Version]] = {}  # what a file held at this time of change, in nanoseconds
        self._hashed: set[str] = set()  # by this process
        self._read_record()

    def copy(self) -> Copy:
        def has(file: str) -> bool:
            if file in self._listed:
                return self.holds(file, self._listed[file])
            # Another tool brought it, perhaps from another revision than ours. A GGUF file needs no other.
            return (self.path / file).is_file() and (file.endswith(".gguf") or "config.json" not in self._listed)

        return Copy(self.path, files_in(self.path) | self._listed.keys(), has)

    def holds(self, file: str, version: Version) -> bool:
        path = self.path / file
        if not path.is_file() or (status := path.stat()).st_size != version.size:
            return False
        changed, seen = self._seen.get(file, (None, version))
        is_cheap = seen.sha256 and version.size < _REHASH_BELOW and file not in self._hashed
        if (changed, seen.size) != (status.st_mtime_ns, status.st_size) or is_cheap:
            seen = Version(version.size, sha256_of(path, file), "")
            self._seen[file] = (status.st_mtime_ns, seen)
            self._hashed.add(file)
        return seen == version

    def stale(self, listed: Mapping[str, Version], is_read: Callable[[str], bool]) -> list[str]:
        return [file for file in sorted(files_in(self.path)) if is_read(file) and file not in listed]

    @contextlib.contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        self.incoming.mkdir(parents=True, exist_ok=True)
        with (self.path / OWN_FOLDER / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._read_record()  # another process may have changed it
            yield

    def update(
        self, listed: Mapping[str, Version], is_read: Callable[[str], bool], arrived: Mapping[str, Path]
    ) -> None:
        """Needs the lock. The record goes first, so that a folder that is left half changed does not match it."""
        stale = self.stale(listed, is_read)
        from_hub = [file for file in stale if file in self._listed and self.holds(file, self._listed[file])]
        self._listed = {file: version for file, version in self._listed.items() if not is_read(file)}
        self._listed |= {file: version for file, version in listed.items() if is_read(file)}
        self._write_record()
        for file in stale:
            if file in from_hub:
                (self.path / file).unlink()
            else:
                self._set_aside(self.path / file)
        for file, source in arrived.items():
            target = self.path / file
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            self._seen[file] = (target.stat().st_mtime_ns, listed[file])
        self._write_record()

    @staticmethod
    def _set_aside(path: Path) -> None:
        """The file may be the user's own work."""
        kept = path.with_name(f"{path.name}.not-on-hub")
        while kept.exists():
            kept = kept.with_name(f"{kept.name}~")
        path.rename(kept)
        logging.getLogger("anywarp").warning("The repository has no %s, so it is now %s.", path.name, kept)

    def _read_record(self) -> None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            record = json.loads(self._record.read_text())
            self._listed = {file: Version(*version) for file, version in record["listed"].items()}
            for file, (changed, version) in record["seen"].items():
                with contextlib.suppress(OSError):
                    if (self.path / file).stat().st_mtime_ns == changed and file not in self._hashed:
                        self._seen[file] = (changed, Version(*version))

    def _write_record(self) -> None:
        write_atomically(self._record, json.dumps({"listed": self._listed, "seen": self._seen}))
