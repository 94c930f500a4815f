"""Llama 3: an answer that is only a JSON object with `name` and `parameters`."""

from collections.abc import Sequence

from ..messages import Message, text_of
from .base import JSON_HEAD, CallSyntax, ChatFormat


def _one_call_a_turn(messages: Sequence[Message]) -> list[Message]:
    """The templates refuse several calls in a message, and leave out any text beside a call."""
    turns: list[Message] = []
    waiting: list[Message] = []  # calls that go before the results to come, last first
    for message in messages:
        if message["role"] != "tool":
            turns += reversed(waiting)
            waiting = []
        elif waiting:
            # Results may come in any order; a nearby call with the same id is the right one.
            ids = [turn["tool_calls"][0].get("id") for turn in waiting[:-65:-1]]
            wanted = message.get("tool_call_id")
            turns.append(waiting.pop(-1 - (ids.index(wanted) if wanted in ids else 0)))
        if "tool_calls" in message:
            turns += [{"role": "assistant", "content": message["content"]}] if text_of(message).strip() else []
            waiting = [message | {"content": "", "tool_calls": [call]} for call in reversed(message["tool_calls"])]
        else:
            turns.append(message)
    return turns + waiting[::-1]


LLAMA = ChatFormat(
    name="llama",
    sign=r'\{"name": "probe", "parameters": \{"x"',
    calls=CallSyntax(
        trigger="", head='{"name": "NAME", "parameters": ', tail="}", head_pattern=JSON_HEAD, separator=None
    ),
    history=_one_call_a_turn,
)
