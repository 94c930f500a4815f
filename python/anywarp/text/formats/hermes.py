"""Hermes, Qwen 2.5 and Qwen 3: JSON in <tool_call> tags."""

from .base import JSON_HEAD, CallSyntax, ChatFormat, Switch

HERMES = ChatFormat(
    name="hermes",
    sign=r'<tool_call>\s*\{[^<]*"probe"',
    calls=CallSyntax(
        trigger="<tool_call>",
        head='\n{"name": "NAME", "arguments": ',
        tail="}\n</tool_call>",
        head_pattern=JSON_HEAD,
        separator="\n",
        endings=("</tool_call>",),
        tokens=("<tool_call>", "</tool_call>"),
    ),
    switches={"enable_thinking": Switch()},
)
