"""What the autotuner chose, on disk beside the compiled kernels. A damaged or outdated entry is only a miss."""

import contextlib
import hashlib
import json
import logging
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

_logger = logging.getLogger("anywarp")


class Choice(NamedTuple):
    config: int  # its place in the list
    source: str  # the digest of the kernel that it gave
    latency: float
    ref_latency: float | None


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _path(key: str) -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("ANYWARP_CACHE_DIR") or Path(caches, "anywarp"), "tile-tuning", f"{digest(key)}.json")


def find(key: str) -> Choice | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        choice = Choice(**json.loads(_path(key).read_text()))
        return choice._replace(config=int(choice.config), latency=float(choice.latency))
    return None


def store(key: str, choice: Choice) -> None:
    path = _path(key)
    try:
        path.parent.parent.mkdir(0o700, parents=True, exist_ok=True)  # as the kernel cache wants it
        path.parent.mkdir(0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump(choice._asdict(), file)
        os.replace(file.name, path)
    except OSError as error:
        _logger.warning("The tuner's choice cannot be kept (%s). Set ANYWARP_CACHE_DIR to a writable folder.", error)
