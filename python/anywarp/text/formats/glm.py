"""GLM-4.5 and later: the name, then an <arg_key> and an <arg_value> for each argument."""

from dataclasses import replace

from .base import CallSyntax, ChatFormat, Switch, Tags

GLM_45 = ChatFormat(
    name="glm-4.5",
    sign=r"<tool_call>probe\s+<arg_key>",
    calls=CallSyntax(
        trigger="<tool_call>",
        head="NAME\n",
        tail="</tool_call>",
        head_pattern=r"\n?([\w.:/-]+)\s*",
        separator="\n",
        endings=("</tool_call>",),
        tokens=("<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"),
        tags=Tags("<arg_key>KEY</arg_key>\n<arg_value>", "</arg_value>", "\n"),
    ),
    switches={"enable_thinking": Switch()},
)

# The same without the line breaks.
GLM_47 = replace(
    GLM_45,
    name="glm-4.7",
    sign="<tool_call>probe<arg_key>",
    calls=replace(
        GLM_45.calls, head="NAME", separator="", tags=Tags("<arg_key>KEY</arg_key><arg_value>", "</arg_value>", "")
    ),
)
