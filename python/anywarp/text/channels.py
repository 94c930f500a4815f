"""Answers in which a header names the channel of each part, so that reasoning and answer may take turns."""

from collections.abc import Sequence
from typing import NamedTuple

from .reasoning import Marks, Phase
from .stop_strings import StopStrings, hold_back


class Header(NamedTuple):
    length: int  # in characters
    phase: Phase  # of the text after it
    start: str = ""  # what the answer gets in its place


class Channels(Marks):
    """A format's subclass reads the headers."""

    joint = ""  # between two parts of the answer

    def header_starts(self, is_first: bool) -> Sequence[str]:
        """`is_first` at the very start of an answer."""
        raise NotImplementedError

    def read_header(self, text: str, phase: Phase, is_last: bool) -> Header | None:
        """None until `text` tells, and a length of 0 if it starts with no header. After `is_last`, no text comes.

        `phase` is UNDECIDED until the model has written something.
        """
        raise NotImplementedError

    def parser(self, phase: Phase) -> "ChannelParser":
        return ChannelParser(phase, self)

    def stops(self, stops: Sequence[str], phase: Phase) -> StopStrings:
        return _ChannelStops(stops, phase, self)


class _Part(NamedTuple):
    text: str
    phase: Phase
    header: Header | None = None  # if that is what the text is


class _Splitter:
    """Cuts an answer into headers and the text between them. The parts together are all of the answer."""

    def __init__(self, phase: Phase, channels: Channels) -> None:
        self.phase = phase
        self._channels = channels
        self._is_first = True
        self._held = ""  # what may become a header
        self._in_header = False  # one of the header starts is whole
        self._parts: list[_Part] = []

    def feed(self, text: str, is_last: bool = False) -> list[_Part]:
        for character in text:
            self._step(character)
        while is_last and self._in_header:
            self._read(is_last=True)
        if is_last:
            self._add_text(self._held)
            self._held = ""
        parts, self._parts = self._parts, []
        return parts

    def _step(self, character: str) -> None:
        self._held += character
        if not self._in_header:
            starts = self._channels.header_starts(self._is_first)
            text, self._held = hold_back(self._held, starts)
            self._add_text(text)
            self._in_header = self._held in starts
        if self._in_header:
            self._read(is_last=False)

    def _read(self, is_last: bool) -> None:
        held, is_silent = self._held, self._is_first and self.phase is Phase.ANSWERING
        header = self._channels.read_header(held, Phase.UNDECIDED if is_silent else self.phase, is_last)
        if header is None:
            return
        self._held, self._in_header = "", False
        if header.length:
            self.phase, self._is_first = header.phase, False
            self._parts.append(_Part(held[: header.length], header.phase, header))
        else:
            self._add_text(held[0])
        for character in held[header.length or 1 :]:
            self._step(character)

    def _add_text(self, text: str) -> None:
        if text.strip():
            self._is_first = False
            self.phase = Phase.ANSWERING if self.phase is Phase.UNDECIDED else self.phase
        if text:
            self._parts.append(_Part(text, self.phase))


class ChannelParser:
    """As ReasoningParser. Whitespace around a header is dropped, and a line break joins the parts of the reasoning."""

    def __init__(self, phase: Phase, channels: Channels) -> None:
        self._splitter, self._joint = _Splitter(phase, channels), channels.joint
        self._space: list[str] = []  # dropped if a header follows
        self._is_after_header = phase is Phase.THINKING
        self._seen: set[Phase] = set()  # those that have had text

    @property
    def phase(self) -> Phase:
        return self._splitter.phase

    def feed(self, text: str) -> tuple[str, str]:
        """New reasoning, and new answer."""
        return self._sort(self._splitter.feed(text))

    def flush(self) -> tuple[str, str]:
        reasoning, answer = self._sort(self._splitter.feed("", is_last=True))
        space, self._space = "".join(self._space), []
        return reasoning, answer + ("" if self.phase is Phase.THINKING or self._is_after_header else space)

    def _sort(self, parts: list[_Part]) -> tuple[str, str]:
        reasoning: list[str] = []
        answer: list[str] = []
        for text, phase, header in parts:
            if header:
                text, self._space, self._is_after_header = header.start, [], True
            if words := text.rstrip():
                if self._is_after_header:
                    joint = "\n" if phase is Phase.THINKING else self._joint
                    written = joint * (phase in self._seen) + words.lstrip()
                else:
                    written = "".join(self._space) + words
                (reasoning if phase is Phase.THINKING else answer).append(written)
                self._space, self._is_after_header = [], False
                self._seen.add(phase)
            self._space.append(text[len(words) :])
        return "".join(reasoning), "".join(answer)


class _ChannelStops(StopStrings):
    """As AnswerStops: headers and reasoning are passed on as they are."""

    def __init__(self, stops: Sequence[str], phase: Phase, channels: Channels) -> None:
        super().__init__(stops)
        self._splitter = _Splitter(phase, channels)

    def feed(self, text: str, may_stop: bool = True) -> str:
        return self._pass_on(self._splitter.feed(text), may_stop)

    def flush(self) -> str:
        return self._pass_on(self._splitter.feed("", is_last=True), True) + super().flush()

    def _pass_on(self, parts: list[_Part], may_stop: bool) -> str:
        passed = []
        for text, phase, header in parts:
            if not self.matched:
                is_answer = phase is Phase.ANSWERING and not header
                passed.append(super().feed(text, may_stop) if is_answer else super().flush() + text)
        return "".join(passed)
