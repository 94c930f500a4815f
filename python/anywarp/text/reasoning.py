"""Tells a thinking model's reasoning from its answer, as the text arrives."""

import enum
import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from .stop_strings import StopStrings, hold_back


class Marks(NamedTuple):
    open: str
    close: str

    @property
    def tokens(self) -> tuple[str, ...]:
        """The parts that a vocabulary may hold as special tokens. The first tells that a template has these marks."""
        return tuple(re.findall(r"<[^<>]+>|\[[^\[\]]+\]", self.open + self.close))

    def parser(self, phase: "Phase") -> "Thoughts":
        return ReasoningParser(phase, self)

    def stops(self, stops: Sequence[str], phase: "Phase") -> StopStrings:
        return AnswerStops(stops, phase, self)

    def start_rules(self, phase: "Phase", may_answer: bool, has_format: bool, calls: str | None) -> list[str]:
        """For a format whose answers are more than reasoning and then a reply: a grammar's `start`, and what it uses.

        `calls` is the rule for the calls, if there may be any. With `has_format`, an answer is the rule `answer`.
        """
        return []


USUAL_MARKS = Marks("<think>", "</think>")


class Phase(enum.Enum):
    UNDECIDED = enum.auto()  # the model may open a thinking block
    THINKING = enum.auto()
    ANSWERING = enum.auto()

    @classmethod
    def after(cls, turn: str, continued: bool = False, marks: Marks = USUAL_MARKS) -> "Phase":
        """Where a prompt leaves the model. If `continued`, `turn` is only what the assistant has said so far."""
        end = turn.rstrip()
        if end.endswith(marks.open) or (continued and marks.open in end and marks.close not in end):
            return cls.THINKING
        return cls.ANSWERING if end.endswith(marks.close) or (continued and end) else cls.UNDECIDED


class Thoughts(Protocol):
    @property
    def phase(self) -> Phase: ...

    def feed(self, text: str) -> tuple[str, str]: ...

    def flush(self) -> tuple[str, str]: ...


class ReasoningParser:
    """Whitespace around the reasoning is dropped. The result does not depend on where the text is cut."""

    def __init__(self, phase: Phase, marks: Marks = USUAL_MARKS) -> None:
        self._open, self._close = marks
        self.phase = phase
        self._space: list[str] = []  # dropped if a mark follows; kept apart so that a long run is read only once
        self._held = ""  # what may become a mark
        self._skips_space = phase is Phase.THINKING

    def feed(self, text: str) -> tuple[str, str]:
        """New reasoning, and new answer."""
        text, self._held = self._held + text, ""
        if self.phase is Phase.UNDECIDED:
            words = text.lstrip()
            if words.startswith(self._open):
                text = words.removeprefix(self._open)
                self.phase, self._skips_space, self._space = Phase.THINKING, True, []
            elif self._open.startswith(words):
                self._space.append(text[: len(text) - len(words)])
                self._held = words
                return "", ""
            else:
                self.phase, text = Phase.ANSWERING, self._take_space() + text
        text = self._skip_space(text)
        if self.phase is Phase.ANSWERING:
            return "", text
        text, closed, answer = text.partition(self._close)
        if not closed:
            text, self._held = hold_back(text, [self._close])
        words = text.rstrip()
        reasoning = self._take_space() + words if words else ""
        self._space.append(text[len(words) :])
        if closed:
            self.phase, self._skips_space, self._space = Phase.ANSWERING, True, []
        return reasoning, self._skip_space(answer) if closed else ""

    def flush(self) -> tuple[str, str]:
        held, self._held = self._take_space() + self._held, ""
        return (held.rstrip(), "") if self.phase is Phase.THINKING else ("", held)

    def _take_space(self) -> str:
        space, self._space = "".join(self._space), []
        return space

    def _skip_space(self, text: str) -> str:
        if self._skips_space:
            text = text.lstrip()
            self._skips_space = not text
        return text


class AnswerStops(StopStrings):
    """Stop strings that apply only to a chat's answer. The reasoning and its marks are passed on as they are."""

    def __init__(self, stops: Sequence[str], phase: Phase, marks: Marks) -> None:
        super().__init__(stops)
        self.marks = marks
        self._thoughts = ReasoningParser(phase, marks)
        self._undecided: list[str] = []

    def feed(self, text: str, may_stop: bool = True) -> str:
        answer = self._thoughts.feed(text)[1]
        self._undecided.append(text)
        if self._thoughts.phase is Phase.UNDECIDED:
            return ""
        text, self._undecided = "".join(self._undecided), []
        return text.removesuffix(answer) + super().feed(answer, may_stop)

    def feed_hidden(self, mark: str) -> None:
        """For a mark that is a special token, and so is no part of the text."""
        if (self._thoughts.phase, mark) in ((Phase.UNDECIDED, self.marks.open), (Phase.THINKING, self.marks.close)):
            self._thoughts.feed(mark)

    def flush(self) -> str:
        reasoning_was_open = self._thoughts.phase is Phase.THINKING
        text = "".join(self._undecided)
        return text if reasoning_was_open else super().feed(text) + super().flush()


class WithUsualMarks(StopStrings):
    """For a caller that gets a chat's answer as one text: reasoning between USUAL_MARKS, whatever the model writes.

    Other marks are special tokens, without which reasoning and answer would run together.
    """

    def __init__(self, stops: Sequence[str], phase: Phase, marks: Marks) -> None:
        super().__init__(stops)
        self._thoughts = marks.parser(phase)
        self._is_open = False

    def feed(self, text: str, may_stop: bool = True) -> str:
        return self._spell(*self._thoughts.feed(text), may_stop)

    def flush(self) -> str:
        return self._spell(*self._thoughts.flush(), may_stop=True) + super().flush()

    def _spell(self, reasoning: str, answer: str, may_stop: bool) -> str:
        text = reasoning
        if reasoning and not self._is_open:
            text, self._is_open = f"{super().flush()}{USUAL_MARKS.open}\n{reasoning}", True
        if self._is_open and (answer or self._thoughts.phase is Phase.ANSWERING):
            text, self._is_open = f"{text}\n{USUAL_MARKS.close}\n\n", False
        return text + super().feed(answer, may_stop)
