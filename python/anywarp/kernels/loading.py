"""Compiles a user's source, with errors in the user's own terms."""

import re
import struct
from typing import Any

from ..arrays import launching
from ..arrays.launching import Target, launch, target_of
from ..errors import CompileError, InvalidArgumentError
from .names import explained

__all__ = ["Source", "Target", "identifier", "launch", "target_of", "word"]


class Source(launching.Source):
    def _compiling(self, call: Any, function: Any, place: object) -> Any:
        try:
            return super()._compiling(call, function, place)
        except InvalidArgumentError as error:
            if "does not compile" not in str(error):
                raise
            raise CompileError(explained(self._with_faulty_line(str(error)))) from None

    def _with_faulty_line(self, messages: str) -> str:
        """Not every compiler shows the line of a file that exists only as a #line mark."""
        found = re.search(r"^([\w.]+)[:(](\d+)\)?[:\d]*: (?:\w+ )?error", messages, re.MULTILINE)
        line = found and _line_of(self.text, found[1], int(found[2]))
        if not found or line is None:
            return messages
        return messages.replace(":\n", f", at line {found[2]} of {found[1]}:\n    {line}\n\n", 1)


def _line_of(text: str, file: str, number: int) -> str | None:
    """By the #line marks in the text. A number past the file's end gives its last line."""
    parts = re.findall(rf'(?ms)^#line (\d+) "{re.escape(file)}"\n(.*?)(?=^#line |\Z)', text)
    lines = {int(first) + at: line for first, part in parts for at, line in enumerate(part.splitlines())}
    return lines.get(number, lines[max(lines)]).strip() if lines else None


def word(code: str, value: object) -> bytes:
    """A member of a kernel's struct, in which each is aligned to 8 bytes. `code` is the struct module's."""
    try:
        return struct.pack(code, value).ljust(8, b"\0")
    except (struct.error, OverflowError) as error:
        raise InvalidArgumentError(f"{value!r} does not suit the kernel's parameter: {error}.") from None


def identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII)
