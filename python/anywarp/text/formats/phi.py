"""Phi-4-mini: tools in the system message, and <|tool_call|> around a JSON list. Its template writes no calls."""

from collections.abc import Sequence

from ..messages import Message, as_json, text_of, written_calls
from .base import JSON_HEAD, CallSyntax, ChatFormat

_CALLS_BEGIN, _CALLS_END = "<|tool_call|>", "<|/tool_call|>"

_CALLS = CallSyntax(
    trigger=_CALLS_BEGIN,
    head='{"name": "NAME", "arguments": ',
    tail="}",
    head_pattern=JSON_HEAD,
    separator=", ",
    closing=f"]{_CALLS_END}",
    endings=(_CALLS_END,),
    tokens=(_CALLS_BEGIN, _CALLS_END),
    listed=True,
    other_triggers=("functools[",),
)


def _with_calls_as_text(messages: Sequence[Message]) -> list[Message]:
    return [
        {"role": "assistant", "content": text_of(m) + _CALLS.write(written_calls(m))} if "tool_calls" in m else m
        for m in messages
    ]


def _declare_tools(messages: Sequence[Message], tools: Sequence[Message]) -> list[Message]:
    if messages[0]["role"] != "system":
        messages = [{"role": "system", "content": "You are a helpful assistant with some tools."}, *messages]
    return [messages[0] | {"tools": as_json([tool.get("function", tool) for tool in tools])}, *messages[1:]]


PHI_4_MINI = ChatFormat(
    name="phi-4-mini",
    sign=r'<\|tool_call\|>\[\{"name": "probe"',
    calls=_CALLS,
    history=_with_calls_as_text,
    declare_tools=_declare_tools,
    ends=("<|end|>",),  # Phi-3's too. Their GGUF files name only <|endoftext|>
    known_by="<|/tool|>",
    family_token="<|assistant|>",
)
