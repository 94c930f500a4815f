"""gpt-oss: Harmony. An answer is a row of messages. Each one's header names its channel, and any tool that it calls.

OpenAI's library is not used: it downloads its vocabulary, and raises an error on headers that the models do write.
"""

import re
from collections.abc import Sequence

from ..channels import Channels, Header
from ..lark import literal, text_without
from ..messages import Message, result_as_text
from ..reasoning import Phase
from .base import CallSyntax, ChatFormat
from .results import one_call_a_turn

_TOKENS = _START, _CHANNEL, _CONSTRAIN, _MESSAGE, _END = tuple(
    f"<|{name}|>" for name in ("start", "channel", "constrain", "message", "end")
)
_TURN = f"{_START}assistant"
_LONGEST_HEADER = 300  # characters
_RECIPIENT = re.compile(r"to=(?:functions\.)?(?!(?:assistant|user|all)(?![\w.:/-]))([\w.:/-]+)")
_UNFINISHED = re.compile(
    r"(?:<\|end\|>\s*)?[^\s`]*<\|channel\|>(analysis|final)\s"
)  # the model has left out <|message|>
_HEADER_WORD = re.compile(r"<\|\w+\|>|to=[^\s<]*|assistant|analysis|commentary|final|json")

_CALLS = CallSyntax(
    trigger=f"{_CHANNEL}commentary to=functions.",
    head=f"NAME {_CONSTRAIN}json{_MESSAGE}",
    tail="",
    head_pattern=r"([^\s<]+) <\|constrain\|>json<\|message\|>\s*",
    separator=None,
)


class _Messages(Channels):
    """The analysis channel is reasoning, and the others are the answer. A header with a recipient is a call on any
    channel, and reaches the answer in the one spelling of _CALLS."""

    joint = "\n"

    @property
    def tokens(self) -> tuple[str, ...]:
        return (_CHANNEL, _START, _CONSTRAIN, _MESSAGE, _END)

    def header_starts(self, is_first: bool) -> Sequence[str]:
        return (*_TOKENS, " to=") if is_first else (_START, _CHANNEL, _END)

    def read_header(self, text: str, phase: Phase, is_last: bool) -> Header | None:
        opening = text.removeprefix(_END).lstrip()
        if text.startswith(_END) and not any(token.startswith(opening[: len(token)]) for token in (_START, _CHANNEL)):
            return Header(0, phase)
        recipient = _RECIPIENT.search(text)
        if recipient and text.endswith((_MESSAGE, "{")):
            return Header(len(text.removesuffix("{")), Phase.ANSWERING, _CALLS.trigger + _CALLS.head_of(recipient[1]))
        if text.endswith(_MESSAGE):
            return Header(len(text), Phase.THINKING if f"{_CHANNEL}analysis" in text else Phase.ANSWERING)
        if not is_last and len(text) < _LONGEST_HEADER and (recipient or "\n" not in opening):
            return None
        if is_last and len(_HEADER_WORD.sub(" ", text).split()) <= (not text.endswith((".", "`"))):  # it was cut
            return Header(len(text), phase)
        if unfinished := _UNFINISHED.match(text):
            return Header(unfinished.end(), Phase.THINKING if unfinished[1] == "analysis" else Phase.ANSWERING)
        return Header(0, phase)

    def start_rules(self, phase: Phase, may_answer: bool, has_format: bool, calls: str | None) -> list[str]:
        replies = ["FINAL answer" if has_format else "FINAL_TEXT"] if may_answer else []
        if calls:
            replies.append(f"PREAMBLE? {calls}" if may_answer and not has_format else calls)
        thoughts = "ANALYSIS_END" if phase is Phase.THINKING else "ANALYSIS?"
        return [
            f"start: {thoughts} ({' | '.join(replies)})",
            f"BODY: {text_without(_START, _CHANNEL, _END)}",
            f"ANALYSIS_END: BODY {literal(_END + _TURN)}",
            f"ANALYSIS: {literal(self.open)} ANALYSIS_END",
            f"PREAMBLE: {literal(f'{_CHANNEL}commentary{_MESSAGE}')} BODY {literal(_END + _TURN)}",
            f"FINAL: {literal(f'{_CHANNEL}final')} {literal(f' {_CONSTRAIN}json')}? {literal(_MESSAGE)}",
            "FINAL_TEXT: FINAL BODY",
        ]


def _as_messages(messages: Sequence[Message]) -> list[Message]:
    """The template takes one call a message, names a result after the last call, and calls reasoning `thinking`."""
    turns: list[Message] = []
    for message in one_call_a_turn(messages):
        if message["role"] == "tool" and not (turns and "tool_calls" in turns[-1]):
            message = {"role": "user", "content": result_as_text(message)}
        elif reasoning := message.get("reasoning_content"):
            message = message | {"thinking": reasoning}
        turns.append(message)
    return turns


HARMONY = ChatFormat(
    name="harmony",
    sign=r"to=functions\.probe",
    calls=_CALLS,
    history=_as_messages,
    # The template would show such text as reasoning, and only until the next answer.
    text_before_call=(_TURN, f"{_TURN}{_CHANNEL}commentary{_MESSAGE}TEXT{_END}"),
    marks=_Messages(f"{_CHANNEL}analysis{_MESSAGE}", _END),
    efforts=("low", "medium", "high"),
    ends=("<|return|>", "<|call|>"),
    known_by=_CHANNEL,
    family_token=_CHANNEL,
)
