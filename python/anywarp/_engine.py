"""The library's handles as Python objects: token ids in, token ids out, from any thread."""

import contextlib
import ctypes
import hashlib
import json
import os
import threading
import weakref
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from ctypes import c_int32, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from . import _capi, settings
from ._capi import library
from ._mpi import find_job
from ._request import POLL_MS, Request, refuse_after_fork
from .errors import CancelledError
from .images.tiles import Tile
from .options import c_values, encode_name

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

T = TypeVar("T")
Progress = Callable[[int, int], object]  # done, total
_CONFIG_OPTIONS = ("max_model_len", "hf_overrides", "override_generation_config", "mmproj", "language_model_only")


def _array(tokens: Sequence[int]) -> "ctypes.Array[c_int32]":
    return (c_int32 * len(tokens))(*tokens)


def _images(tiles: Sequence[Tile]) -> tuple["ctypes.Array[_capi.Image]", int]:
    return (_capi.Image * len(tiles))(*(_capi.Image(**tile._asdict()) for tile in tiles)), len(tiles)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest().encode()


def _interruptibly(work: Callable[[Any], T], progress: Progress | None) -> T:
    """Runs `work(callback)` on another thread, because ctypes would swallow a Ctrl-C that lands in the callback."""
    latest: tuple[int, int] | None = None
    give_up = False

    def note(done: int, total: int, _: object) -> bool:
        nonlocal latest
        latest = (done, total)
        return give_up

    with futures.ThreadPoolExecutor(1) as worker:
        try:
            outcome = worker.submit(work, _capi.ProgressCallback(note))
            while True:
                finished = futures.wait([outcome], POLL_MS / 1000).done
                if progress and latest:
                    progress(*latest)
                if finished:
                    return outcome.result()
        finally:
            give_up = True


class _ModelHandle:
    """An aw_model, which may be closed only while no call is using it."""

    def __init__(self) -> None:
        self.pointer = c_void_p()
        self._process = os.getpid()
        self._idle = threading.Condition()
        self._calls = 0
        self._closing = False
        self._was_sound = False

    @contextlib.contextmanager
    def use(self) -> Iterator[c_void_p]:
        refuse_after_fork(self._process)
        with self._idle:
            if self._closing:
                raise CancelledError("The model is closed.")
            self._calls += 1
        try:
            yield self.pointer
        finally:
            with self._idle:
                self._calls -= 1
                self._idle.notify_all()

    def close(self) -> bool:
        """Says whether the model was open and sound when it was first closed."""
        if os.getpid() != self._process:
            return True
        with self._idle:
            self._closing = True
            self._idle.wait_for(lambda: self._calls == 0)
            pointer, self.pointer = self.pointer, c_void_p()
            if pointer:
                self._was_sound = not _capi.call_for_json(library().aw_model_stats_json, pointer)["failure"]
                library().aw_model_close(pointer)
        return self._was_sound


class Inspected(NamedTuple):
    home: Path  # the model's folder or its first GGUF file, which may lie below the path that was given
    vocab_size: int
    max_positions: int
    architecture: str
    no_vision: str | None  # why it takes no images
    lacks_mmproj: bool
    task: str


class Texts(NamedTuple):
    """As in aw_texts."""

    tokens: "array[int]"
    lengths: "array[int]"
    document_lengths: "array[int]"


def check_model(path: Path, *, config_only: bool = False, options: Mapping[str, Any] | None = None) -> Inspected:
    """Refuses what the engine would, without loading it. Of the load `options`, those that the config decides count."""
    given = model_options(**{name: value for name, value in (options or {}).items() if name in _CONFIG_OPTIONS})
    given.random_weights = config_only
    found = _capi.call_for_json(library().aw_model_check_json, os.fsencode(path), given)
    home = Path(found["file"] or found["folder"])
    return Inspected(
        home,
        found["vocab_size"],
        found["max_positions"],
        found["architecture"],
        found["no_vision"],
        found["lacks_mmproj"],
        found["task"],
    )


def model_metadata(path: Path) -> dict[str, Any]:
    """A GGUF model's keys under "tokenizer." and "general."."""
    return _capi.call_for_json(library().aw_model_metadata_json, os.fsencode(path))


def model_options(
    device: str = "auto", dtype: str = "auto", threads: int | None = None, **options: Any
) -> _capi.ModelOptions:
    """The keywords are those of options.LoadOptions."""
    return _capi.ModelOptions(**c_values({"device": device, "dtype": dtype, "threads": threads, **options}))


def _report(
    function: Any, *names: bytes | None, options: _capi.ModelOptions, progress: Progress | None
) -> dict[str, Any]:
    def work(callback: Any) -> dict[str, Any]:
        options.progress = callback
        return _capi.call_for_json(function, *names, options)

    _capi.connect_log()
    return _interruptibly(work, progress)


def examine(model: Path | None, options: _capi.ModelOptions, progress: Progress | None) -> dict[str, Any]:
    path = None if model is None else os.fsencode(model)
    return _report(library().aw_doctor_json, path, options=options, progress=progress)


def precompile(model: Path, arch: str, options: _capi.ModelOptions, progress: Progress | None) -> dict[str, Any]:
    return _report(
        library().aw_compile_json, os.fsencode(model), encode_name("arch", arch), options=options, progress=progress
    )


def plan_placement(
    model: Path, arch: str, gpu_bytes: int, host_bytes: int, options: _capi.ModelOptions
) -> dict[str, Any]:
    _capi.connect_log()
    return _capi.call_for_json(
        library().aw_plan_json, os.fsencode(model), encode_name("arch", arch), gpu_bytes, host_bytes, options
    )


def write_gguf(
    model: Path, out: Path, metadata: Mapping[str, Any], options: _capi.ModelOptions, progress: Progress | None
) -> dict[str, Any]:
    arguments = (os.fsencode(model), os.fsencode(out), json.dumps(metadata).encode())
    return _report(library().aw_quantize_json, *arguments, options=options, progress=progress)


class Model:
    def __init__(self, path: Path, options: _capi.ModelOptions, progress: Progress | None = None) -> None:
        _capi.connect_log()
        self._handle = _ModelHandle()
        if job := find_job(options):
            if job.rank > 0:
                job.follow(path, options)
            job.lead(options, self._handle.close)
        weakref.finalize(self, _capi.finalize, self._handle.close)

        def load(callback: Any) -> dict[str, Any]:
            options.progress = callback
            with self._handle.use() as pointer:
                library().aw_model_open(os.fsencode(path), options, pointer)
                return _capi.call_for_json(library().aw_model_info_json, pointer)

        try:
            self.info = _interruptibly(load, progress)
        except BaseException:
            self.close()
            raise
        self.vocab_size: int = self.info["vocab_size"]

    def close(self) -> None:
        self._handle.close()

    def submit(self, prompt: Sequence[int], sampling: Mapping[str, Any], tiles: Sequence[Tile] = ()) -> Request:
        """`prompt` and `sampling` have passed the checks of settings.py."""
        request = c_void_p()
        with self._handle.use() as model:
            library().aw_request_submit_with_images(
                model, _array(prompt), len(prompt), *_images(tiles), self._sampling(sampling), request
            )
        return Request(self, request)

    def score(self, tokens: Sequence[int], top_logprobs: int) -> Request:
        """Its tokens are these from the second on, with their logprobs."""
        request = c_void_p()
        with self._handle.use() as model:
            library().aw_request_score(model, _array(tokens), len(tokens), top_logprobs, request)
        return Request(self, request)

    def pool(self, texts: Texts, cache_salt: str = "") -> Request:
        """Embeds or reranks, whichever the model is made for."""
        addresses = {name: values.buffer_info()[0] for name, values in texts._asdict().items()}
        given = _capi.Texts(count=len(texts.lengths), cache_salt=_digest(cache_salt), **addresses)
        submit = library().aw_request_rerank if self.info["task"] == "rerank" else library().aw_request_embed
        request = c_void_p()
        with self._handle.use() as model:
            submit(model, given, request)
        return Request(self, request)

    def stats(self) -> dict[str, Any]:
        with self._handle.use() as model:
            return _capi.call_for_json(library().aw_model_stats_json, model)

    def logits(self, tokens: Sequence[int], prompt_count: int, tiles: Sequence[Tile] = ()) -> "NDArray[np.float32]":
        import numpy as np

        logits = np.empty((len(tokens), self.vocab_size), np.float32)
        with self._handle.use() as model:
            library().aw_model_logits_with_images(
                model, _array(tokens), len(tokens), prompt_count, *_images(tiles), logits.ctypes.data
            )
        return logits

    def bench(self, sampling: Mapping[str, Any], progress: Progress | None, **sizes: int) -> dict[str, Any]:
        """`sizes` are the counts of aw_bench_options."""

        def measure(callback: Any) -> dict[str, Any]:
            options = _capi.BenchOptions(sampling=ctypes.pointer(self._sampling(sampling)), progress=callback, **sizes)
            with self._handle.use() as model:
                return _capi.call_for_json(library().aw_model_bench_json, model, options)

        return _interruptibly(measure, progress)

    def _sampling(self, given: Mapping[str, Any]) -> _capi.Sampling:
        sampling = _capi.Sampling(top_p=1, repetition_penalty=1)
        with self._handle.use() as model:
            library().aw_model_default_sampling(model, sampling)
        for name, value in given.items():
            if name == "stop_token_ids":
                sampling.stop_token_ids, sampling.stop_token_count = _array(value), len(value)
            elif name == "logit_bias":
                sampling.logit_bias = (_capi.LogitBias * len(value))(*value.items())
                sampling.logit_bias_count = len(value)
            elif name == "logprobs":
                sampling.logprobs, sampling.top_logprobs = True, value
            elif name == "cache_salt":  # a digest has a fixed size, and no zero byte to end it early
                sampling.cache_salt = _digest(value) if value else None
            else:
                setattr(sampling, name, value)
        sampling.temperature = settings.temperature_in_force(self.info["sampling"], given)
        sampling.has_seed = "seed" in given
        return sampling
