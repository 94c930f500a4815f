"""ModelScope over plain HTTP, so that it needs nothing installed. The cache is shared with ModelScope's own client."""

import fcntl
import hashlib
import json
import os
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

from ..errors import HubError
from . import modelscope_spelling

_REVISION = "master"
_IDLE_SECONDS = 60
_CHUNK = 1 << 20
_REHASH_BELOW = 32 << 20  # a larger cached file is recognised by its size alone


def _matches(path: Path, sha256: str | None) -> bool:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return not sha256 or digest.hexdigest() == sha256.lower()


class ModelScope:
    ways_out = "set MODELSCOPE_ENDPOINT, use --hub huggingface (with HF_ENDPOINT for a mirror), or give a local folder"
    token_variable = "MODELSCOPE_API_TOKEN"

    def __init__(self, name: str) -> None:
        self.name = name
        self.endpoint = (os.environ.get("MODELSCOPE_ENDPOINT") or "https://modelscope.cn").rstrip("/")
        cache = Path(os.environ.get("MODELSCOPE_CACHE") or "~/.cache/modelscope").expanduser()
        owner, model = name.split("/")
        older = [cache / base / owner / modelscope_spelling(model) for base in ("models", "hub/models", "hub")]
        self._folder = next(
            filter(Path.is_dir, older), cache / "models" / f"{owner}--{model}" / "snapshots" / _REVISION
        )
        self._entries: dict[str, Any] = {}

    def cached(self) -> Path | None:
        return self._folder if self._folder.is_dir() else None

    def copies(self) -> list[Path]:
        return [self._folder]

    def list_files(self) -> list[str]:
        with self._get("repo/files", {"Recursive": "True"}) as response:
            entries = json.load(response)["Data"]["Files"]
        self._entries = {entry["Path"]: entry for entry in entries if entry.get("Type") != "tree"}
        return list(self._entries)

    def fetch(self, file: str) -> Path:
        if file not in self._entries or file.startswith("/") or ".." in file.split("/"):
            raise HubError(f"{self.name} names the file {file}, but does not hold it. Choose another repository.")
        size, sha256 = int(self._entries[file]["Size"]), self._entries[file].get("Sha256")
        target = self._folder / file

        def is_cached() -> bool:
            return (
                target.is_file()
                and target.stat().st_size == size
                and (size >= _REHASH_BELOW or _matches(target, sha256))
            )

        if is_cached():
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
        with (self._folder / ".anywarp.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_cached():  # by another process, while we waited
                partial = target.with_name(f"{target.name}.partial")
                self._resume(file, partial, size)
                if not _matches(partial, sha256):
                    partial.unlink()
                    raise ConnectionError(f"{file} arrived damaged")
                partial.replace(target)
        return target

    def _resume(self, file: str, partial: Path, size: int) -> None:
        from tqdm import tqdm

        have = partial.stat().st_size if partial.exists() else 0
        with self._get("repo", {"FilePath": file}, start=have if have < size else 0) as response:
            have = have if response.status == 206 else 0
            with (
                partial.open("ab" if have else "wb") as output,
                tqdm(desc=file, total=size, initial=have, unit="B", unit_scale=True, disable=None) as bar,
            ):
                while chunk := response.read(_CHUNK):
                    bar.update(output.write(chunk))
        if partial.stat().st_size < size:
            raise ConnectionError(f"the connection closed in the middle of {file}, which will resume from there")

    def _get(self, route: str, query: dict[str, str], start: int = 0) -> Any:
        encoded = urllib.parse.urlencode({"Revision": _REVISION, **query})
        request = urllib.request.Request(f"{self.endpoint}/api/v1/models/{self.name}/{route}?{encoded}")
        request.add_header("User-Agent", "anywarp")
        if start:
            request.add_header("Range", f"bytes={start}-")
        if token := os.environ.get(self.token_variable):  # not for the storage host that the hub redirects to
            request.add_unredirected_header("Authorization", f"Bearer {token}")
            request.add_unredirected_header("Cookie", f"m_session_id={token}")
        return urllib.request.urlopen(request, timeout=_IDLE_SECONDS)
