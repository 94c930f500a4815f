"""Flags that several commands share, each declared once, as a field of a group."""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from .._capi import ModelOptions
from .._engine import Inspected, check_model, model_options
from .._mpi import find_job
from ..errors import InvalidArgumentError
from ..hub import resolve, resolve_adapter, resolve_drafts
from ..hub.repository import Check
from ..options import OPTIONS, json_object
from ..options import Dtype as Dtype
from ..options import Mix as Mix
from ..settings import INT32_MAX, check_sampling
from ..text.template_options import TemplateOptions

ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="A model's folder, a GGUF file, or a hub name: org/name or org/name:Q4_K_M.")
]
RandomWeightsFlag = Annotated[bool, Option("--random-weights", help="Read only the config, or a lone one.")]
JsonFlag = Annotated[bool, Option("--json", help="Print one JSON object.")]


class Hub(enum.Enum):
    huggingface = "huggingface"
    modelscope = "modelscope"


def _flag_of(name: str) -> Any:
    option = OPTIONS[name]
    names = [f"--{name.replace('_', '-')}"] if option.flag_type is bool else []  # or Typer adds a --no- form
    return Option(*names, help=option.help, case_sensitive=option.flag_type is not Mix)


DtypeFlag = Annotated[Dtype, _flag_of("dtype")]
QuantizeFlag = Annotated[Mix | None, _flag_of("quantize")]
ThreadsFlag = Annotated[int | None, _flag_of("threads")]
OverridesFlag = Annotated[str | None, _flag_of("hf_overrides")]
HubFlag = Annotated[Hub, Option(help="Where a hub name is downloaded from.")]


def count_option(*names: str, least: int, help: str) -> Any:
    def check(value: int | None) -> int | None:
        if value is not None and not least <= value <= INT32_MAX // 4:  # so that sums of a few fit in C too
            raise BadParameter(f"it must be from {least} to {INT32_MAX // 4}.")
        return value

    return Option(*names, callback=check, metavar="N", help=help)


if TYPE_CHECKING:

    class _OptionFlags:
        def __getattr__(self, name: str) -> Any: ...

else:
    _OptionFlags = dataclasses.make_dataclass(
        "_OptionFlags",
        [(name, Annotated[each.flag_type | None, _flag_of(name)], each.default) for name, each in OPTIONS.items()],
    )


@dataclass
class EngineFlags(_OptionFlags):
    """A flag for each load option."""

    hub: HubFlag = Hub.huggingface

    def __post_init__(self) -> None:
        model_options(**self._given())

    def _given(self) -> dict[str, Any]:
        return {name: getattr(value, "value", value) for name, value in vars(self).items() if name in OPTIONS}

    def keywords(self, **defaults: int) -> dict[str, Any]:
        """For `model_options` and `LLM`. `defaults` stand in for flags that were not given."""
        given = resolve_drafts(self._given(), self.hub.value)
        if self.lora is not None:
            given["lora"] = resolve_adapter(self.lora, self.hub.value)
        return given | {name: value for name, value in defaults.items() if given[name] is None}

    def resolve(self, model: str, *, config_only: bool = False, check: Check | None = None) -> Path:
        return resolve(model, self.hub.value, config_only=config_only, check=check, options=self._given())

    def check(self, path: Path, *, config_only: bool = False) -> Inspected:
        return check_model(path, config_only=config_only, options=self._given())

    def overridden_sampling(self) -> set[str]:
        return set(json_object("override_generation_config", self.override_generation_config or {}))

    def follow_unless_first(self, model: str, options: ModelOptions) -> None:
        """In an MPI job only rank 0 returns, to read, print or listen."""
        if (job := find_job(options)) and job.rank > 0:
            job.follow(self.resolve(model, config_only=bool(options.random_weights)), options)


@dataclass
class TemplateFlags:
    chat_template: Annotated[
        str | None, Option(metavar="FILE", help="A Jinja chat template, in place of the model's own.")
    ] = None
    default_chat_template_kwargs: Annotated[
        str | None, Option(metavar="JSON", help="Variables for the chat template, where a chat does not set them.")
    ] = None

    def __post_init__(self) -> None:
        self.options = TemplateOptions.read(self.chat_template, self.default_chat_template_kwargs)


@dataclass
class SamplingFlags:
    temperature: Annotated[float | None, Option(help="0 is greedy. Sampling defaults are the model's own.")] = None
    top_k: Annotated[int | None, Option(help="Keep this many of the likeliest tokens; 0 keeps all.")] = None
    top_p: Annotated[float | None, Option(help="Keep the likeliest tokens up to this total probability.")] = None
    min_p: Annotated[float | None, Option(help="Drop tokens below this share of the best one's probability.")] = None
    repetition_penalty: Annotated[float | None, Option(help="Above 1, discourages tokens already seen.")] = None
    presence_penalty: Annotated[float | None, Option(help="Subtracted once from tokens in the answer.")] = None
    frequency_penalty: Annotated[float | None, Option(help="Subtracted for each use in the answer.")] = None
    seed: Annotated[int | None, Option(help="Makes sampling repeatable.")] = None

    def __post_init__(self) -> None:
        self.settings = check_sampling(dataclasses.asdict(self))


@dataclass
class AnswerFlags:
    max_tokens: Annotated[int | None, Option(help="The longest answer, in tokens.")] = None
    stop: Annotated[
        list[str] | None, Option(metavar="TEXT", help="End the answer before this text. May be repeated.")
    ] = None
    system: Annotated[str | None, Option(help="A system message.")] = None
    chat_template_kwargs: Annotated[
        str | None, Option(metavar="JSON", help='Variables for the chat template: {"enable_thinking": false}.')
    ] = None

    def __post_init__(self) -> None:
        self.settings = check_sampling({"max_tokens": self.max_tokens, "stop": self.stop})
        self.opening = [] if self.system is None else [{"role": "system", "content": self.system}]
        self.variables = json_object("--chat-template-kwargs", self.chat_template_kwargs or {})


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each dataclass parameter as flags. A value that a group refuses is a usage error."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def gather(**values: Any) -> None:
        try:
            for name, group in groups.items():
                values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        except InvalidArgumentError as error:
            raise BadParameter(str(error)) from None
        command(**values)

    gather.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather
