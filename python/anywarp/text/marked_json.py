"""JSON as Gemma 4 writes it: keys are bare, and a string stands between two marks, with nothing in it escaped."""

import json
import re

from .lenient_json import LenientJson, Retype, quote
from .stop_strings import hold_back

BARE_KEY = r"""[^\s{}\[\]()<>,:="']+"""


def marked_key(key: str, mark: str) -> str:
    return key if re.fullmatch(BARE_KEY, key) else mark + key + mark


def write_marked(value: object, mark: str) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{marked_key(k, mark)}:{write_marked(inner, mark)}" for k, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(write_marked(item, mark) for item in value) + "]"
    return mark + value + mark if isinstance(value, str) else json.dumps(value)


class MarkedJson(LenientJson):
    """It also takes all that LenientJson does, and round brackets around the whole: (city="Bern")."""

    gap = " "

    def __init__(self, mark: str, call_end: str, retype: Retype | None = None) -> None:
        super().__init__(call_end[0], retype)
        self._mark, self._end = mark, "}" + call_end
        self._held = ""  # what may become a mark
        self._is_marked = False  # inside a string that a mark has opened
        self._is_round = False

    @property
    def in_string(self) -> bool:
        """An answer that stops after the call's end has only left out the last mark."""
        return super().in_string and self._held != self._end

    def feed(self, text: str) -> str:
        for character in text:
            if not self.done:
                self._read(character)
        return self._take()

    def close(self) -> str:
        if self._is_marked and self._held in ("<", "}"):
            self._add_to_string(self._held)
        return super().close()

    def _read(self, character: str) -> None:
        if self.in_string and not self._is_marked:
            self._step(character)
            return
        text, self._held = hold_back(
            self._held + character, [self._mark, self._end] if self._is_marked else [self._mark]
        )
        if self._is_marked:
            self._add_to_string(quote(text)[1:-1])
        else:
            for each in text:
                if self.done:
                    self.unread += each
                else:
                    self._step(self._as_json(each))
        if self.done:
            self.unread += self._held
        elif self._held == self._mark:
            self._held = ""
            self._at_mark()

    def _as_json(self, character: str) -> str:
        if character == "(" and not self._closers:
            self._is_round = True
            return "{"
        return "}" if character == ")" and self._is_round and len(self._closers) == 1 else character

    def _at_mark(self) -> None:
        if self._quote:
            self._end_string()
        elif self._token:
            self._end_word()
        self._is_marked = not self._is_marked
        if self._is_marked:
            self._step_between('"')
