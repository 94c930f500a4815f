"""Tool calls whose arguments are tagged one by one.

A value stands bare and nothing in it is escaped. So in most formats only its schema tells a string from a number, and
only what follows a closing tag tells whether the tag ends the value or is part of it.
"""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from .argument_types import ValueType
from .formats import CallSyntax
from .lenient_json import is_json, quote
from .tool_calls import LONGEST_HEAD, ToolCallParser, Tools

_END = "\ud800"  # stands for the end of the answer; decoded text never holds a lone surrogate
_SPACE, _NAME = r"\s{0,64}", r"([^<>\n\ud800]{1,128})"  # bounded, so that little text is ever held back


class _Ending(NamedTuple):
    """One way in which a value ends."""

    whole: re.Pattern[str]
    start: re.Pattern[str]  # matches any text that could still become it
    is_slip: bool  # the value's closing tag is missing


def _atoms(tags: str) -> list[str]:
    """A regular expression for each character of some tags. Whitespace may stand between two tags."""
    tags = re.sub(r">\s*(?=[<\ud800])", "> ", tags.strip()).replace("KEY", "\0")
    return [{" ": _SPACE, "\0": _NAME}.get(character) or re.escape(character) for character in tags]


def _ending(atoms: Iterable[str], is_slip: bool) -> _Ending:
    atoms = list(atoms)
    return _Ending(re.compile("".join(atoms)), re.compile("".join(rf"(?:{atom}|\Z)" for atom in atoms)), is_slip)


@functools.cache
def _endings(syntax: CallSyntax, exact: bool) -> list[_Ending]:
    assert syntax.tags
    close, key = syntax.tags.value_end, syntax.tags.key
    if exact:
        return [_ending(map(re.escape, close), False)]
    line_break = ["\n"] * close.startswith("\n")
    maybe_break = ["\n?"] * len(line_break)
    inner, outer = syntax.endings[0], syntax.endings[-1]  # such as </function> and </tool_call>; GLM has only one
    next_things = {_END, syntax.trigger, syntax.head_start} - {""}
    call_ends = {end + each for end in (inner, outer) for each in next_things} | {inner + outer}
    return [
        *(_ending(maybe_break + _atoms(close + each), False) for each in sorted({key, inner, outer, *next_things})),
        *(_ending(maybe_break + _atoms(each), True) for each in sorted(call_ends)),
        _ending(line_break + _atoms(key), True),
    ]


class TaggedParser(ToolCallParser):
    """Turns the arguments into JSON as they come. A string streams, and any other value is given when it is whole."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        assert tools.syntax.tags
        self._tags = tools.syntax.tags
        self._key_pattern = re.compile("".join(_atoms(self._tags.key)) + r"\Z")
        self._endings = _endings(tools.syntax, tools.exact)
        self._call_starts = tuple(filter(None, (tools.syntax.trigger, tools.syntax.head_start)))
        self._keys: set[str] = set()  # of the call under way
        self._type = ValueType()  # of the value under way
        self._key, self._is_quoted = "", False
        self._is_string: bool | None = None  # as its tag says
        self._in_group = False  # a grouped syntax's closing is still to come
        self._value: list[str] | None = None  # None while it streams
        self._skips = ""  # the line break before it
        self._after_end: list[str] = []  # the text from what seems to be the call's end on

    def _finish(self, is_cut: bool) -> None:
        if self._step == self._in_value:
            if not is_cut:
                self._find_ending(self._held + _END)
            if self._step == self._in_value:
                self.is_cut = True
                self._end_value()
        if self._step == self._after_seeming_end:
            self._confirm_end()
        if self._step == self._between_values:
            self.is_cut = self.is_cut or is_cut
            self._add_arguments("}")
        else:
            super()._finish(is_cut)

    def _in_head(self, character: str) -> None:
        if character == "<" and (name := self._name_in(self._held)):
            self._start_call(name)
            self._add_arguments("{")
            self._step, self._held, self._keys = self._between_values, character, set()
        elif character == "{" and self._name_in(self._held) in self._tools.parameters:  # JSON in place of the tags
            super()._in_head(character)
        else:
            self._held += character
            self._check_head()

    def _start_call(self, name: str) -> None:
        super()._start_call(name)
        self._in_group = self._syntax.grouped

    def _after_call(self, character: str) -> None:
        """Inside a group, the start of a head counts as a trigger."""
        text, start = (self._held + character).lstrip(), self._syntax.head_start
        if not (self._in_group and text and start.startswith(text)):
            self._in_group = self._in_group and text not in self._syntax.endings[1:]
            super()._after_call(character)
            return
        self._held = text
        if text == start:
            self._step, self._triggered, self._space = self._in_head, True, ["\n"] if self._has_text else []

    def _between_values(self, character: str) -> None:
        """What is neither a key nor the call's end is dropped."""
        self._held = self._held[-LONGEST_HEAD:] + character
        if character == ">" and (key := self._key_pattern.search(self._held)):
            self._start_value(*self._tags.read_key(key[1]))
            return
        ends = (*self._syntax.endings, *self._call_starts)
        if end := next((end for end in ends if self._held.endswith(end)), None):
            self._add_arguments("}")
            self._end_call()
            self._run(end)

    def _start_value(self, key: str, is_string: bool | None) -> None:
        self._type, self._is_quoted = self._parameters.type_of(key), key in self._parameters.quoted
        self._is_string = is_string
        streams = self._type.is_only_strings if is_string is None else is_string and self._type.takes_strings
        self._value = None if streams and not self._is_quoted else []
        self._add_arguments(", " * bool(self._keys) + quote(key) + ": " + '"' * (self._value is None))
        self._key = key
        self._keys.add(key)
        self._step, self._held, self._skips = self._in_value, "", "\n" * self._tags.key.endswith("\n")

    def _in_value(self, character: str) -> None:
        skips, self._skips = self._skips, ""
        if character != skips:
            self._find_ending(self._held + character)

    def _find_ending(self, text: str) -> None:
        """Adds to the value all of the text that cannot be part of its ending, and holds the rest."""
        for start, character in enumerate(text):
            if character not in "\n<":
                continue
            rest = text[start:]
            possible = [ending for ending in self._endings if ending.start.fullmatch(rest)]
            matches = [(ending, ending.whole.fullmatch(rest)) for ending in possible]
            whole = next((match for ending, match in matches if match and self._is_plausible(ending, match)), None)
            if whole or any(not match for _, match in matches):
                self._add_to_value(text[:start])
                self._held = rest
                if whole and (whole.groups() or self._tools.exact):
                    self._end_value()
                    self._run(rest)
                elif whole:
                    self._step, self._held, self._after_end = self._after_seeming_end, "", [rest.removesuffix(_END)]
                    if rest.endswith(self._call_starts):
                        self._confirm_end()
                return
        self._add_to_value(text.removesuffix(_END))
        self._held = ""

    def _is_plausible(self, ending: _Ending, match: re.Match[str]) -> bool:
        """Unless the closing tag before it is just as it should be, a key must be one that the call still lacks."""
        if not match.groups() or (not ending.is_slip and match[0].startswith(self._tags.value_end)):
            return True
        key, known = self._tags.read_key(match[1])[0], self._parameters.named
        return key not in self._keys and (key in known or not known)

    def _after_seeming_end(self, character: str) -> None:
        """If a value's closing tag comes before another call does, the value has only quoted the end of a call."""
        self._after_end.append(character)
        self._held, tag = self._held[-LONGEST_HEAD:] + character, self._tags.value_end.strip()
        if self._held.endswith(self._call_starts):
            self._confirm_end()
        elif self._held.endswith(tag):
            tag = self._tags.value_end if self._held.endswith(self._tags.value_end) else tag
            self._add_to_value("".join(self._after_end).removesuffix(tag))
            self._step, self._held = self._in_value, tag

    def _confirm_end(self) -> None:
        self._end_value()
        self._run("".join(self._after_end))

    def _add_to_value(self, text: str) -> None:
        if self._value is None:
            self._add_arguments(quote(text)[1:-1])
        else:
            self._value.append(text)

    def _end_value(self) -> None:
        if self._value is None:
            self._add_arguments('"')
        else:
            self._add_arguments(self._parameters.retyped(self._key, self._as_json("".join(self._value))))
        self._step, self._held = self._between_values, ""

    def _as_json(self, text: str) -> str:
        if self._is_quoted and is_json(text):
            return text
        if self._is_string is False and is_json(text):
            word = text.strip()
            convert = self._type.converter(is_string=word.startswith('"'))
            return convert(word) if convert else word
        return self._type.from_bare_text(text)
