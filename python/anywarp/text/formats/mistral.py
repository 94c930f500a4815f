"""Mistral: [TOOL_CALLS] before a JSON list (7B v0.3, NeMo, Large), or before each name[ARGS] (from Small 3.2 on)."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace

from ..messages import Message
from ..reasoning import Marks
from .base import JSON_HEAD, CallSyntax, ChatFormat


def _short_id(given: object) -> str:
    text = ascii(given).strip("'")
    return text if re.fullmatch("[A-Za-z0-9]{9}", text) else hashlib.sha256(text.encode()).hexdigest()[:9]


def _with_short_ids(messages: Sequence[Message]) -> list[Message]:
    """The templates insist on ids of nine letters and digits."""

    def shorten(message: Message) -> Message:
        if "tool_calls" in message:
            return message | {"tool_calls": [c | {"id": _short_id(c.get("id"))} for c in message["tool_calls"]]}
        if message["role"] == "tool":
            return message | {"tool_call_id": _short_id(message.get("tool_call_id"))}
        return message

    return list(map(shorten, messages))


MISTRAL_LIST = ChatFormat(
    name="mistral-list",
    sign=r"\[TOOL_CALLS\] ?\[\{",
    calls=CallSyntax(
        trigger="[TOOL_CALLS]",
        head='{"name": "NAME", "arguments": ',
        tail="}",
        head_pattern=JSON_HEAD,
        separator=", ",
        closing="]",
        tokens=("[TOOL_CALLS]",),
        listed=True,
    ),
    history=_with_short_ids,
    marks=Marks("[THINK]", "[/THINK]"),
    reasoning_in_content=True,
)

MISTRAL = replace(
    MISTRAL_LIST,
    name="mistral",
    sign=r"\[TOOL_CALLS\]probe\[",
    calls=CallSyntax(
        trigger="[TOOL_CALLS]",
        head="NAME[ARGS]",
        tail="",
        head_pattern=r"\s*([^\s\[]+)(?:\[CALL_ID\]\w*)?(?:\[ARGS\]\s*|(?<=\w))",
        separator="",
        tokens=("[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"),
    ),
)
