"""Turns a command line that was written for vLLM into our own."""

import json
from collections.abc import Sequence
from typing import Any

from typer.core import TyperCommand

from ..errors import InvalidArgumentError
from ..options import json_object
from . import console, vllm_flags
from .vllm_syntax import Flag, Spellings, set_key, size_of, split

_SAMPLING_DEFAULTS = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")


class Translation:
    """`words` is the line for the command's own parser, and `notes` says what was dropped or replaced."""

    def __init__(self, words: Sequence[str], own: Spellings) -> None:
        self.notes: list[str] = []
        self._own = own
        self._kept: list[Flag] = []
        self._models: list[str] = []
        self._unneeded: list[str] = []
        self._refusals: list[str] = []
        self._more_ranks: dict[str, int] = {}
        self._drops_defaults = False

        line = split(words, own)
        for flag in line.flags:
            self._take(flag)
        if self._refusals:
            raise InvalidArgumentError("\n".join(dict.fromkeys(self._refusals)))
        self._gather_keys()
        self._multiply_ranks()
        self._drop_defaults()
        if self._unneeded:
            self.notes.insert(0, f"Not needed here, and ignored: {', '.join(dict.fromkeys(self._unneeded))}.")
        flags = [f"--{name}" if value is None else f"--{name}={value}" for name, value, _ in self._kept]
        self.words = [*self._models[-1:], *flags, *line.rest]

    def _take(self, flag: Flag) -> None:
        name, value = flag.name, flag.value
        if f"--{name}" in self._own:
            self._keep(flag)
        elif name in vllm_flags.KEYS:
            name, _, key = vllm_flags.KEYS[name].partition(".")
            self._kept.append(Flag(name, value, f"{key}.{flag.keys}".rstrip(".")))
        elif name in vllm_flags.REFUSED and value not in vllm_flags.REFUSED[name].neutral:
            self._refusals.append(f"anywarp lacks vLLM's --{name}. {vllm_flags.REFUSED[name].remedy}")
        elif name in vllm_flags.MORE_RANKS and value != "1":
            self._more_ranks[name] = _count(flag)
        elif name == "model":
            self._models.append(str(value))
        elif (name, value) == ("load-format", "dummy"):
            self._kept.append(Flag("random-weights"))
        elif name == "generation-config" and value != "auto":
            self._drops_defaults = True
            if value != "vllm":
                self._refusals.append("--generation-config takes auto or vllm. Use --override-generation-config.")
        elif name not in vllm_flags.NAMES and not vllm_flags.is_negation(name):
            self._kept.append(flag)  # the short name of a flag that this command lacks, which its parser will say
        elif name != "config":
            remark = vllm_flags.REMARKS.get(name)
            self._unneeded.append(f"--{name} ({remark})" if remark else f"--{name}")

    def _keep(self, flag: Flag) -> None:
        name, value = flag.name, str(flag.value)
        if name == "max-model-len" and value.lower() in ("auto", "-1"):  # what fits, which is our default
            self._remove(name)
            return
        if name in vllm_flags.SIZES and (size := size_of(value)) is not None:
            flag = Flag(name, str(size))
        elif name == "kv-cache-dtype" and value == "fp8_e5m2":
            flag = Flag(name, "fp8")
            self.notes.append("For fp8_e5m2 the cache is fp8_e4m3, which has the same size and is more precise.")
        elif name == "kv-cache-dtype" and value in ("float16", "bfloat16"):
            flag = Flag(name, "auto")
            self.notes.append(f"For {value} the cache has the model's type, which --dtype sets.")
        self._kept.append(flag)

    def _remove(self, name: str) -> list[Flag]:
        removed = [flag for flag in self._kept if flag.name == name]
        self._kept = [flag for flag in self._kept if flag.name != name]
        return removed

    def _gather_keys(self) -> None:
        """Dotted keys amend the flag's whole object, if there is one."""
        for name in dict.fromkeys(flag.name for flag in self._kept if flag.keys):
            if name not in vllm_flags.OBJECTS:
                raise InvalidArgumentError(f"--{name} takes no JSON object, so its name cannot have a dot.")
            flags = self._remove(name)
            whole = json_object(f"--{name}", next((flag.value for flag in flags[::-1] if not flag.keys), {}))
            for flag in flags:
                if flag.keys:
                    set_key(whole, flag.keys, str(flag.value))
            self._kept.append(Flag(name, json.dumps(whole)))

    def _multiply_ranks(self) -> None:
        """The same cards serve the same model, split in the one way that we have."""
        if not self._more_ranks:
            return
        given = self._remove("tensor-parallel-size")
        ranks = _count(given[-1]) if given else 1
        for count in self._more_ranks.values():
            ranks *= count
        self._kept.append(Flag("tensor-parallel-size", str(ranks)))
        asked = " and ".join(f"--{name} {count}" for name, count in self._more_ranks.items())
        self.notes.append(f"For {asked}, the same cards are used with --tensor-parallel-size {ranks}.")

    def _drop_defaults(self) -> None:
        if self._drops_defaults:
            name = "override-generation-config"
            given = json_object(f"--{name}", next((flag.value for flag in self._remove(name)[::-1]), {}))
            self._kept.append(Flag(name, json.dumps(dict.fromkeys(_SAMPLING_DEFAULTS) | given)))


def _count(flag: Flag) -> int:
    text = str(flag.value)
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        raise InvalidArgumentError(f"--{flag.name} must be a whole number above 0, not {text!r}.")
    return int(text)


class EngineCommand(TyperCommand):
    """A command that loads a model. It takes vLLM's flags and spellings too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = {
            spelling: not getattr(parameter, "is_flag", False)
            for parameter in self.get_params(ctx)
            for spelling in (*parameter.opts, *parameter.secondary_opts)
            if spelling.startswith("-")
        }
        try:
            translation = Translation(args, own)
        except InvalidArgumentError as error:
            ctx.fail(str(error))
        left = super().parse_args(ctx, translation.words)
        for note in translation.notes:
            console.note(note)
        return left
