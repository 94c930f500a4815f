"""How each family of models writes a tool call."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ToolFormat:
    """Calls are written as: opening, (trigger, head, arguments, tail) with separators between, closing."""

    trigger: str  # empty: a call is a JSON object that starts the answer
    head: str  # with NAME in place of the tool's
    tail: str
    head_pattern: str  # the spellings of the head that are understood; it captures the name
    separator: str | None  # None: one call a turn
    opening: str = ""
    closing: str = ""
    endings: tuple[str, ...] = ()  # what may follow a call's JSON, and is not the answer's text
    tokens: tuple[str, ...] = ()  # parts that a vocabulary may hold as special tokens

    def head_of(self, name: str) -> str:
        return self.head.replace("NAME", name)

    def write(self, calls: list[tuple[str, str]]) -> str:
        """Each call is a name and its arguments as JSON."""
        written = [self.trigger + self.head_of(name) + arguments + self.tail for name, arguments in calls]
        return self.opening + (self.separator or "\n").join(written) + self.closing


_JSON_HEAD = (
    r'\s*\{\s*(?:"type"\s*:\s*"function"\s*,\s*)?"name"\s*:\s*"([^"\\]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*'
)

# Qwen 2.5 and 3, Hermes, and every model whose template knows no tools.
HERMES = ToolFormat(
    trigger="<tool_call>",
    head='\n{"name": "NAME", "arguments": ',
    tail="}\n</tool_call>",
    head_pattern=_JSON_HEAD,
    separator="\n",
    endings=("</tool_call>",),
    tokens=("<tool_call>", "</tool_call>"),
)

LLAMA = ToolFormat(
    trigger="",
    head='{"name": "NAME", "parameters": ',
    tail="}",
    head_pattern=_JSON_HEAD,
    separator=None,
)

_CALLS_BEGIN, _CALL_BEGIN, _SEP, _CALL_END, _CALLS_END = _DEEPSEEK_TOKENS = tuple(
    f"<\uff5ctool {name}\uff5c>".replace(" ", "\u2581")
    for name in ("calls begin", "call begin", "sep", "call end", "calls end")
)
DEEPSEEK = ToolFormat(
    trigger=_CALL_BEGIN,
    head=f"function{_SEP}NAME\n```json\n",
    tail=f"\n```{_CALL_END}",
    head_pattern=rf"function{_SEP}([^\s`]+)\s*```(?:json)?\s*",
    separator="\n",
    opening=_CALLS_BEGIN,
    closing=_CALLS_END,
    endings=("```", _CALL_END, _CALLS_END),
    tokens=_DEEPSEEK_TOKENS,
)
