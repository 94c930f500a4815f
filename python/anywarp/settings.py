"""The settings of a request, and the checks that keep a number from changing on its way into C."""

import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, cast

from .errors import InvalidArgumentError

INT32_MAX = 2**31 - 1
MAX_TOP_LOGPROBS = 20
_FLOAT32_MAX = 3.4e38
_FLOAT32_TINY = 1.2e-38


class Sampling(TypedDict, total=False):
    """Keywords of `generate`, `chat` and `stream`. One left out, or None, is as in generation_config.json."""

    max_tokens: int | None
    min_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    ignore_eos: bool | None
    stop: str | Sequence[str] | None
    stop_token_ids: Sequence[int] | None
    logit_bias: Mapping[int, float] | None
    logprobs: int | None  # how many alternatives to report beside each token's own
    cache_salt: str | None  # requests share cached prefixes only if it is equal


def _refuse(name: str, wanted: str, value: object) -> InvalidArgumentError:
    return InvalidArgumentError(f"{name} must be {wanted}, not {reprlib.repr(value)}.")


def integer(name: str, value: Any, least: int, most: int = INT32_MAX) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise _refuse(name, f"an integer from {least} to {most}", value)
    return int(value)


def real(name: str, value: Any, least: float, most: float = _FLOAT32_MAX) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= cast(float, value) <= most:
        raise _refuse(name, f"a number from {least:g} to {most:g}", value)
    return float(value)


def positive(name: str, value: Any, most: float = _FLOAT32_MAX) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < cast(float, value) <= most:
        raise _refuse(name, f"a number above 0 and at most {most:g}", value)
    return max(float(value), _FLOAT32_TINY)


def token_ids(name: str, values: Any, vocab_size: int = INT32_MAX) -> list[int]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise _refuse(name, "a list of token ids", values)
    label = f"A token id in {name}"
    return [v if type(v) is int and 0 <= v < vocab_size else integer(label, v, 0, vocab_size - 1) for v in values]


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise _refuse(name, "True or False", value)
    return value


def _string(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise _refuse(name, "a string", value)
    return value


def _strings(name: str, value: Any) -> list[str]:
    strings = [value] if isinstance(value, str) else value
    if not isinstance(strings, Sequence) or not all(isinstance(string, str) and string for string in strings):
        raise _refuse(name, "a string or a list of strings, none of them empty", value)
    return list(strings)


def _biases(name: str, value: Any) -> dict[int, float]:
    if not isinstance(value, Mapping):
        raise _refuse(name, "a dict from token ids to numbers", value)
    biases = (real(f"A bias in {name}", bias, -100, 100) for bias in value.values())
    return dict(zip(token_ids(name, value.keys()), biases, strict=True))


_CHECKS: dict[str, tuple[Any, ...]] = {
    "max_tokens": (integer, 1),
    "min_tokens": (integer, 0),
    "temperature": (real, 0),
    "top_k": (integer, -1),
    "top_p": (positive, 1),
    "min_p": (real, 0, 1),
    "repetition_penalty": (positive,),
    "presence_penalty": (real, -2, 2),
    "frequency_penalty": (real, -2, 2),
    "seed": (integer, 0, 2**64 - 1),
    "ignore_eos": (_flag,),
    "stop": (_strings,),
    "stop_token_ids": (token_ids,),
    "logit_bias": (_biases,),
    "logprobs": (integer, 0, MAX_TOP_LOGPROBS),
    "cache_salt": (_string,),
}


def temperature_in_force(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> float:
    """`defaults` are the model's. Asking for a filter or a seed means to sample, even if the model is greedy."""
    if "temperature" in given:
        return float(given["temperature"])
    asks_to_sample = not given.keys().isdisjoint(("top_k", "top_p", "min_p", "seed"))
    return float(defaults.get("temperature") or asks_to_sample)


def check_sampling(settings: Mapping[str, object]) -> dict[str, Any]:
    """The settings that were given, as plain Python values."""
    checked = {}
    for name, value in settings.items():
        if name not in _CHECKS:
            raise InvalidArgumentError(f"There is no setting {name!r}. The settings are {', '.join(_CHECKS)}.")
        if value is not None:
            check, *limits = _CHECKS[name]
            checked[name] = check(name, value, *limits)
    return checked
