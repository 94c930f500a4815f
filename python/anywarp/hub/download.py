"""Brings a model up to date from its hub, or finds a whole copy when the hub does not answer."""

import contextlib
import logging
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from .._engine import check_model
from .._files import read_json
from ..errors import BadModelError, Error, HubError, InvalidArgumentError, UnsupportedError
from . import gguf_files
from .gguf_preview import check_headers
from .model_files import ADAPTER, CONFIG, IMAGE_SETTINGS, is_read, is_weights, settings_files, small_files, weight_files
from .repository import Check, Copy, Repository, files_in, named

# Seconds to wait for the list of files. With start-up, a failure must come within ten.
_PATIENCE = 6.5
_PATIENCE_WITH_A_COPY = 2.0

# These mark a draft head or an assistant, which can be checked only beside its model.
_DRAFT_KEYS = frozenset({"draft_vocab_size", "backbone_hidden_size"})


def download(repository: Repository, config_only: bool, check: Check | None, options: Mapping[str, Any]) -> Path:
    def find_in(copy: Copy) -> Path | None:
        whole = _has_settings(copy) if config_only else has_model(copy)
        return copy.folder if whole else None

    return _refresh(repository, find_in, lambda latest: _fetch_model(repository, latest, config_only, check, options))


def download_gguf(repository: Repository, tag: str, check: Check | None, options: Mapping[str, Any]) -> Path:
    """Gives the first part of the one model that `tag` names."""

    def find_in(copy: Copy) -> Path | None:
        with contextlib.suppress(InvalidArgumentError, BadModelError):
            parts = gguf_files.choose(repository.name, copy.files, tag)
            return copy.folder / parts[0] if all(map(copy.has, parts)) else None
        return None

    def fetch(latest: Copy) -> Path:
        parts = gguf_files.choose(repository.name, latest.files, tag)

        def has_the_tag(file: str) -> bool:  # now, or under a name that the repository has given up
            return file in parts or (file not in latest.files and gguf_files.is_named(file, tag))

        if not all(map(latest.has, parts)):
            check_headers(repository, parts, check, options)
        folder = repository.install(parts, has_the_tag)
        tower = gguf_files.mmproj_for(latest.files, parts[0])
        if tower and ((folder / tower).exists() or check_model(folder / parts[0], options=options).lacks_mmproj):
            folder = repository.install([*parts, tower], has_the_tag)
        return folder / parts[0]

    return _refresh(repository, find_in, fetch)


def download_adapter(repository: Repository) -> Path:
    def fetch(latest: Copy) -> Path:
        if missing := [file for file in ADAPTER if file not in latest.files]:
            raise UnsupportedError(
                f"{repository.name} has no {missing[0]}. Choose a LoRA adapter that PEFT saved as safetensors."
            )
        if CONFIG in latest.files and any(map(is_weights, latest.files)):  # the model beside it keeps its revision
            return repository.preview(ADAPTER)
        return repository.install(ADAPTER, ADAPTER.__contains__)

    return _refresh(repository, lambda copy: copy.folder if all(map(copy.has, ADAPTER)) else None, fetch)


def _refresh(repository: Repository, find_in: Callable[[Copy], Path | None], fetch: Callable[[Copy], Path]) -> Path:
    """Fetches the hub's latest revision. If the hub does not say which that is, a whole earlier copy will do."""
    copies = repository.copies()
    found = next(filter(None, map(find_in, copies)), None)
    try:
        if found:  # the short wait is for the hub alone, or an update would be missed
            repository.import_client()
        latest = _within(_PATIENCE_WITH_A_COPY if found else _PATIENCE, repository.latest)
    except Exception as error:  # each release of huggingface_hub has another HTTP client, with its own exceptions
        if not found:
            unusable = f" The copy in {copies[0].folder} is incomplete, or has been changed." if copies else ""
            raise HubError(f"{_explain(repository, error)}{unusable}") from error
        logging.getLogger("anywarp").log(
            logging.INFO if repository.offline else logging.WARNING,
            "Cannot ask %s for changes to %s (%s), so the cached copy is used.",
            *(repository.endpoint, repository.name, _cause(error)),
        )
        return found
    try:
        return fetch(latest)
    except Error:
        raise
    except Exception as error:
        raise _explain(repository, error) from error


def _fetch_model(
    repository: Repository, latest: Copy, config_only: bool, check: Check | None, options: Mapping[str, Any]
) -> Path:
    files = latest.files
    if CONFIG not in files or not (config_only or any(map(is_weights, files))):
        raise _no_model(repository.name, files)
    small = small_files(files)
    if has_model(latest):
        return repository.install(small | weight_files(files, latest.folder), is_read)

    # What will be refused is refused before the weights download, and before an earlier copy is replaced.
    folder = repository.preview(settings_files(files))
    with named(folder, repository.name):
        if _DRAFT_KEYS.isdisjoint(read_json(folder / CONFIG)):
            check_model(folder / CONFIG, config_only=True, options=options)
    if config_only:
        has_weights = any(is_weights(file) for copy in repository.copies() for file in files_in(copy.folder))
        return folder if has_weights else repository.install(settings_files(files), is_read)
    folder = repository.preview(small)
    with named(folder, repository.name):
        weights = weight_files(files, folder)
        if missing := sorted(weights.difference(files)):
            raise BadModelError(f"{repository.name} needs {missing[0]}, but lacks it. Choose another repository.")
        if check:
            check(folder)
    return repository.install(small | weights, is_read)


def _no_model(name: str, files: Collection[str]) -> Error:
    if choices := gguf_files.choices(name, files):
        return InvalidArgumentError(f"{name} holds GGUF files. {choices}")
    if ADAPTER[0] in files:
        return UnsupportedError(f"{name} is an adapter, not a whole model. Give its base model, and --lora {name}.")
    return UnsupportedError(f"{name} lacks config.json or .safetensors weights. Choose a repository that has both.")


def _has_settings(copy: Copy) -> bool:
    return CONFIG in copy.files and all(map(copy.has, settings_files(copy.files)))


def has_model(copy: Copy) -> bool:
    if CONFIG not in copy.files or not any(map(is_weights, copy.files)):
        return False
    try:
        needed = small_files(copy.files).difference(IMAGE_SETTINGS)  # a tower has defaults, and text needs neither
        return all(map(copy.has, needed)) and all(map(copy.has, weight_files(copy.files, copy.folder)))
    except (BadModelError, OSError):
        return False


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


def _within(seconds: float, ask: Callable[[], Copy]) -> Copy:
    """A socket's timeout covers neither the name look-up nor retries, so the wait is for a thread."""
    answer: Future[Copy] = Future()

    def work() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(seconds)
    if not answer.done():
        raise TimeoutError(f"no answer in {seconds} seconds")
    return answer.result()


def _explain(repository: Repository, error: Exception) -> HubError:
    status = getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "code", None)
    if status in (401, 403, 404):
        return HubError(
            f"{repository.endpoint} does not have {repository.name}, or keeps it from you (HTTP {status}). Check the "
            f"name. For a gated or private model, set {repository.token_variable}. Otherwise {repository.ways_out}."
        )
    if (
        isinstance(error, OSError)
        and error.errno
        and error.strerror
        and not isinstance(error, ConnectionError | TimeoutError)
    ):
        return HubError(f"Cannot store {repository.name}: {error}. Make room, or move the hub's cache.")
    cause = _cause(error)
    return HubError(
        f"Cannot download {repository.name} from {repository.endpoint} ({cause}). Try again, or {repository.ways_out}."
    )
