"""Splits a command line as vLLM would: underscores, short names, dotted JSON keys, lists and --config files."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from .._files import read_text
from ..errors import BadModelError, InvalidArgumentError
from . import vllm_flags

Spellings = Mapping[str, bool]  # a command's own flags, with their dashes, and whether each takes a value


class Flag(NamedTuple):
    name: str  # long, and without its dashes
    value: str | None = None  # None for a switch
    keys: str = ""  # what follows the name's first dot


class Line(NamedTuple):
    flags: list[Flag]
    rest: list[str]  # for the command's own parser: arguments, short flags, and what is not known
    arguments: list[str]  # words that follow no flag; they are in `rest` too


def size_of(text: str) -> int | None:
    """32k is 32,000, and 32K is 32,768."""
    found = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)([kmgt])", text.strip(), re.IGNORECASE | re.ASCII)
    if not found:
        return None
    return int(Fraction(found[1]) * (1024 if found[2].isupper() else 1000) ** ("kmgt".index(found[2].lower()) + 1))


def set_key(target: dict[str, Any], keys: str, text: str) -> None:
    """For `--flag.a.b VALUE`. With a + after the keys, the value is a list with commas, which is appended."""
    *path, last = keys.removesuffix("+").split(".")
    for key in path:
        if not isinstance(target.get(key), dict):
            target[key] = {}
        target = target[key]
    if keys.endswith("+"):
        target[last] = [*(target[last] if isinstance(target.get(last), list) else ()), *text.split(",")]
        return
    try:
        target[last] = json.loads(text)
    except (ValueError, RecursionError):
        target[last] = size_of(text) or text


def _long_name(spelling: str, own: Spellings) -> str | None:
    """None if it is nobody's long flag, or one of our short ones."""
    if spelling.startswith("--"):
        spelling = spelling.replace("_", "-")
    if spelling in own:
        return spelling[2:] if spelling.startswith("--") else None
    if spelling in vllm_flags.ALIASES:
        return vllm_flags.ALIASES[spelling]
    if not spelling.startswith("--"):
        return None
    name = spelling[2:]
    if name in vllm_flags.NAMES or vllm_flags.is_negation(name):
        return name
    known = vllm_flags.NAMES | {flag[2:] for flag in own if flag.startswith("--")}
    longer = [each for each in known if each.startswith(f"{name}-")]  # as in --tensor-parallel
    return longer[0] if len(longer) == 1 and "-" in name else None


def _takes_value(name: str, own: Spellings) -> bool:
    return own.get(f"--{name}", name not in vllm_flags.SWITCHES and not vllm_flags.is_negation(name))


def _is_flag(word: str) -> bool:
    return word.startswith("-") and not re.fullmatch(r"-[0-9.]*", word)


def split(words: Sequence[str], own: Spellings) -> Line:
    """Our own flags mean what they would without vLLM's syntax."""
    line, waiting = Line([], [], []), list(reversed(words))
    open_list: str | None = None  # the flag that a bare word would continue
    last_item: int | None = None  # where the latest such word is in line.flags
    while waiting:
        word = waiting.pop()
        if word == "--":
            line.arguments.extend(reversed(waiting))
            line.rest.extend([word, *reversed(waiting)])
            break
        if not _is_flag(word):
            if open_list:
                last_item = len(line.flags)
                line.flags.append(Flag(open_list, word))
            else:
                line.arguments.append(word)
                line.rest.append(word)
            continue
        spelling, equals, value = re.sub("^-O([0-9])$", r"-O=\1", word).partition("=")
        spelling, _, keys = spelling.partition(".")
        name, open_list = _long_name(spelling, own), None
        if name is None:
            line.rest.extend([word, waiting.pop()] if own.get(word) and waiting else [word])
        elif not _takes_value(name, own):
            if equals or keys:
                raise InvalidArgumentError(f"{spelling} takes no value.")
            line.flags.append(Flag(name))
        else:
            if not equals:
                # Else a flag that is dropped could take the next one with it.
                if not waiting or (f"--{name}" not in own and _is_flag(waiting[-1])):
                    raise InvalidArgumentError(f"{spelling} needs a value.")
                value = waiting.pop()
            line.flags.append(Flag(name, value, keys))
            open_list = name if name in vllm_flags.LISTS and not equals else None

    stored = _config_file(line, own)
    if last_item is not None and not line.arguments and all(flag.name != "model" for flag in stored + line.flags):
        line.flags.append(Flag("model", line.flags.pop(last_item).value))  # as in `--api-key KEY MODEL`
    return line._replace(flags=stored + line.flags)


def _config_file(line: Line, own: Spellings) -> list[Flag]:
    """Its flags, but for those that the command line has too."""
    files = [str(flag.value) for flag in line.flags if flag.name == "config"]
    if not files:
        return []
    if len(files) > 1:
        raise InvalidArgumentError("--config may be given only once.")
    given = {flag.name for flag in line.flags if not flag.keys} | ({"model"} if line.arguments else set())
    return [flag for flag in _flags_in(Path(os.path.expanduser(files[0])), own) if flag.name not in given]


def _flags_in(file: Path, own: Spellings) -> Iterator[Flag]:
    import yaml

    try:
        settings = yaml.safe_load(read_text(file)) or {}
    except BadModelError as error:
        raise InvalidArgumentError(str(error)) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{file} is not valid YAML. {error}") from None
    if not isinstance(settings, dict):
        raise InvalidArgumentError(f"{file} must hold flags and their values, as in `tensor-parallel-size: 2`.")
    for key, value in settings.items():
        spelling, _, keys = f"--{key}".partition(".")
        if (name := _long_name(spelling, own)) is None or name == "config":
            raise InvalidArgumentError(f"{file} has {key!r}, which is not a flag of this command. Leave it out.")
        if not _takes_value(name, own):
            if not isinstance(value, bool):
                raise InvalidArgumentError(f"In {file}, {key} must be true or false.")
            yield from [Flag(name)] * value
        elif value is not None:
            for item in value if isinstance(value, list) and not keys else [value]:
                yield Flag(name, _as_word(item, file), keys)


def _as_word(value: object, file: Path) -> str:
    try:
        return json.dumps(value) if isinstance(value, dict | list | bool) else str(value)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{file} has a value that JSON lacks ({error}). Put it in quotes.") from None
