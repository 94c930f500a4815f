"""GLM-4 before 4.5: the tool's name is the first line of the answer, and JSON follows."""

from collections.abc import Sequence

from ..messages import Message, as_json, text_of
from .base import CallSyntax, ChatFormat


def _as_observations(messages: Sequence[Message]) -> list[Message]:
    """Each call is a message with the tool's name as its metadata, and each result is an observation."""
    turns: list[Message] = []
    for message in messages:
        if message["role"] == "tool":
            turns.append({"role": "observation", "content": text_of(message)})
        elif "tool_calls" in message:
            turns += [{"role": "assistant", "content": text_of(message)}] if text_of(message) else []
            calls = (call["function"] for call in message["tool_calls"])
            turns += [{"role": "assistant", "metadata": c["name"], "content": as_json(c["arguments"])} for c in calls]
        else:
            turns.append(message)
    return turns


def _declare_tools(messages: Sequence[Message], tools: Sequence[Message]) -> list[Message]:
    return [{"role": "system", "content": "", "tools": list(tools)}, *messages]


GLM_4 = ChatFormat(
    name="glm-4",
    sign=r"<\|assistant\|>probe *\n\{",
    calls=CallSyntax(trigger="", head="NAME\n", tail="", head_pattern=r"(\S+) *\n\s*", separator=None),
    history=_as_observations,
    declare_tools=_declare_tools,
)
