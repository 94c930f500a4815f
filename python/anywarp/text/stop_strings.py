"""Finds stop strings and other markers in text that arrives in pieces."""

from collections.abc import Sequence


def hold_back(text: str, markers: Sequence[str]) -> tuple[str, str]:
    """Splits off the longest end of the text that more text could make one of the markers."""
    starts = range(max(0, len(text) - max(map(len, markers), default=0)), len(text))
    cut = next((i for i in starts if any(marker.startswith(text[i:]) for marker in markers)), len(text))
    return text[:cut], text[cut:]


class StopStrings:
    """Passes on the text before the first stop string to be completed, holding back what may yet become one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._held = ""
        self.matched = ""  # the stop string that was met

    def feed(self, text: str, may_stop: bool = True) -> str:
        """A stop string that is completed while `may_stop` is false is ordinary text."""
        if not self._stops:
            return text
        old, text = len(self._held), self._held + text
        starts = ((stop, text.find(stop, max(0, old - len(stop) + 1))) for stop in self._stops if may_stop)
        if matches := [(start + len(stop), start) for stop, start in starts if start >= 0]:
            end, start = min(matches)
            self.matched, self._held = text[start:end], ""
            return text[:start]
        text, self._held = hold_back(text, self._stops)
        return text

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held
