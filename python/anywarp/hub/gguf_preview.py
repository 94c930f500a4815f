"""Refuses a large GGUF model by its headers, before its weights download."""

import contextlib
import http.client
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._engine import check_model
from ..errors import BadModelError
from .repository import Check, Repository, named

# Bytes. The first part's header holds the vocabulary; the engine reads no longer one. The others list their tensors.
_FIRST_HEADER, _OTHER_HEADER = 64 << 20, 1 << 20
_WORTH_A_LOOK = 1 << 30


def check_headers(
    repository: Repository, parts: Sequence[str], check: Check | None, options: Mapping[str, Any]
) -> None:
    """The engine is shown sparse files, of the right sizes but with zeros for weights."""
    with tempfile.TemporaryDirectory(prefix="anywarp-") as scratch:
        paths = [Path(scratch, Path(part).name) for part in parts]
        try:
            sizes = [repository.size_of(part) for part in parts]
            if sum(sizes) < _WORTH_A_LOOK:
                return
            for part, path, size in zip(parts, paths, sizes, strict=True):
                count = min(size, _FIRST_HEADER if part == parts[0] else _OTHER_HEADER)
                start = repository.start_of(part, count)
                if len(start) < count:
                    return
                with path.open("wb") as file:
                    file.write(start)
                    file.truncate(size)
        except (OSError, http.client.HTTPException):
            return  # the download itself will meet the fault, if it is one that matters
        with named(Path(scratch), repository.name):
            is_readable = False
            with contextlib.suppress(BadModelError):  # the zeros may be at fault: one tensor holds rotary settings
                is_readable = bool(check_model(paths[0], options=options))
            if is_readable and check:
                check(paths[0])
