"""vLLM's `speculative_config`, in the options of anywarp."""

import reprlib
from collections.abc import Mapping
from typing import Any

from .errors import InvalidArgumentError

_WITH_MODEL = ("draft_model", "eagle3")

# These tune vLLM's speed, and change no answer. Here the engine measures and decides such things.
_IGNORED = (
    "prompt_lookup_",
    "suffix_decoding_",
    "disable_",
    "draft_tensor_parallel_size",
    "enforce_eager",
    "max_model_len",
    "attention_backend",
    "moe_backend",
    "quantization",  # the files say how they are quantised
)


def _source(method: object, model: object) -> object:
    if method is None and model in ("ngram", "[ngram]"):
        return "ngram"
    if method in ("ngram", "ngram_gpu", "suffix"):
        return "ngram"
    if method == "mtp" or (isinstance(method, str) and method.endswith("_mtp")) or (method is None and model is None):
        return model if isinstance(model, str) and "assistant" in model.lower() else "mtp"  # vLLM counts it as MTP
    if method is not None and method not in _WITH_MODEL:
        raise InvalidArgumentError(
            f"speculative_config has the method {reprlib.repr(method)}, which anywarp does not have. "
            "Use ngram, suffix, mtp, draft_model or eagle3."
        )
    if not isinstance(model, str):
        raise InvalidArgumentError("speculative_config needs a model for its drafts. Give a path or a hub name.")
    return model


def speculative_options(config: Mapping[str, Any]) -> dict[str, Any]:
    for key in config:
        if key not in ("method", "model", "num_speculative_tokens") and not str(key).startswith(_IGNORED):
            raise InvalidArgumentError(
                f"speculative_config has {reprlib.repr(key)}, which anywarp does not take. "
                "Give method, model and num_speculative_tokens."
            )
    options = {"speculative": _source(config.get("method"), config.get("model"))}
    if (most := config.get("num_speculative_tokens")) is not None:
        options["num_speculative_tokens"] = most
    return options
