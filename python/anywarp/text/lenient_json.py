"""Turns what a model meant as a JSON object into valid JSON, as it arrives.

Libraries that repair JSON need the whole text, but arguments are streamed and cannot be taken back.
"""

import enum
import json
import re
from collections.abc import Callable, Sequence

SCALAR = re.compile(r"true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}

_SPACE = " \t\r\n"
_ORDINARY = re.compile(r"""[^"'\\\x00-\x1f]+""")
_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})')
_ESCAPE_START = re.compile(r"\\(?:u[0-9a-fA-F]{0,3})?")
_LONGEST_SCALAR = 400

OTHER = "\0other"  # in place of a key: an item of an array, or a member that a schema does not name
_DEEPEST_RETYPED = 32

# Given the keys that lead to a JSON scalar: None, or a function that gives the JSON to write for it.
# The second argument says whether the scalar is a string.
Retype = Callable[[Sequence[str], bool], Callable[[str], str] | None]


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class _Expect(enum.Enum):
    KEY = enum.auto()
    COLON = enum.auto()
    VALUE = enum.auto()
    COMMA = enum.auto()


class LenientJson:
    """Valid JSON passes unchanged. The result does not depend on where the text is cut.

    It mends single quotes, bare keys and words, Python's constants, line breaks, quotes and stray backslashes in
    strings, missing and spare commas, and missing or wrong brackets. The text must start with a bracket.
    Outside strings, any character in `enders` ends it.
    """

    gap = ""  # is written after each comma and colon

    def __init__(self, enders: str = "", retype: Retype | None = None) -> None:
        self.done = False
        self.unread = ""  # the character of `enders` that ended it
        self._enders, self._retype = enders, retype
        self._out: list[str] = []
        self._closers: list[str] = []  # of the open brackets
        self._path: list[str] = []  # the key of each, as JSON; empty if it has none
        self._open_objects = 0
        self._expect = _Expect.VALUE
        self._has_items = False  # in the innermost bracket
        self._pending: list[str] = []  # spaces, comma, key and colon: written only once a value follows
        self._has_comma = False
        self._key, self._key_at = "", 0  # the key as JSON, and its place in _pending
        self._token: list[str] = []  # a word, a key, or a string that is held for _convert
        self._convert: Callable[[str], str] | None = None
        self._quote = ""  # that began the string under way
        self._escape = ""
        self._after_quote: list[str] | None = None  # spaces after a quote that may have ended the string

    @property
    def in_string(self) -> bool:
        return bool(self._quote) and self._after_quote is None

    def feed(self, text: str) -> str:
        at = 0
        while at < len(text) and not self.done:
            if self.in_string and not self._escape and (run := _ORDINARY.match(text, at)):
                self._add_to_string(run[0])
                at = run.end()
            else:
                self._step(text[at])
                at += 1
        return self._take()

    def close(self) -> str:
        """Ends whatever is open. A key without a value is left out."""
        self._close_all()
        return self._take()

    def _take(self) -> str:
        text, self._out = "".join(self._out), []
        return text

    def _close_all(self) -> None:
        if self._quote:
            self._escape = ""
            self._end_string()
        elif self._token:
            self._end_word()
        self._out += reversed(self._closers)
        self._closers, self.done = [], True

    def _step(self, character: str) -> None:
        if self._after_quote is not None:
            self._step_after_quote(character, self._after_quote)
        elif self._quote:
            self._step_in_string(character)
        elif self._token:
            self._step_in_word(character)
        else:
            self._step_between(character)

    def _step_between(self, character: str) -> None:
        if character in _SPACE:
            self._pending.append(character)
        elif character in self._enders:
            self.unread = character
            self._close_all()
        elif character in "}]":
            self._close_bracket(character)
        elif character == ",":
            if self._expect is not _Expect.COMMA:
                self._drop_key()
            self._next_item()
        elif character in ":=":
            if self._expect is _Expect.COLON:
                self._pending.append(":" + self.gap)
                self._expect = _Expect.VALUE
        else:
            if self._expect is _Expect.COLON:  # what looked like a key was a comment or the like
                self._drop_key()
            self._next_item()
            self._start_token(character)

    def _next_item(self) -> None:
        if self._expect is _Expect.COMMA:
            self._expect = _Expect.KEY if self._closers[-1] == "}" else _Expect.VALUE
        if self._has_items and not self._has_comma:
            self._pending.append("," + self.gap)
            self._has_comma = True

    def _drop_key(self) -> None:
        if self._key:
            del self._pending[self._key_at :]
            self._key, self._expect = "", _Expect.KEY

    def _start_token(self, character: str) -> None:
        is_key = self._expect is _Expect.KEY
        if character in "{[":
            if not is_key:
                self._path.append(self._key)
                self._start_value(character)
                self._closers.append("}" if character == "{" else "]")
                self._open_objects += character == "{"
                self._expect, self._has_items = _Expect.KEY if character == "{" else _Expect.VALUE, False
        elif character in "\"'":
            self._quote, self._convert = character, None if is_key else self._converter(is_string=True)
            if not is_key and not self._convert:
                self._start_value('"')
        else:
            self._token = [character]

    def _converter(self, is_string: bool) -> Callable[[str], str] | None:
        if not self._retype or not 0 < len(self._closers) <= _DEEPEST_RETYPED:
            return None
        return self._retype([json.loads(key) if key else OTHER for key in (*self._path[1:], self._key)], is_string)

    def _start_value(self, text: str) -> None:
        self._out += *self._pending, text
        self._pending, self._key = [], ""
        self._has_comma, self._has_items, self._expect = False, True, _Expect.COMMA

    def _set_key(self, key: str) -> None:
        self._key, self._key_at, self._expect = key, len(self._pending), _Expect.COLON
        self._pending.append(key)

    def _close_bracket(self, closer: str) -> None:
        if not (self._open_objects if closer == "}" else len(self._closers) - self._open_objects):
            return
        if not self._has_comma and not self._key:
            self._out += self._pending
        while self._closers[-1] != closer:
            self._pop_bracket()
        self._pop_bracket()
        self._pending, self._key = [], ""
        self._has_comma, self._has_items, self._expect = False, True, _Expect.COMMA
        self.done = not self._closers

    def _pop_bracket(self) -> None:
        self._open_objects -= self._closers[-1] == "}"
        self._out.append(self._closers.pop())
        self._path.pop()

    def _step_in_word(self, character: str) -> None:
        ends = character in ',}]\n"' or character in self._enders or (self._expect is _Expect.KEY and character in ":=")
        if character in _SPACE and len(self._token) < _LONGEST_SCALAR:
            word = "".join(self._token)
            ends = ends or bool(SCALAR.fullmatch(PYTHON_WORDS.get(word, word)))
        if ends:
            self._end_word()
            self._step_between(character)
        else:
            self._token.append(character)

    def _end_word(self) -> None:
        word, self._token = "".join(self._token).rstrip(), []
        if self._expect is _Expect.KEY:
            self._set_key(quote(word))
            return
        value = PYTHON_WORDS.get(word, word)
        value = value if SCALAR.fullmatch(value) else quote(word)
        convert = self._converter(is_string=value.startswith('"'))
        self._start_value(convert(value) if convert else value)

    def _add_to_string(self, escaped: str) -> None:
        (self._token if self._expect is _Expect.KEY or self._convert else self._out).append(escaped)

    def _step_in_string(self, character: str) -> None:
        if self._escape:
            begun, self._escape = self._escape, ""
            if _ESCAPE.fullmatch(begun + character):
                self._add_to_string(begun + character)
            elif _ESCAPE_START.fullmatch(begun + character):
                self._escape = begun + character
            elif begun + character == "\\'":
                self._add_to_string("'")
            else:  # the backslash is meant as itself, as in a regular expression or a Windows path
                self._add_to_string("\\" + begun)
                self._step_in_string(character)
        elif character == "\\":
            self._escape = character
        elif character == self._quote:
            self._after_quote = []
        else:
            self._add_to_string(quote(character)[1:-1])

    def _step_after_quote(self, character: str, spaces: list[str]) -> None:
        """A quote ends its string only if what follows could come after a string."""
        if character in _SPACE:
            spaces.append(character)
            return
        follows = ":=,}" if self._expect is _Expect.KEY else ",}]"
        if character in follows or character in self._enders or (spaces and character == self._quote) or "\n" in spaces:
            self._end_string()
            self._pending += spaces
        else:
            self._after_quote = None
            self._add_to_string(quote(self._quote + "".join(spaces))[1:-1])
        self._step(character)

    def _end_string(self) -> None:
        held = '"' + "".join(self._token) + '"'
        if self._expect is _Expect.KEY:
            self._set_key(held)
        elif self._convert:
            self._start_value(self._convert(held))
        else:
            self._out.append('"')
        self._quote, self._token, self._convert, self._after_quote = "", [], None, None


def repair(text: str, retype: Retype | None = None) -> str:
    """Valid JSON for a text that starts with a bracket. What follows the matching bracket is left out."""
    reader = LenientJson(retype=retype)
    return reader.feed(text.lstrip()) + reader.close()


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


# Only checks a text. Numbers are not converted, so none is too long or too large.
_CHECKER = json.JSONDecoder(parse_int=len, parse_float=len, parse_constant=_refuse_constant)


def is_json(text: str) -> bool:
    try:
        _CHECKER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def members(text: str) -> dict[str, str]:
    """The JSON text of each member of a valid JSON object, with its numbers as they were written."""

    def read(start: int) -> tuple[str, int]:
        while text[start] in " \t\r\n,:":
            start += 1
        end = start if text[start] == "}" else _CHECKER.raw_decode(text, start)[1]
        return text[start:end], end

    found, (key, at) = {}, read(text.index("{") + 1)
    while key:
        found[json.loads(key)], at = read(at)
        key, at = read(at)
    return found
