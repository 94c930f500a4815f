"""Hugging Face and its mirrors. huggingface_hub brings the cache, the token, HF_ENDPOINT and HF_HUB_OFFLINE."""

import contextlib
import importlib
import json
import urllib.request
from collections.abc import Callable, Collection
from pathlib import Path

from .names import current_snapshot, is_repository_name
from .repository import OWN_FOLDER, Copy, files_in, write_atomically

_IDLE_SECONDS = 60


class HuggingFace:
    """The cache has a folder for each commit, so revisions cannot mix. We add each one's list of files, without which
    a missing file could not be told from one that the repository lacks."""

    ways_out = "set HF_ENDPOINT to a mirror, use --hub modelscope, or give a local folder"
    token_variable = "HF_TOKEN"

    def __init__(self, name: str) -> None:
        from huggingface_hub import constants

        self.name = name
        self.endpoint: str = constants.ENDPOINT
        self.offline: bool = constants.HF_HUB_OFFLINE
        self._cache = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
        self._commit = ""
        self._files: list[str] = []

    @staticmethod
    def cached_names() -> set[str]:
        from huggingface_hub import constants

        folders = Path(constants.HF_HUB_CACHE).glob("models--*--*")
        names = (folder.name.removeprefix("models--").replace("--", "/", 1) for folder in folders)
        return set(filter(is_repository_name, names))

    def copies(self) -> list[Copy]:
        current = current_snapshot(self._cache)
        folders = sorted(self._cache.glob("snapshots/*"), key=lambda each: (each != current, -each.stat().st_mtime))
        return [self._copy(folder.name, files_in(folder) | self._listed(folder.name)) for folder in folders]

    def import_client(self) -> None:
        importlib.import_module("huggingface_hub.hf_api")

    def latest(self) -> Copy:
        from huggingface_hub import HfApi

        info = HfApi().model_info(self.name)
        if not info.sha or not info.sha.isalnum():
            raise ConnectionError("its answer names no commit")
        self._commit = info.sha
        self._files = [file.rfilename for file in info.siblings or [] if file.rfilename.isprintable()]
        return self._copy(self._commit, self._files)

    def size_of(self, file: str) -> int:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        return get_hf_file_metadata(hf_hub_url(self.name, file, revision=self._commit)).size or 0

    def start_of(self, file: str, count: int) -> bytes:
        from huggingface_hub import hf_hub_url
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        request = urllib.request.Request(hf_hub_url(self.name, file, revision=self._commit))
        for name, value in build_hf_headers().items():  # the token is not for the storage host that it redirects to
            request.add_unredirected_header(name, value)
        with urllib.request.urlopen(request, timeout=_IDLE_SECONDS) as response:
            return bytes(response.read(count))

    def preview(self, files: Collection[str]) -> Path:
        from huggingface_hub import hf_hub_download

        for file in sorted(files):
            # By commit, a cached file costs no request, and a push in the meantime changes nothing.
            hf_hub_download(self.name, file, revision=self._commit)
            if not self._listing(self._commit).exists():
                with contextlib.suppress(OSError):  # the cache may be another user's
                    write_atomically(self._listing(self._commit), json.dumps(self._files))
        return self._cache / "snapshots" / self._commit

    def install(self, files: Collection[str], is_read: Callable[[str], bool]) -> Path:
        folder, branch = self.preview(files), self._cache / "refs" / "main"
        with contextlib.suppress(OSError):
            if not branch.exists() or branch.read_text() != self._commit:
                write_atomically(branch, self._commit)
        return folder

    def _copy(self, commit: str, files: Collection[str]) -> Copy:
        folder = self._cache / "snapshots" / commit
        return Copy(folder, files, lambda file: (folder / file).is_file())

    def _listing(self, commit: str) -> Path:
        return self._cache / OWN_FOLDER / f"{commit}.json"

    def _listed(self, commit: str) -> set[str]:
        try:
            return set(json.loads(self._listing(commit).read_text()))
        except (OSError, ValueError):
            return set()
