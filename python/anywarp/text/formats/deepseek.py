"""DeepSeek: markers around each call. V2.5, V3 and R1 put the JSON in a code fence, and V3.1 does not."""

from dataclasses import replace

from .base import CallSyntax, ChatFormat, Switch

_CALLS_BEGIN, _CALL_BEGIN, _SEP, _CALL_END, _CALLS_END = _TOKENS = tuple(
    f"<\uff5ctool {name}\uff5c>".replace(" ", "\u2581")
    for name in ("calls begin", "call begin", "sep", "call end", "calls end")
)

DEEPSEEK_V3 = ChatFormat(
    name="deepseek-v3",
    sign=f"function{_SEP}probe\n```json\n",
    calls=CallSyntax(
        trigger=_CALL_BEGIN,
        head=f"function{_SEP}NAME\n```json\n",
        tail=f"\n```{_CALL_END}",
        # Either generation's head, since the later models also write the earlier one.
        head_pattern=rf"\s*(?:function{_SEP}([^\s`<]+)\s*(?:```(?:json)?\s*)?|([^\s`<]+)\s*{_SEP}\s*)",
        separator="\n",
        opening=_CALLS_BEGIN,
        closing=_CALLS_END,
        endings=("```", _CALL_END, _CALLS_END),
        tokens=_TOKENS,
    ),
    known_by=_CALL_BEGIN,
)

DEEPSEEK_V31 = ChatFormat(
    name="deepseek-v3.1",
    sign=f"{_CALL_BEGIN}probe{_SEP}",
    calls=replace(DEEPSEEK_V3.calls, head=f"NAME{_SEP}", tail=_CALL_END, separator=""),
    switches={"thinking": Switch()},
)
