"""Responses and Anthropic's messages both send an answer as a row of blocks: reasoning, text, and one for each call."""

import abc
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..text.events import Arguments, CallStart, Content, Event, Reasoning
from .answer import Answer
from .chat import ChatAnswer
from .writer import Writer


@dataclass
class Block:
    index: int
    kind: type[Event]  # Reasoning, Content or, for a call, Arguments
    name: str = ""  # of the tool
    parts: list[str] = field(default_factory=list)
    is_cut: bool = False  # the answer ended inside it, so a call's arguments are not whole

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def is_reasoning(self) -> bool:
        return self.kind is Reasoning

    @property
    def is_text(self) -> bool:
        return self.kind is Content

    @property
    def is_call(self) -> bool:
        return self.kind is Arguments


class BlockWriter(Writer):
    def __init__(self, answer: ChatAnswer) -> None:
        self._answer = answer
        self._blocks: list[Block] = []

    @abc.abstractmethod
    def _started(self, block: Block) -> bytes: ...

    @abc.abstractmethod
    def _grown(self, block: Block, text: str) -> bytes: ...

    @abc.abstractmethod
    def _stopped(self, block: Block) -> bytes: ...

    def news(self, answer: Answer) -> bytes:
        answer.take_tokens(streaming=True)
        return b"".join(self._events())

    def _events(self) -> Iterator[bytes]:
        blocks, answer = self._blocks, self._answer
        for event in answer.take_events():
            if isinstance(event, CallStart) or not blocks or blocks[-1].kind is not type(event):
                if blocks:
                    yield self._stopped(blocks[-1])
                kind, name = (Arguments, event.name) if isinstance(event, CallStart) else (type(event), "")
                blocks.append(Block(len(blocks), kind, name))
                yield self._started(blocks[-1])
            if not isinstance(event, CallStart):
                blocks[-1].parts.append(event.text)
                yield self._grown(blocks[-1], event.text)
        if answer.finish_reason and blocks:
            last = blocks[-1]
            last.is_cut = answer.has_cut_call if last.is_call else answer.finish_reason == "length"
            yield self._stopped(last)
