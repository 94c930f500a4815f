"""The smallest rules of a grammar, in llguidance's dialect of Lark. TEXT is the terminal for any text."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from .schemas import without

# No free whitespace: a model that is at a loss would write it without end.
_COMPACT = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}
_PROSE = {"title", "description", "examples", "$comment"}  # most of a real schema's bytes
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri")  # llguidance's
_quote = json.JSONEncoder(ensure_ascii=False).encode  # json.dumps would make an encoder for each of many choices


def literal(text: str) -> str:
    return _quote(text) if text else ""


def choice_rule(choices: Sequence[str]) -> str:
    return " | ".join(map(literal, choices))


def text_without(*markers: str) -> str:
    """For a terminal. Put what ends the text into the same one, since the lexer never gives back what it has read."""
    return f"(TEXT & ~(TEXT ({choice_rule(markers)}) TEXT))"


def asks_nothing(keyword: str, value: Any) -> bool:
    """To JSON Schema, a format that is not known is a note. pydantic writes many, such as "path" and "uuid4"."""
    if keyword == "format":
        return value not in _FORMATS
    return keyword in _PROSE or (keyword == "uniqueItems" and value is False)


def json_rule(schema: Mapping[str, Any], lenient: bool = False) -> str:
    """A keyword that cannot be enforced is an error, unless `lenient`."""
    return "%json " + json.dumps({**without(schema, asks_nothing), "x-guidance": _COMPACT | {"lenient": lenient}})
