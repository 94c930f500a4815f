"""ModelScope over plain HTTP, so that it needs nothing installed. The cache is shared with ModelScope's own client."""

import atexit
import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import urllib.parse
import urllib.request
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from .model_files import ADAPTER_CONFIG
from .modelscope_folder import CHUNK, Folder, Version, sha256_of
from .names import is_repository_name, modelscope_spelling
from .repository import OWN_FOLDER, Copy

_REVISION = "master"
_IDLE_SECONDS = 60
_OLDER_PLACES = ("models", "hub/models", "hub")  # below the cache; each holds OWNER/MODEL


def _cache() -> Path:
    return Path(os.environ.get("MODELSCOPE_CACHE") or "~/.cache/modelscope").expanduser()


def _version(entry: dict[str, Any]) -> Version:
    sha256 = (entry.get("Sha256") or "").lower()
    return Version(int(entry["Size"]), sha256, "" if sha256 else str(entry.get("Revision")))


def _stays_inside(file: str) -> bool:
    return file.isprintable() and not {"", ".", "..", OWN_FOLDER} & set(file.split("/"))


class ModelScope:
    ways_out = "set MODELSCOPE_ENDPOINT, use --hub huggingface (with HF_ENDPOINT for a mirror), or give a local folder"
    token_variable = "MODELSCOPE_API_TOKEN"
    offline = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.endpoint = (os.environ.get("MODELSCOPE_ENDPOINT") or "https://modelscope.cn").rstrip("/")
        cache = _cache()
        owner, model = name.split("/")
        older = [cache / base / owner / modelscope_spelling(model) for base in _OLDER_PLACES]
        usual = cache / "models" / f"{owner}--{model}" / "snapshots" / _REVISION
        self._folder = Folder(next(filter(Path.is_dir, older), usual))
        self._listed: dict[str, Version] = {}

    @staticmethod
    def cached_names() -> set[str]:
        names = {folder.parent.name.replace("--", "/", 1) for folder in _cache().glob("models/*--*/snapshots")}
        for base in _OLDER_PLACES:
            files = (
                file
                for pattern in ("config.json", "*.gguf", ADAPTER_CONFIG)
                for file in (_cache() / base).glob(f"*/*/{pattern}")
            )
            names |= {f"{file.parents[1].name}/{file.parent.name.replace('___', '.')}" for file in files}
        return set(filter(is_repository_name, names))

    def copies(self) -> list[Copy]:
        return [self._folder.copy()] if self._folder.path.is_dir() else []

    def import_client(self) -> None:
        """It is urllib, which is imported already."""

    def latest(self) -> Copy:
        with self._get("repo/files", {"Recursive": "True"}) as response:
            entries = json.load(response)["Data"]["Files"]
        self._listed = {e["Path"]: _version(e) for e in entries if e.get("Type") != "tree" and _stays_inside(e["Path"])}
        return Copy(self._folder.path, self._listed.keys(), self._is_installed)

    def size_of(self, file: str) -> int:
        return self._listed[file].size

    def start_of(self, file: str, count: int) -> bytes:
        with self._get("repo", {"FilePath": file}) as response:
            return bytes(response.read(count))

    def preview(self, files: Collection[str]) -> Path:
        view = Path(tempfile.mkdtemp(prefix="anywarp-"))
        atexit.register(shutil.rmtree, view, ignore_errors=True)
        with contextlib.nullcontext() if all(map(self._is_installed, files)) else self._folder.locked():
            for file in sorted(files):
                (view / file).parent.mkdir(exist_ok=True)
                shutil.copyfile(
                    self._folder.path / file if self._is_installed(file) else self._fetch(file), view / file
                )
        return view

    def install(self, files: Collection[str], is_read: Callable[[str], bool]) -> Path:
        if all(map(self._is_installed, files)) and not self._folder.stale(self._listed, is_read):
            with contextlib.suppress(OSError), self._folder.locked(wait=False):  # the cache may be another user's
                self._folder.update(self._listed, is_read, {})
            return self._folder.path
        with self._folder.locked():
            wanted = {self._waiting_place(file).name for file in self._listed}
            for path in self._folder.incoming.iterdir():
                if path.stem not in wanted:  # left by an interrupted update to an earlier revision
                    path.unlink()
            arrived = {file: self._fetch(file) for file in sorted(files) if not self._is_installed(file)}
            self._folder.update(self._listed, is_read, arrived)
        return self._folder.path

    def _is_installed(self, file: str) -> bool:
        return file in self._listed and self._folder.holds(file, self._listed[file])

    def _waiting_place(self, file: str) -> Path:
        """Named by the version too, so that a download never resumes with the bytes of another."""
        return self._folder.incoming / hashlib.sha256(json.dumps([file, self._listed[file]]).encode()).hexdigest()

    def _fetch(self, file: str) -> Path:
        version, whole = self._listed[file], self._waiting_place(file)
        if not whole.exists():
            partial = whole.with_suffix(".partial")
            self._resume(file, partial, version.size)
            if partial.stat().st_size != version.size or version.sha256 not in ("", sha256_of(partial, file)):
                partial.unlink()
                raise ConnectionError(f"{file} arrived damaged, or the repository changed meanwhile")
            partial.replace(whole)
        return whole

    def _resume(self, file: str, partial: Path, size: int) -> None:
        from tqdm import tqdm

        have = partial.stat().st_size if partial.exists() else 0
        with self._get("repo", {"FilePath": file}, start=have if have < size else 0) as response:
            have = have if response.status == 206 else 0
            with (
                partial.open("ab" if have else "wb") as output,
                tqdm(desc=file, total=size, initial=have, unit="B", unit_scale=True, disable=None) as bar,
            ):
                while chunk := response.read(CHUNK):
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
