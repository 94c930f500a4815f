"""Splits a chat's answer into reasoning, content and tool calls, as it arrives. It knows no protocol."""

from .events import CallStart, Content, Event, Reasoning
from .reasoning import Marks, Phase
from .tagged_calls import TaggedParser
from .tool_calls import ListParser, ToolCallParser, Tools


def _call_parser(tools: Tools) -> ToolCallParser:
    return (TaggedParser if tools.syntax.tags else ListParser if tools.syntax.listed else ToolCallParser)(tools)


class _CallsInReasoning:
    """A model may call a tool without closing its reasoning. It may also just draft a call there.

    Only the rest of the answer tells which it was, so the reasoning is held back from its first call on.
    """

    def __init__(self, tools: Tools) -> None:
        self.parser = _call_parser(tools)
        self.events: list[Event] = []  # from the first call on
        self.has_ended = False
        self._text: list[str] = []  # all of the reasoning
        self._released = 0  # characters

    def feed(self, text: str) -> list[Event]:
        self._text.append(text)
        return self._sort(self.parser.feed(text))

    def end(self) -> list[Event]:
        self.has_ended = True
        return self._sort(self.parser.flush(is_cut=False))

    def as_text(self) -> list[Event]:
        """What was held back, as the reasoning that it was."""
        held, self._text, self._released = "".join(self._text)[self._released :], [], 0
        return [Reasoning(held)] if held else []

    def _sort(self, events: list[Event]) -> list[Event]:
        released: list[Event] = []
        for event in events:
            if self.events or isinstance(event, CallStart):
                self.events.append(Reasoning(event.text) if isinstance(event, Content) else event)
            elif isinstance(event, Content):
                released.append(Reasoning(event.text))
                self._released += len(event.text)
        return released


class AnswerParser:
    """The events do not depend on where the text is cut, except in how their texts are divided."""

    def __init__(self, phase: Phase, marks: Marks, tools: Tools | None = None) -> None:
        self._thoughts = marks.parser(phase)
        self._calls = _call_parser(tools) if tools else None
        self._drafts = _CallsInReasoning(tools) if tools and tools.syntax.trigger and not tools.exact else None
        self._has_reasoning = self._has_answer = False

    @property
    def is_thinking(self) -> bool:
        return self._thoughts.phase is Phase.THINKING

    @property
    def done(self) -> bool:
        """The one call that is allowed is whole, so the answer should end."""
        return bool(self._calls and self._calls.done)

    @property
    def has_whole_calls(self) -> bool:
        return bool(self._calls and self._calls.has_calls and not self._calls.is_cut)

    @property
    def has_cut_call(self) -> bool:
        """The answer ended inside the last call's arguments, and `flush` closed them."""
        return bool(self._calls and self._calls.is_cut)

    def feed(self, text: str) -> list[Event]:
        return self._add(*self._thoughts.feed(text))

    def flush(self, is_cut: bool) -> list[Event]:
        """At the answer's end. `is_cut` if a limit or a stop string ended it, not the model."""
        events = self._add(*self._thoughts.flush())
        if self._drafts and not self._has_answer and not is_cut:
            if self.is_thinking and not self._drafts.has_ended:
                events += self._drafts.end()
            drafted = self._drafts.events
            # A call at the very end of closed reasoning counts too, if no answer follows.
            if drafted and (self.is_thinking or not isinstance(drafted[-1], Reasoning)):
                self._calls = self._drafts.parser
                return events + [event for event in drafted if self.is_thinking or not isinstance(event, Reasoning)]
        events += self._drafts.as_text() if self._drafts else []
        return events + (self._calls.flush(is_cut) if self._calls else [])

    def _add(self, reasoning: str, answer: str) -> list[Event]:
        events: list[Event] = []
        if reasoning:
            drafts, self._has_reasoning = self._drafts, True
            events += drafts.feed(reasoning) if drafts and not drafts.has_ended else [Reasoning(reasoning)]
        is_over = self._thoughts.phase is Phase.ANSWERING and (self._has_reasoning or answer)
        if self._drafts and is_over and not self._drafts.has_ended:
            events += self._drafts.end() + self._drafts.as_text()
        if answer:
            self._has_answer = True
            events += self._calls.feed(answer) if self._calls else [Content(answer)]
        return events
