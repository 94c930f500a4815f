"""Llama 3: an answer that is only a JSON object with `name` and `parameters`."""

from collections.abc import Sequence

from ..messages import Message, text_of
from .base import JSON_HEAD, CallSyntax, ChatFormat
from .results import one_call_a_turn


def _calls_alone(messages: Sequence[Message]) -> list[Message]:
    """The templates refuse several calls in a message, and leave out any text beside a call."""
    turns: list[Message] = []
    for message in one_call_a_turn(messages):
        if "tool_calls" in message:
            turns += [{"role": "assistant", "content": message["content"]}] if text_of(message).strip() else []
        turns.append(message | {"content": ""} if "tool_calls" in message else message)
    return turns


LLAMA = ChatFormat(
    name="llama",
    sign=r'\{"name": "probe", "parameters": \{"x"',
    calls=CallSyntax(
        trigger="", head='{"name": "NAME", "parameters": ', tail="}", head_pattern=JSON_HEAD, separator=None
    ),
    history=_calls_alone,
)
