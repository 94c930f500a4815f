"""Gives each argument of a call the type that the tool's schema asks for."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from .lenient_json import OTHER, PYTHON_WORDS, is_json, quote, repair

JSON_TYPES = frozenset({"string", "integer", "number", "boolean", "null", "object", "array"})
_TYPE_BY_START = {'"': "string", "{": "object", "[": "array", "t": "boolean", "f": "boolean", "n": "null"}


def _type_of(written: str) -> str:
    """Of valid JSON. As in JSON Schema, 2.0 is an integer."""
    return _TYPE_BY_START.get(written[0]) or ("integer" if float(written).is_integer() else "number")


@dataclass(frozen=True)
class ValueType:
    """The values that a schema allows, as far as needed to tell "12" from 12. "number" comes with "integer"."""

    types: frozenset[str] = JSON_TYPES
    strings: frozenset[str] = frozenset()  # further strings that are allowed, from enum and const

    def __or__(self, other: "ValueType") -> "ValueType":
        return ValueType(self.types | other.types, self.strings | other.strings)

    def __and__(self, other: "ValueType") -> "ValueType":
        strings = (s for s in self.strings | other.strings if self._allows(s) and other._allows(s))
        return ValueType(self.types & other.types, frozenset(strings))

    def _allows(self, string: str) -> bool:
        return "string" in self.types or string in self.strings

    @property
    def takes_strings(self) -> bool:
        return "string" in self.types or bool(self.strings)

    @property
    def is_only_strings(self) -> bool:
        return self.takes_strings and self.types <= {"string"}

    def from_bare_text(self, text: str) -> str:
        """JSON for a value that stood between tags, where a string has no quotes."""
        word = text.strip()
        if text in self.strings or (word != text and "string" in self.types and not word.startswith(("{", "["))):
            return quote(text)
        written = self._as_other_type(word)
        if written or self.takes_strings:
            return written or quote(text)
        if not is_json(word):
            return quote(text)
        return self._from_string(word) if word.startswith('"') else word

    def converter(self, is_string: bool) -> Callable[[str], str] | None:
        """For a JSON scalar that may have the wrong type, such as "3" for 3. None if it cannot have."""
        if is_string:
            return None if self.takes_strings else self._from_string
        return self._from_word if self.takes_strings else None

    def _from_string(self, written: str) -> str:
        return self._as_other_type(json.loads(written).strip()) or written

    def _from_word(self, written: str) -> str:
        is_wrong = _type_of(written) not in self.types and written != "null" and self._allows(written)
        return quote(written) if is_wrong else written

    def _as_other_type(self, word: str) -> str | None:
        """The text as JSON, if it spells an allowed value that is not a string."""
        word = PYTHON_WORDS.get(word, word)
        if not self.takes_strings and not is_json(word):
            word = repair(word) if word[:1] + word[-1:] in ("{}", "[]") else word.lower()
        return word if is_json(word) and not word.startswith('"') and _type_of(word) in self.types else None


@dataclass(frozen=True, eq=False)
class Parameters:
    """A tool's schema, resolved; or that of an object or array inside its arguments."""

    named: Mapping[str, ValueType] = field(default_factory=dict)
    others: ValueType = ValueType()  # also the items of an array
    quoted: frozenset[str] = frozenset()  # tagged arguments that a grammar makes the model write as JSON
    inner: dict[str, "Parameters"] = field(default_factory=dict, repr=False)  # by name or OTHER; may form cycles

    def type_of(self, key: str) -> ValueType:
        return self.named.get(key, self.others)

    def retype(self, path: Sequence[str], is_string: bool) -> Callable[[str], str] | None:
        owner = self
        for key in path[:-1]:
            if not (inner := owner._inside(key)):
                return None
            owner = inner
        convert = owner.type_of(path[-1]).converter(is_string)
        return (lambda written: owner.retyped(path[-1], convert(written))) if convert else None

    def retyped(self, key: str, value: str) -> str:
        """The JSON of a whole member, with the right types inside it."""
        inner = self._inside(key)
        return repair(value, inner.retype) if inner and value.startswith(("{", "[")) else value

    def _inside(self, key: str) -> "Parameters | None":
        return self.inner.get(key if key in self.named else OTHER)
