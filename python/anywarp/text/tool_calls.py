"""Finds tool calls in an answer as it arrives."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .argument_types import Parameters
from .events import Arguments, CallStart, Content, Event
from .formats import CallSyntax
from .lenient_json import LenientJson, members, quote, repair
from .marked_json import MarkedJson
from .stop_strings import hold_back

LONGEST_HEAD = 300  # characters before a call's arguments
_WRAPPER = re.compile(r"\s*(?:```(?:json)?\s*\[?|\[)\s*")  # a code fence or a list, between the trigger and the JSON


@dataclass(frozen=True)
class Tools:
    """The calls that an answer may hold."""

    syntax: CallSyntax
    parameters: Mapping[str, Parameters]  # by the tool's name
    single: bool = False  # the answer ends with its first call
    exact: bool = False  # a grammar holds the model to the syntax, so nothing is taken for a slip


class ToolCallParser:
    """For arguments in JSON. It works a character at a time, so the result does not depend on where the text is cut.

    A call whose name comes first starts at once, and its arguments follow as they come. Any other starts when it is
    whole. What only looked like a call stays in the text. A call and the whitespace around it part texts as a line
    break.
    """

    def __init__(self, tools: Tools) -> None:
        self.has_calls = False
        self.done = False  # the one call that is allowed is whole
        self.is_cut = False  # the answer ended inside a call's arguments
        self._tools, self._syntax = tools, tools.syntax
        self._single = tools.single or self._syntax.separator is None
        head_start = "" if tools.exact else self._syntax.head_start
        self._triggers = (self._syntax.trigger, *(() if tools.exact else self._syntax.other_triggers))
        self._markers = [marker for marker in (*self._triggers, self._syntax.opening, head_start) if marker]
        self._openers = "{(" if self._syntax.string_mark else "{"  # of the arguments
        self._enders = "".join(ending[0] for ending in self._syntax.endings)
        self._head_is_json = self._syntax.head.lstrip().startswith("{")
        # Some models write a call's JSON without its tags. At the start of an answer, that is still a call.
        trigger = self._syntax.trigger
        may_start_bare = not trigger or (self._head_is_json and not trigger.startswith("[") and not tools.exact)
        self._step: Callable[[str], None] = self._at_start if may_start_bare else self._in_text
        self._events: list[Event] = []
        self._has_text = False
        self._space: list[str] = []  # what would be dropped if a call followed
        self._held = ""
        self._triggered = False  # without a trigger, only a known name tells a call from other text
        self._is_open = False  # a trigger's closing tag is still to come, so more JSON is another call
        self._is_wrapped = False
        self._parameters = Parameters()  # of the call under way
        self._json = LenientJson()
        self._raw: list[str] = []  # an object that is read whole, as written
        self._mended: list[str] = []  # and as valid JSON

    def feed(self, text: str) -> list[Event]:
        self._run(text)
        events, self._events = self._events, []
        return events

    def flush(self, is_cut: bool) -> list[Event]:
        """At the answer's end. `is_cut` if a limit or a stop string ended it, not the model."""
        if self._step == self._in_object and not is_cut:
            self._read_object()
        elif self._step == self._in_head and not is_cut:
            self._call_without_arguments(self._held)
        if not self.done:
            self._finish(is_cut)
        return self.feed("")

    def _finish(self, is_cut: bool) -> None:
        if self._step == self._in_arguments:
            self.is_cut = is_cut or self._json.in_string
            self._add_arguments(self._json.close())
        elif self._step not in (self._in_tail, self._after_call) and (
            text := "".join([*self._space, *(self._raw or self._held)])
        ):
            self._events.append(Content(text))

    def _run(self, text: str) -> None:
        for character in text:
            if self.done:
                break
            self._step(character)

    def _release(self, text: str) -> None:
        words = text.rstrip()
        if words:
            self._events.append(Content("".join(self._space) + words))
            self._space, self._has_text = [], True
        if words != text:
            self._space.append(text[len(words) :])

    def _add_arguments(self, text: str) -> None:
        if text:
            self._events.append(Arguments(text))

    def _at_start(self, character: str) -> None:
        if character.isspace():
            self._space.append(character)
        else:
            self._step = self._in_head if self._may_start_a_call(character) else self._in_text
            self._step(character)

    def _may_start_a_call(self, text: str) -> bool:
        """Where there was no trigger."""
        if self._head_is_json:
            return text.startswith("{")
        return any(name.startswith(text.rstrip()) for name in self._tools.parameters)

    def _in_text(self, character: str) -> None:
        text, self._held = hold_back(self._held + character, self._markers)
        self._release(text)
        if self._held not in self._markers:
            return
        if self._held != self._syntax.opening:
            self._step, self._triggered = self._in_head, self._held in self._triggers
            self._is_open, self._is_wrapped = self._head_is_json and bool(self._syntax.endings), False
        if self._held != self._syntax.head_start:
            self._space.append(self._held)
            self._held = ""

    def _name_in(self, head: str) -> str | None:
        found = re.fullmatch(self._syntax.head_pattern, head)
        name = found[found.lastindex or 0] if found else None
        return name if self._triggered or name in self._tools.parameters else None

    def _in_head(self, character: str) -> None:
        if character == "{" and self._is_open and _WRAPPER.fullmatch(self._held):
            self._space.append(self._held)
            self._held, self._is_wrapped = "", True
        if character in self._openers and (name := self._name_in(self._held)):
            self._start_call(name)
            self._step, self._json = self._in_arguments, self._arguments_reader()
            self._step(character)
            return
        self._held += character
        if self._head_is_json and self._held.lstrip().startswith("{"):
            # An object that has got this far without its arguments has another order, or is no call.
            if character in "}[" or self._held.count("{") > 1 or len(self._held) > LONGEST_HEAD:
                self._start_object()
        elif not self._triggered and not self._may_start_a_call(self._held):
            self._give_up()
        else:
            self._check_head()

    def _arguments_reader(self) -> LenientJson:
        if self._syntax.string_mark:
            return MarkedJson(self._syntax.string_mark, self._syntax.tail, self._parameters.retype)
        return LenientJson(self._enders, self._parameters.retype)

    def _check_head(self) -> None:
        trigger = self._syntax.trigger
        for ending in (*self._syntax.endings[-2:], trigger):
            if ending and self._held.endswith(ending) and self._call_without_arguments(self._held[: -len(ending)]):
                self._run(ending)
                return
        if trigger and self._held.endswith(trigger):  # the first one was only mentioned
            self._release(self._held.removesuffix(trigger))
            self._space.append(trigger)
            self._held, self._triggered = "", True
        elif len(self._held) > LONGEST_HEAD:
            self._give_up()

    def _call_without_arguments(self, head: str) -> bool:
        if self._head_is_json and head.lstrip().startswith("{"):
            self._start_object()
            if self._step == self._in_object:
                self._read_object()
        elif self._syntax.trigger and (name := self._name_in(head)) and name in self._tools.parameters:
            self._whole_call(name, "{}")
            return True
        return False

    def _give_up(self) -> None:
        self._release("".join(self._raw) or self._held)
        self._step, self._held, self._raw = self._in_text, "", []

    def _start_object(self) -> None:
        if not self._triggered and self._syntax.trigger:
            self._give_up()
            return
        text, self._held = self._held, ""
        self._step, self._json = self._in_object, LenientJson(self._enders)
        self._raw, self._mended = [text[: text.index("{")]], []
        self._run(text[text.index("{") :])

    def _in_object(self, character: str) -> None:
        self._mended.append(self._json.feed(character))
        unread = self._json.unread
        self._raw.append("" if unread else character)
        if self._json.done:
            self._read_object()
            self._run(unread)

    def _read_object(self) -> None:
        try:
            fields = members("".join(self._mended) + self._json.close())
            fields = members(fields["function"]) if fields.get("function", "").startswith("{") else fields
            name = json.loads(fields["name"])
        except (KeyError, RecursionError, ValueError):
            self._give_up()
            return
        others = {key: value for key, value in fields.items() if key not in ("name", "type", "id")}
        beside_name = "{" + ", ".join(f"{quote(key)}: {value}" for key, value in others.items()) + "}"
        arguments = next((others[key] for key in ("arguments", "parameters", "args") if key in others), beside_name)
        arguments = json.loads(arguments).strip() if arguments.startswith('"') else arguments
        arguments = "{}" if arguments in ("", "null") else arguments
        if isinstance(name, str) and (self._triggered or name in self._tools.parameters) and arguments.startswith("{"):
            self._whole_call(name, arguments)
        else:
            self._give_up()

    def _whole_call(self, name: str, arguments: str) -> None:
        self._start_call(name)
        self._add_arguments(repair(arguments, self._parameters.retype))
        self._end_call()

    def _start_call(self, name: str) -> None:
        self._events.append(CallStart(name))
        self._parameters = self._tools.parameters.get(name, Parameters())
        self._space, self._held, self._raw, self.has_calls = [], "", [], True

    def _in_arguments(self, character: str) -> None:
        self._add_arguments(self._json.feed(character))
        if not self._json.done:
            return
        if self._head_is_json and not self._json.unread and not self._single:
            self._step, self._json = self._in_tail, LenientJson(self._enders)
            self._json.feed("{")
        else:
            self._end_call()
            self._run(self._json.unread)

    def _in_tail(self, character: str) -> None:
        """The rest of the object around the arguments. A model may forget its brace."""
        self._json.feed(character)
        if self._json.done:
            self._end_call()
            self._run(self._json.unread)

    def _end_call(self) -> None:
        self._step, self._held, self.done = self._after_call, "", self._single

    def _after_call(self, character: str) -> None:
        text, endings = (self._held + character).lstrip(), (*self._syntax.endings, "}")  # or a brace too many
        if self._is_open and text == "{":
            self._step, self._held, self._triggered = self._in_head, text, False
            self._space = ["\n"] if self._has_text else []
            return
        if self._is_open:
            endings += (",", "]", "```") if self._is_wrapped else (",",)
            self._is_open = text not in self._syntax.endings
        self._held = "" if text in endings else text
        if self._held and not any(ending.startswith(self._held) for ending in endings):
            self._step, self._held, self._space = self._in_text, "", ["\n"] if self._has_text else []
            self._run(text)


class ListParser(ToolCallParser):
    """For one trigger and a JSON list of calls."""

    def _may_start_a_call(self, text: str) -> bool:
        return text == "[" or super()._may_start_a_call(text)

    def _in_head(self, character: str) -> None:
        if not self._held and (character.isspace() or character == "["):
            self._space.append(character)
        else:
            super()._in_head(character)

    def _after_call(self, character: str) -> None:
        if character == ",":
            self._step = self._in_head
        elif character != "]":
            super()._after_call(character)
