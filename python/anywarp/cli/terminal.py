"""Keeps text from driving the terminal. Answers, file names and hubs' messages may hold escape sequences."""

import io
import re
import sys
from typing import TextIO, cast

# Control characters but tab and line feed, and the marks that reverse the text after them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# How tqdm redraws a bar: a write that starts with a carriage return, or one that only moves up.
_REDRAW = re.compile(r"\r|(\x1b\[A)+\Z|")


def harmless(text: str) -> str:
    """Spells out control characters as Python does: ESC becomes \\x1b."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class _Guarded(io.TextIOBase):
    """For all that is printed without console.py: results, usage errors, tracebacks and other libraries' logs."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        redraw = _REDRAW.match(text)
        kept = redraw.end() if redraw else 0
        self._stream.write(text[:kept] + harmless(_COLOUR.sub("", text[kept:])))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding

    @property
    def errors(self) -> str | None:  # type: ignore[override]
        return self._stream.errors


def is_terminal(stream: TextIO | None) -> bool:
    """Python gives None for a stream that was closed before the start."""
    return stream is not None and stream.isatty()


def guard_output() -> None:
    """stdout is data unless it is a terminal. stderr is always read by a person in the end, perhaps from a log."""
    if is_terminal(sys.stdout):
        sys.stdout = cast(TextIO, _Guarded(sys.stdout))
    if sys.stderr is not None:
        sys.stderr = cast(TextIO, _Guarded(sys.stderr))


class AnswerPrinter:
    """Prints an answer piece by piece: unchanged into a pipe or a file, and harmlessly on a terminal."""

    def __init__(self) -> None:
        # A lone carriage return would let the text after it hide the text before it.
        self._line_ends = io.IncrementalNewlineDecoder(None, translate=True) if is_terminal(sys.stdout) else None

    def print(self, text: str) -> None:
        print(harmless(self._line_ends.decode(text)) if self._line_ends else text, end="", flush=True)
