"""What describes a chat format."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..marked_json import write_marked
from ..messages import Message, as_json
from ..reasoning import USUAL_MARKS, Marks

# The start of {"name": ..., "arguments": ...}, up to the arguments, in the spellings that models use.
JSON_HEAD = (
    r"""\s*\{\s*(?:["']type["']\s*:\s*["']function["']\s*,\s*)?["']?name["']?\s*:\s*["']([^"'\\]+)["']\s*,?\s*"""
    r"""["']?(?:arguments|parameters)["']?\s*:\s*"""
)
NAME_ATTRIBUTE = r"""name=["']?([^\s"'<>]+?)["']?\s*/?>\s*"""  # the rest of a tag such as <invoke name="weather">


class Tags(NamedTuple):
    """How a format writes each argument, if it does not write them all as one JSON object."""

    key: str  # with KEY in place of its name
    value_end: str
    gap: str  # after that
    kinds: tuple[str, str] = ("", "")  # what follows the name if the value is a string, and if it is not

    def start(self, name: str, is_string: bool) -> str:
        return self.key.replace("KEY", name + self.kinds[not is_string])

    def read_key(self, written: str) -> tuple[str, bool | None]:
        """The name, and whether the value is a string, if the tag says so."""
        for kind, is_string in zip(self.kinds, (True, False), strict=True):
            if kind and written.endswith(kind):
                return written.removesuffix(kind).strip(), is_string
        return written.strip(), None

    def write(self, arguments: str) -> str:
        return "".join(
            self.start(key, isinstance(value, str)) + as_json(value) + self.value_end + self.gap
            for key, value in json.loads(arguments).items()
        )


@dataclass(frozen=True)
class CallSyntax:
    """Calls are written as: opening, (trigger, head, arguments, tail) with separators between, closing."""

    trigger: str  # empty: a call starts the answer
    head: str  # with NAME in place of the tool's, and INDEX in place of the call's number
    tail: str
    head_pattern: str  # the spellings of the head that are understood; its last matched group is the name
    separator: str | None  # None: one call a turn
    opening: str = ""
    closing: str = ""
    endings: tuple[str, ...] = ()  # what may follow a call's arguments, innermost first; never the answer's text
    tokens: tuple[str, ...] = ()  # parts that a vocabulary may hold as special tokens
    tags: Tags | None = None
    string_mark: str = ""  # arguments are in marked_json.py's notation, with this around each string
    listed: bool = False  # the trigger comes once, before a JSON list of the calls
    grouped: bool = False  # the trigger comes once, and each call begins with `head_start`
    head_start: str = ""  # a start of the head that shows a call even when the model forgets the trigger
    other_triggers: tuple[str, ...] = ()  # that the model writes by mistake

    @property
    def between(self) -> str:
        """From one call's tail to the next one's head."""
        trigger = "" if self.listed or self.grouped else self.trigger
        return ("\n" if self.separator is None else self.separator) + trigger

    def head_of(self, name: str, index: int = 0) -> str:
        return self.head.replace("INDEX", str(index)).replace("NAME", name)

    def spell(self, arguments: str) -> str:
        """From their JSON."""
        if self.string_mark:
            return write_marked(json.loads(arguments), self.string_mark)
        return self.tags.write(arguments) if self.tags else arguments

    def write(self, calls: Sequence[tuple[str, str]]) -> str:
        """Each call is a name and its arguments as JSON."""
        written = (self.head_of(name, i) + self.spell(given) + self.tail for i, (name, given) in enumerate(calls))
        return self.opening + self.trigger + "[" * self.listed + self.between.join(written) + self.closing


class Switch(NamedTuple):
    """The values of a template variable that turn thinking off and on."""

    off: Any = False
    on: Any = True


@dataclass(frozen=True)
class ChatFormat:
    name: str
    # A regular expression. It is searched in a sample chat in which the assistant calls probe(x=1).
    sign: str
    calls: CallSyntax
    # Rewrites a chat with calls and results into the messages that the template expects.
    history: Callable[[Sequence[Message]], list[Message]] = list
    # For templates that look for the tools in a message, not in the variable `tools`: puts them into a chat.
    declare_tools: Callable[[Sequence[Message], Sequence[Message]], list[Message]] | None = None
    # Further variables that a template may read, by name. Each is made from the tools.
    tool_variables: Mapping[str, Callable[[Sequence[Message]], str]] = field(default_factory=dict)
    # For text beside a call that the template must not get: the marker that it goes before, and its form around TEXT.
    text_before_call: tuple[str, str] | None = None
    marks: Marks = USUAL_MARKS
    reasoning_in_content: bool = False  # earlier reasoning goes there, between the marks, unless the template reads it
    switches: Mapping[str, Switch] = field(default_factory=dict)  # by the variable's name
    efforts: tuple[str, ...] = ()  # those that the models know, if the template would print any
    ends: tuple[str, ...] = ()  # tokens that end an answer, although a model's files may not say so
    known_by: str = ""  # only this family's templates have this text. They have the format even if they write no calls
    family_token: str = ""  # the markers and ends mean other things in a vocabulary without this token

    @property
    def markers(self) -> tuple[str, ...]:
        """What the parsers must see in an answer, even where the vocabulary has it as a special token."""
        return (*self.marks.tokens, *self.calls.tokens)
