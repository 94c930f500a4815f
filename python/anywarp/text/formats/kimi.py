"""Kimi-K2 and K2.5: markers around each call. The tool's name is part of the call's id, as in functions.weather:0."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ..messages import Message
from .base import CallSyntax, ChatFormat, Switch
from .kimi_typescript import as_typescript

_SECTION_BEGIN, _SECTION_END = "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"
_CALL_BEGIN, _ARGUMENTS, _CALL_END = "<|tool_call_begin|>", "<|tool_call_argument_begin|>", "<|tool_call_end|>"


def _with_named_ids(messages: Sequence[Message]) -> list[Message]:
    """The model copies the form of the ids that it sees, so with any other form its next call has no name."""
    numbers, turns = itertools.count(), []
    renamed: dict[str, str] = {}
    for message in messages:
        if "tool_calls" in message:
            calls = [c | {"id": f"functions.{c['function']['name']}:{next(numbers)}"} for c in message["tool_calls"]]
            renamed |= {str(old.get("id")): new["id"] for old, new in zip(message["tool_calls"], calls, strict=True)}
            turns.append(message | {"tool_calls": calls})
        elif message["role"] == "tool" and (new_id := renamed.get(str(message.get("tool_call_id")))):
            turns.append(message | {"tool_call_id": new_id})
        else:
            turns.append(message)
    return turns


KIMI = ChatFormat(
    name="kimi",
    sign=r"<\|tool_call_begin\|>functions\.probe:",
    calls=CallSyntax(
        trigger=_CALL_BEGIN,
        head=f"functions.NAME:INDEX{_ARGUMENTS}",
        tail=_CALL_END,
        head_pattern=r"\s*(?:functions\.)?([^\s<]+?)(?::\d+)?\s*(?:<\|tool_call_argument_begin\|>\s*)?",
        separator="",
        opening=_SECTION_BEGIN,
        closing=_SECTION_END,
        endings=(_CALL_END, _SECTION_END),
        tokens=(_SECTION_BEGIN, _CALL_BEGIN, _ARGUMENTS, _CALL_END, _SECTION_END),
    ),
    tool_variables={"tools_ts_str": as_typescript},
    switches={"thinking": Switch()},
)

# For templates that print the id that they are given, instead of making one from the name.
KIMI_WITH_IDS = replace(KIMI, name="kimi-ids", history=_with_named_ids)
