"""Qwen3-Coder, and Qwen3.5 and later: a <function=...> with a <parameter=...> for each argument."""

from .base import CallSyntax, ChatFormat, Switch, Tags

QWEN_XML = ChatFormat(
    name="qwen-xml",
    sign=r"<function=probe>\s*<parameter=x>",
    calls=CallSyntax(
        trigger="<tool_call>",
        head="\n<function=NAME>\n",
        tail="</function>\n</tool_call>",
        head_pattern=r"\s*<function=([^\s<>]+)>\s*",
        separator="\n",
        endings=("</function>", "</tool_call>"),
        tokens=("<tool_call>", "</tool_call>"),
        tags=Tags("<parameter=KEY>\n", "\n</parameter>", "\n"),
        head_start="<function=",
    ),
    switches={"enable_thinking": Switch()},
)
