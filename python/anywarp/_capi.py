"""include/anywarp/anywarp.h in ctypes, and the search for the library."""

import atexit
import ctypes
import functools
import importlib.util
import json
import logging
import os
import sys
import threading
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from .errors import BY_STATUS, InternalError, InvalidArgumentError
from .options import OPTIONS
from .settings import MAX_TOP_LOGPROBS

LogCallback = CFUNCTYPE(None, c_int, c_char_p, c_void_p)
ProgressCallback = CFUNCTYPE(c_int, c_uint64, c_uint64, c_void_p)


class _Sized(ctypes.Structure):
    def __init__(self, **fields: object) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class Mpi(_Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("library", c_char_p),
        ("communicator", c_size_t),
        ("byte_type", c_size_t),
        ("float_type", c_size_t),
        ("sum", c_size_t),
    )


# The fields of aw_model_options that are no options of users, by the option that they follow.
_OTHER_FIELDS: dict[str, list[tuple[str, Any]]] = {
    "gpu_memory_utilization": [
        ("random_weights", c_int32),
        ("progress", ProgressCallback),
        ("progress_data", c_void_p),
    ],
    "tensor_parallel_size": [("mpi", POINTER(Mpi))],
}


class ModelOptions(_Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        *(
            field
            for name, option in OPTIONS.items()
            if option.c_type
            for field in [(name, option.c_type), *_OTHER_FIELDS.get(name, [])]
        ),
    )


class LogitBias(ctypes.Structure):
    _fields_ = (("token", c_int32), ("bias", c_float))


class Logprobs(ctypes.Structure):
    _fields_ = (
        ("logprob", c_float),
        ("top_tokens", c_int32 * MAX_TOP_LOGPROBS),
        ("top_logprobs", c_float * MAX_TOP_LOGPROBS),
    )


class Sampling(_Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("max_tokens", c_int32),
        ("temperature", c_float),
        ("top_k", c_int32),
        ("top_p", c_float),
        ("min_p", c_float),
        ("repetition_penalty", c_float),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
        ("has_seed", c_int32),
        ("ignore_eos", c_int32),
        ("seed", c_uint64),
        ("stop_token_ids", POINTER(c_int32)),
        ("stop_token_count", c_size_t),
        ("logit_bias", POINTER(LogitBias)),
        ("logit_bias_count", c_size_t),
        ("logprobs", c_int32),
        ("top_logprobs", c_int32),
        ("constrained", c_int32),
        ("reserved", c_int32),
        ("min_tokens", c_int32),
        ("cache_salt", c_char_p),
    )


class Image(_Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("pixels", c_char_p),
        ("width", c_int32),
        ("height", c_int32),
        ("digest", c_char_p),
        ("position", c_size_t),
    )


class Texts(_Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("count", c_size_t),
        ("tokens", c_void_p),
        ("lengths", c_void_p),
        ("document_lengths", c_void_p),
        ("cache_salt", c_char_p),
    )


class BenchOptions(_Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("prompt_tokens", c_int32),
        ("decode_steps", c_int32),
        ("batch", c_int32),
        ("depth", c_int32),
        ("repetitions", c_int32),
        ("sampling", POINTER(Sampling)),
        ("progress", ProgressCallback),
        ("progress_data", c_void_p),
        ("drafts", c_int32),
    )


_STATUS = object()  # a function that returns one raises instead
_OUT = POINTER(c_void_p)
_TOKENS = POINTER(c_int32)
_IMAGES = (POINTER(Image), c_size_t)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "aw_version": (c_char_p,),
    "aw_last_error": (c_char_p,),
    "aw_string_free": (None, c_void_p),
    "aw_set_log_callback": (None, LogCallback, c_int, c_void_p),
    "aw_devices_json": (_STATUS, _OUT),
    "aw_doctor_json": (_STATUS, c_char_p, POINTER(ModelOptions), _OUT),
    "aw_compile_json": (_STATUS, c_char_p, c_char_p, POINTER(ModelOptions), _OUT),
    "aw_plan_json": (_STATUS, c_char_p, c_char_p, c_int64, c_int64, POINTER(ModelOptions), _OUT),
    "aw_quantize_json": (_STATUS, c_char_p, c_char_p, c_char_p, POINTER(ModelOptions), _OUT),
    "aw_model_inspect_json": (_STATUS, c_char_p, c_int32, _OUT),
    "aw_model_check_json": (_STATUS, c_char_p, POINTER(ModelOptions), _OUT),
    "aw_model_metadata_json": (_STATUS, c_char_p, _OUT),
    "aw_model_open": (_STATUS, c_char_p, POINTER(ModelOptions), _OUT),
    "aw_model_follow": (_STATUS, c_char_p, POINTER(ModelOptions)),
    "aw_model_close": (None, c_void_p),
    "aw_model_info_json": (_STATUS, c_void_p, _OUT),
    "aw_model_stats_json": (_STATUS, c_void_p, _OUT),
    "aw_model_logits_with_images": (_STATUS, c_void_p, _TOKENS, c_size_t, c_size_t, *_IMAGES, c_void_p),
    "aw_model_default_sampling": (_STATUS, c_void_p, POINTER(Sampling)),
    "aw_model_bench_json": (_STATUS, c_void_p, POINTER(BenchOptions), _OUT),
    "aw_request_submit_with_images": (_STATUS, c_void_p, _TOKENS, c_size_t, *_IMAGES, POINTER(Sampling), _OUT),
    "aw_request_score": (_STATUS, c_void_p, _TOKENS, c_size_t, c_int32, _OUT),
    "aw_request_embed": (_STATUS, c_void_p, POINTER(Texts), _OUT),
    "aw_request_rerank": (_STATUS, c_void_p, POINTER(Texts), _OUT),
    "aw_request_results": (_STATUS, c_void_p, c_void_p, c_size_t),
    "aw_request_read": (_STATUS, c_void_p, c_int32, _TOKENS, c_size_t, POINTER(c_size_t), POINTER(c_int)),
    "aw_request_logprobs": (_STATUS, c_void_p, c_size_t, c_size_t, POINTER(Logprobs)),
    "aw_request_allow": (_STATUS, c_void_p, c_char_p, c_size_t),
    "aw_request_watch": (_STATUS, c_void_p, c_void_p, c_uint64),
    "aw_request_cached_tokens": (c_size_t, c_void_p),
    "aw_request_cancel": (None, c_void_p),
    "aw_request_free": (None, c_void_p),
    "aw_watcher_create": (_STATUS, _OUT),
    "aw_watcher_fd": (c_int32, c_void_p),
    "aw_watcher_take": (c_size_t, c_void_p, POINTER(c_uint64), c_size_t),
    "aw_watcher_free": (None, c_void_p),
}


def library_path() -> Path:
    if chosen := os.environ.get("ANYWARP_LIBRARY"):
        return Path(chosen).absolute()
    # An editable install spreads the package over two folders; `make` leaves the library in the checkout's build/.
    folders = [Path(folder, "lib") for folder in sys.modules["anywarp"].__path__]
    checkout = Path(__file__).parent.parent.parent
    if (checkout / "CMakeLists.txt").exists():
        folders.append(checkout / "build")
    candidates = [folder / "libanywarp.so" for folder in folders]
    return next(filter(Path.exists, candidates), candidates[0])


def _offer_nvidia_wheels() -> None:
    """NVRTC and cuBLAS may be installed anywhere on sys.path, which the library cannot know."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec.submodule_search_locations if spec else None) or []
    wheels = [str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    if wheels:
        given = os.environ.get("ANYWARP_LIBRARY_PATH", "").split(":")
        os.environ["ANYWARP_LIBRARY_PATH"] = ":".join(dict.fromkeys(filter(None, given + wheels)))


def _check(status: int, *_: object) -> int:
    if status:
        raise BY_STATUS.get(status, InternalError)(library().aw_last_error().decode(errors="replace"))
    return status


@functools.cache
def library() -> ctypes.CDLL:
    _offer_nvidia_wheels()
    try:
        loaded = ctypes.CDLL(str(library_path()))
        for name, (result, *arguments) in _PROTOTYPES.items():
            function = getattr(loaded, name)
            function.restype, function.argtypes = c_int if result is _STATUS else result, arguments
            if result is _STATUS:
                function.errcheck = _check
    except (OSError, AttributeError) as error:
        raise InternalError(
            f"Cannot load anywarp's library: {error}. Reinstall anywarp, run `make` in its checkout, "
            "or set ANYWARP_LIBRARY to a libanywarp.so of this version."
        ) from None
    atexit.register(loaded.aw_set_log_callback, LogCallback(), 0, None)
    return loaded


def call_for_json(function: Callable[..., int], *arguments: object) -> dict[str, Any]:
    text = c_void_p()
    function(*arguments, text)
    try:
        return dict(json.loads(ctypes.string_at(text).decode(errors="surrogateescape")))
    finally:
        library().aw_string_free(text)


_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING}  # in the order of aw_log_level
_logger = logging.getLogger("anywarp")


class _ThisThread(threading.local):
    logging = False


_this_thread = _ThisThread()


def _log(level: int, message: bytes, _: object) -> None:
    _this_thread.logging = True
    try:
        _logger.log(list(_LEVELS.values())[level], "%s", message.decode(errors="replace"))
    finally:
        _this_thread.logging = False


_log_callback = LogCallback(_log)


def connect_log() -> None:
    """Sends the library's messages to the logger "anywarp", at the level that it or ANYWARP_LOG now asks for."""
    if name := os.environ.get("ANYWARP_LOG", "").lower():
        if name not in _LEVELS:
            raise InvalidArgumentError(f"ANYWARP_LOG is {name!r}. Set it to debug, info or warning.")
        _logger.setLevel(_LEVELS[name])
        if not _logger.hasHandlers():
            _logger.addHandler(logging.StreamHandler())
    least = sum(not _logger.isEnabledFor(level) for level in (logging.DEBUG, logging.INFO))
    library().aw_set_log_callback(_log_callback, least, None)


def finalize(release: Callable[..., object], *arguments: object) -> None:
    """For finalizers: the garbage collector may run one inside the log callback, which must not call the library."""
    if _this_thread.logging:
        threading.Thread(target=release, args=arguments).start()
    else:
        release(*arguments)
