"""What describes a chat format."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..messages import Message
from ..reasoning import USUAL_MARKS, Marks

# The start of {"name": ..., "arguments": ...}, up to the arguments, in the spellings that models use.
JSON_HEAD = (
    r"""\s*\{\s*(?:["']type["']\s*:\s*["']function["']\s*,\s*)?["']?name["']?\s*:\s*["']([^"'\\]+)["']\s*,?\s*"""
    r"""["']?(?:arguments|parameters)["']?\s*:\s*"""
)


class Tags(NamedTuple):
    """How a format writes each argument, if it does not write them all as one JSON object."""

    key: str  # with KEY in place of its name
    value_end: str
    gap: str  # after that

    def write(self, arguments: str) -> str:
        return "".join(
            self.key.replace("KEY", key)
            + (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
            + self.value_end
            + self.gap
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
    listed: bool = False  # the trigger comes once, before a JSON list of the calls
    head_start: str = ""  # a start of the head that shows a call even when the model forgets the trigger

    @property
    def between(self) -> str:
        """From one call's tail to the next one's head."""
        return ("\n" if self.separator is None else self.separator) + ("" if self.listed else self.trigger)

    def head_of(self, name: str, index: int = 0) -> str:
        return self.head.replace("INDEX", str(index)).replace("NAME", name)

    def write(self, calls: Sequence[tuple[str, str]]) -> str:
        """Each call is a name and its arguments as JSON."""
        spell = self.tags.write if self.tags else str
        written = (self.head_of(name, i) + spell(arguments) + self.tail for i, (name, arguments) in enumerate(calls))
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
    # For templates that look for the tools in a message, not in the variable `tools`: makes that message.
    declare_tools: Callable[[Sequence[Message]], Message] | None = None
    marks: Marks = USUAL_MARKS
    switches: Mapping[str, Switch] = field(default_factory=dict)  # by the variable's name
    known_by_trigger: bool = False  # only this family has the trigger, so a template that mentions it has the format
