"""Text on standard input.

With -p, a pipe that is open but empty is in doubt. In `make | anywarp run` the text is on its way. Under ssh, a CI
runner or a parent program, it may never come. Linux shows who holds the pipe, which tells the two apart.
"""

import array
import contextlib
import fcntl
import glob
import io
import os
import re
import select
import stat
import sys
import termios
import time
from pathlib import Path

from ..errors import InvalidArgumentError
from . import console

_MOST_BYTES = 16 << 20  # millions of tokens. Without a limit, `yes | anywarp run` would fill the memory
_PATIENCE = 3.0  # seconds
_NEVER_WRITES = re.compile(r"(\S*/)?(sleep .*|tail .*/dev/null) ?")  # the usual ways to keep a pipe open


def decode(data: bytes) -> str:
    """With any line ends as \\n."""
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:  # as in UTF-16, and in most files that are not text
            return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    raise InvalidArgumentError("Standard input is not UTF-8 text, or holds a NUL byte. Give plain text, as UTF-8.")


def is_open() -> bool:
    """nohup leaves one that is open for writing only."""
    return sys.stdin is not None and fcntl.fcntl(0, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY


def _is_ready(seconds: float | None) -> bool:
    """Whether there is text, or the end of it."""
    return bool(select.select([0], [], [], seconds)[0])


def read_all() -> str:
    data, told = bytearray(), False
    while is_open():
        if not told and not _is_ready(_PATIENCE):
            console.note("Waiting for standard input to end. With -p, --no-stdin leaves it unread.")
            told = True
        _is_ready(None)  # it may be non-blocking
        if not (chunk := os.read(0, 1 << 20)):
            break
        data += chunk
        if len(data) > _MOST_BYTES:
            raise InvalidArgumentError(
                f"Standard input holds more than {_MOST_BYTES >> 20} MiB. Give less, or use -p with --no-stdin."
            )
    return decode(bytes(data))


def _target(link: str) -> str | None:
    with contextlib.suppress(OSError):
        return os.readlink(link)
    return None


def _has_producer() -> bool:
    """Whether the pipe is another command's output. A shell waits for that command anyway."""
    pipe = _target("/proc/self/fd/0")
    if pipe is None:
        return False
    writers = [Path(link).parents[1] for link in glob.glob("/proc/[0-9]*/fd/[12]") if _target(link) == pipe]
    if writers:
        # A socket may be both input and output, of this process and of its parents.
        writers = [process for process in writers if _target(f"{process}/fd/0") != pipe]
        return any(not _NEVER_WRITES.fullmatch(_command_of(process)) for process in writers)
    # Another user's command, as in `sudo dmesg | anywarp run`, is hidden. Its sign is that our parent made the pipe
    # and kept neither end.
    held = {_target(link) for link in glob.glob(f"/proc/{os.getppid()}/fd/*")} - {None}
    return pipe.startswith("pipe:") and os.getppid() > 1 and bool(held) and pipe not in held


def _command_of(process: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode((process / "cmdline").read_bytes()).replace("\0", " ")
    return ""


class Context:
    """The text that is piped in beside -p. The time for which a silent pipe is given runs while the model loads."""

    def __init__(self, wanted: bool | None) -> None:
        self.text = ""
        self._deadline = time.monotonic() + _PATIENCE
        self._in_doubt = False
        if wanted:
            self.text = read_all()
        elif wanted is None and is_open() and not stat.S_ISCHR(mode := os.fstat(0).st_mode):  # a terminal, /dev/null
            if stat.S_ISREG(mode) and os.lseek(0, 0, os.SEEK_CUR):
                # As in `while read line; do anywarp run -p "$line"; done < file`.
                console.note("Standard input is left to the command that began to read it. --stdin reads the rest.")
            elif _is_ready(0) or _has_producer():
                self.text = read_all()
            else:
                self._in_doubt = True

    def wait(self) -> None:
        if self._in_doubt and _is_ready(max(0, self._deadline - time.monotonic())):
            self.text, self._in_doubt = read_all(), False
        elif self._in_doubt:
            console.note("Standard input is silent, so only -p is used. --stdin waits for it; --no-stdin does not.")

    def refuse_late_text(self) -> None:
        waiting = array.array("i", [0])
        if self._in_doubt:
            with contextlib.suppress(OSError):
                fcntl.ioctl(0, termios.FIONREAD, waiting)
        if waiting[0]:
            raise InvalidArgumentError(
                "Text came on standard input after the answer began, so the model did not see it. Add --stdin to wait "
                "for it, or --no-stdin if it is not for the model."
            )
