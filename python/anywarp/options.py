"""The options of loading a model. Each is declared here once, and from that come its keyword of `LLM`, its flag, and
its field in the ctypes form of aw_model_options. They stand in the order of that struct."""

import enum
import functools
import json
import os
import reprlib
from collections.abc import Callable, Mapping
from ctypes import c_char_p, c_float, c_int32, c_int64
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict, get_args, get_type_hints

from . import settings
from .errors import InvalidArgumentError
from .speculative import speculative_options


class Dtype(enum.Enum):
    auto = "auto"
    float32 = "float32"
    float16 = "float16"
    bfloat16 = "bfloat16"
    half = "half"  # vLLM's names for float16 and float32
    float = "float"


class Mix(enum.Enum):
    Q8_0 = "Q8_0"
    Q6_K = "Q6_K"
    Q5_K_M = "Q5_K_M"
    Q4_K_M = "Q4_K_M"
    Q4_0 = "Q4_0"


class Experts(enum.Enum):
    auto = "auto"
    layers = "layers"
    cpu = "cpu"
    gpu = "gpu"


class CacheDtype(enum.Enum):
    auto = "auto"
    fp8 = "fp8"
    fp8_e4m3 = "fp8_e4m3"  # vLLM's name for fp8
    int8 = "int8"


@dataclass(frozen=True)
class Option:
    help: str
    c_type: Any  # None if the option only stands for others, and so never reaches C
    to_c: Callable[[str, Any], Any]  # checks a value, given the option's name
    flag_type: Any
    default: Any = None


def encode_name(option: str, value: object, example: str = "auto") -> bytes:
    if not isinstance(value, str) or not value.isprintable():
        raise InvalidArgumentError(f"{option} must be a name such as {example!r}, not {value!r}.")
    return value.encode()


def _encode_path(option: str, value: object) -> bytes:
    if not isinstance(value, str | os.PathLike) or not (path := os.fsencode(value)) or b"\0" in path:
        raise InvalidArgumentError(f"{option} must be a path, not {value!r}.")
    return path


def _encode_switch(option: str, value: object) -> int:
    if not isinstance(value, bool):
        raise InvalidArgumentError(f"{option} must be True or False, not {value!r}.")
    return int(value)


def _encode_dtype(option: str, value: object) -> bytes:
    name = encode_name(option, value)
    return {b"half": b"float16", b"float": b"float32"}.get(name, name)


def json_object(option: str, value: object) -> dict[str, Any]:
    """From a dict, or from its JSON text."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
        if isinstance(parsed, Mapping):
            json.dumps(dict(parsed), allow_nan=False)
            return dict(parsed)
        problem = f"not {reprlib.repr(value)}"
    except (ValueError, TypeError, RecursionError) as error:
        problem = f"and {reprlib.repr(value)} is none ({error})"
    raise InvalidArgumentError(f'{option} must be a JSON object, such as {{"key": 1}}, {problem}.')


def _object(help: str) -> Option:
    return Option(help, c_char_p, lambda option, value: json.dumps(json_object(option, value)).encode(), str)


def _choice(choices: type[enum.Enum], help: str, default: enum.Enum | None = None) -> Option:
    example = next(iter(choices)).value
    return Option(help, c_char_p, functools.partial(encode_name, example=example), choices, default)


def _count(help: str, c_type: Any = c_int32, most: int = settings.INT32_MAX, default: int | None = None) -> Option:
    return Option(help, c_type, functools.partial(settings.integer, least=1, most=most), int, default)


_DEVICES = "auto, cpu, gpu[:N], a vendor such as amd[:N], or sim:ARCH; for ranks or replicas, also a list."


class _LeadingOptions(TypedDict, total=False):
    device: Annotated[str, Option(_DEVICES, c_char_p, encode_name, str, "auto")]
    dtype: Annotated[
        str, Option("The type of the weights; auto keeps the checkpoint's.", c_char_p, _encode_dtype, Dtype, Dtype.auto)
    ]


class LoadOptions(TypedDict, total=False):
    """Keywords of `LLM`. One left out, or None, leaves the choice to the engine."""

    threads: Annotated[int | None, _count("CPU threads. Default: the cores that we may use.")]
    max_model_len: Annotated[int | None, _count("Tokens of context: prompt plus answer.")]
    max_num_seqs: Annotated[int | None, _count("Requests that can run at once.")]
    gpu_memory_utilization: Annotated[
        float | None,
        Option(
            "The share of the card to use. Default: 0.9.", c_float, functools.partial(settings.positive, most=1), float
        ),
    ]
    quantize: Annotated[str | None, _choice(Mix, "Quantise the weights as they load.")]
    kv_cache_memory_bytes: Annotated[
        int | None, _count("The cache's size. Default: what is needed and fits.", c_int64, 2**62)
    ]
    max_num_batched_tokens: Annotated[int | None, _count("Lowers the tokens of one step.")]
    experts: Annotated[
        str, _choice(Experts, "Where routed experts lie; auto keeps the busiest on the card.", Experts.auto)
    ]
    tensor_parallel_size: Annotated[int, _count("The ranks that the model is split among.", default=1)]
    kv_cache_dtype: Annotated[
        str, _choice(CacheDtype, "The cache's type; auto is the model's, and the others take half.", CacheDtype.auto)
    ]
    lora: Annotated[
        str | os.PathLike[str] | None,
        Option("A PEFT adapter's folder or hub name. It is merged as the weights load.", c_char_p, _encode_path, str),
    ]
    hf_overrides: Annotated[Mapping[str, Any] | str | None, _object("A JSON object of changes to config.json.")]
    override_generation_config: Annotated[
        Mapping[str, Any] | str | None, _object("A JSON object of changes to the model's sampling defaults.")
    ]
    speculative: Annotated[
        str | os.PathLike[str] | None,
        Option(
            "Where drafts come from: auto (the default), off, ngram, mtp, a smaller model, an assistant or an EAGLE-3 "
            "head.",
            c_char_p,
            _encode_path,
            str,
        ),
    ]
    num_speculative_tokens: Annotated[int | None, _count("The most drafts of a request in one step.", most=63)]
    mmproj: Annotated[
        str | os.PathLike[str] | None,
        Option("The file with a GGUF model's vision tower. Default: the one beside it.", c_char_p, _encode_path, str),
    ]
    max_image_tokens: Annotated[
        int | None, _count("The most tokens of one picture. Default: 4096 on a GPU, 1024 on the CPU.", most=16384)
    ]
    language_model_only: Annotated[bool, Option("Leave out the vision tower.", c_int32, _encode_switch, bool, False)]
    speculative_config: Annotated[
        Mapping[str, Any] | str | None,
        Option("vLLM's JSON form of the options for speculative decoding.", None, json_object, str),
    ]
    data_parallel_size: Annotated[int, _count("Copies of the model, each on its own cards or CPU threads.", default=1)]
    pipeline_layers: Annotated[
        str | None,
        Option(
            "Each stage's number of layers, as in 20,12. Default: by the devices' memory.",
            c_char_p,
            functools.partial(encode_name, example="20,12"),
            str,
        ),
    ]
    pipeline_parallel_size: Annotated[int, _count("The stages that the layers are divided among.", default=1)]
    host_memory_bytes: Annotated[
        int | None, _count("The most RAM to take; other experts are read from the files. Default: all.", c_int64, 2**62)
    ]


OPTIONS: dict[str, Option] = {
    name: get_args(hint)[1]
    for group in (_LeadingOptions, LoadOptions)
    for name, hint in get_type_hints(group, include_extras=True).items()
}


def without_config(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with `speculative` and `num_speculative_tokens` in place of `speculative_config`."""
    others = dict(options)
    if (config := others.pop("speculative_config", None)) is None:
        return others
    stated = speculative_options(json_object("speculative_config", config))
    if name := next((name for name in stated if others.get(name) not in (None, "auto", stated[name])), None):
        raise InvalidArgumentError(f"speculative_config and {name} disagree. Give only one of them.")
    return others | stated


def c_values(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, checked, as the fields of aw_model_options take them."""
    if unknown := sorted(options.keys() - OPTIONS.keys()):
        raise InvalidArgumentError(f"There is no option {unknown[0]!r}. The options are {', '.join(OPTIONS)}.")
    return {
        name: OPTIONS[name].to_c(name, value) for name, value in without_config(options).items() if value is not None
    }
