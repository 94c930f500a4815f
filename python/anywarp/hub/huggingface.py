"""Hugging Face and its mirrors. huggingface_hub brings the cache, the token, HF_ENDPOINT and HF_HUB_OFFLINE."""

from pathlib import Path

from . import current_snapshot


class HuggingFace:
    ways_out = "set HF_ENDPOINT to a mirror, use --hub modelscope, or give a local folder"
    token_variable = "HF_TOKEN"

    def __init__(self, name: str) -> None:
        from huggingface_hub import constants

        self.name = name
        self.endpoint: str = constants.ENDPOINT
        self._cache = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
        self._commit: str | None = None

    def cached(self) -> Path | None:
        return current_snapshot(self._cache)

    def copies(self) -> list[Path]:
        return sorted(self._cache.glob("snapshots/*"), key=lambda folder: -folder.stat().st_mtime)

    def list_files(self) -> list[str]:
        from huggingface_hub import HfApi

        info = HfApi().model_info(self.name)
        self._commit = info.sha
        return [file.rfilename for file in info.siblings or []]

    def fetch(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download

        # By commit, a cached file costs no request. By branch, the cache also notes this snapshot as the current one.
        cached = self.cached()
        by_branch = file == "config.json" and not (cached and cached.name == self._commit)
        return Path(hf_hub_download(self.name, file, revision=None if by_branch else self._commit))
