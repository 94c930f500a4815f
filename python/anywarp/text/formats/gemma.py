"""Gemma 4: reasoning in a channel named thought, and calls such as call:weather{city:<|"|>Bern<|"|>}."""

from collections.abc import Sequence

from ..channels import Channels, Header
from ..reasoning import Phase
from .base import CallSyntax, ChatFormat, Switch

_CALL_BEGIN, _CALL_END, _STRING = "<|tool_call>", "<tool_call|>", '<|"|>'


class _Thoughts(Channels):
    """The model opens its channel at any time, also when the prompt has just closed it, and may close it twice."""

    def header_starts(self, is_first: bool) -> Sequence[str]:
        return self

    def read_header(self, text: str, phase: Phase, is_last: bool) -> Header:
        if text == self.open:
            return Header(len(text), Phase.THINKING)
        return Header(0 if phase is Phase.ANSWERING else len(text), Phase.ANSWERING)


GEMMA_4 = ChatFormat(
    name="gemma-4",
    sign=r"<\|tool_call>call:probe\{x:1\}",
    calls=CallSyntax(
        trigger=_CALL_BEGIN,
        head="call:NAME",
        tail=_CALL_END,
        head_pattern=r"\s*(?:call:|:)?\s*([^\s<({]+)\s*",
        separator="",
        endings=(_CALL_END,),
        tokens=(_CALL_BEGIN, _CALL_END, _STRING),
        string_mark=_STRING,
    ),
    marks=_Thoughts("<|channel>thought", "<channel|>"),
    switches={"enable_thinking": Switch()},
    ends=("<turn|>", "<|tool_response>"),  # after a call, the model opens the result itself
)
