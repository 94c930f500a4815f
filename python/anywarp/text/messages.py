"""A chat's messages, checked and brought into the one form that templates expect."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InvalidArgumentError
from .lenient_json import is_json, repair

Message = dict[str, Any]

_MOST_DEPTH = 64  # of a call's arguments; templates walk them recursively
_SURROGATE = re.compile("[\ud800-\udfff]")


def text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


def as_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def written_calls(message: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each one's name, and its arguments as JSON."""
    return [(call["function"]["name"], as_json(call["function"]["arguments"])) for call in message["tool_calls"]]


def result_as_text(message: Mapping[str, Any]) -> str:
    """A tool's result, for a user's turn."""
    return f"<tool_response>\n{text_of(message)}\n</tool_response>"


def _is_shallow(value: object) -> bool:
    level = [value]
    for _ in range(_MOST_DEPTH):
        insides = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := [inner for inside in insides for inner in inside]):
            return True
    return False


def _object_in(text: str) -> dict[str, Any] | None:
    text = text.strip()
    try:
        if text.startswith('"'):  # encoded twice
            text = json.loads(text).strip()
        if text in ("", "null"):
            return {}
        if not text.startswith("{"):
            return None
        value = json.loads(text if is_json(text) else repair(text))
        if "\\ud" in text.lower():  # a call that was cut may hold half of a surrogate pair
            value = json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return dict(value) if _is_shallow(value) else None


def _normalise_call(call: Any) -> Message:
    """Its arguments become a dict, whatever they were: clients send back all that they got, even if cut or empty."""
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise InvalidArgumentError("Each tool call must be like {'function': {'name': ..., 'arguments': ...}}.")
    given = function.get("arguments")
    arguments = given if isinstance(given, Mapping) else _object_in(as_json(given))
    function = {**function, "arguments": {"arguments": given} if arguments is None else arguments}
    return {**(call if "function" in call else {}), "type": "function", "function": function}


def _check_parts(parts: Sequence[Any]) -> None:
    for part in parts:
        kind = part.get("type") if isinstance(part, Mapping) else None
        if kind != "text" or not isinstance(part.get("text"), str):
            instead = f", not {kind[:40]}" if isinstance(kind, str) and kind != "text" else ""
            raise InvalidArgumentError(
                f"anywarp gives a model only text{instead}: each part must be {{'type': 'text', 'text': ...}}."
            )


def _normalise(given: Any) -> Message:
    if not isinstance(given, Mapping) or not isinstance(given.get("role"), str):
        raise InvalidArgumentError("Each message must be a dict with a role, as in {'role': 'user', 'content': 'Hi'}.")
    message = dict(given)
    calls, content = message.get("tool_calls"), message.setdefault("content", None)
    if isinstance(calls, list | tuple) and calls:
        message["tool_calls"] = list(map(_normalise_call, calls))
    else:
        message.pop("tool_calls", None)  # templates test for the key
    if isinstance(content, list | tuple):
        _check_parts(content)
        message["content"] = content or ""
    elif content is None and message["role"] in ("assistant", "tool"):
        message["content"] = None if "tool_calls" in message else ""
    elif not isinstance(content, str):
        raise InvalidArgumentError(f"The {message['role']} message needs a content: a string, or a list of text parts.")
    return message


def normalise(messages: Any) -> list[Message]:
    """A copy in which a content is a string, a list of text parts or, beside tool calls only, None."""
    if isinstance(messages, str) or not isinstance(messages, Sequence) or not messages:
        raise InvalidArgumentError("A chat is a list of messages, as in [{'role': 'user', 'content': 'Hi'}].")
    return list(map(_normalise, messages))
