"""The command line, run as a user runs it."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import time

ANYWARP = [sys.executable, "-m", "anywarp"]
TIMEOUT = 120  # seconds; reached only by a test that fails


def anywarp_cli(*arguments, status=0, stdin="", **options):
    command = [*ANYWARP, *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=TIMEOUT, **options)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


class Terminal:
    """anywarp on a pseudo-terminal."""

    def __init__(self, *arguments):
        self._keyboard, screen = pty.openpty()
        # setsid makes it the controlling terminal, which turns Ctrl-C into a signal.
        command = ["setsid", "--ctty", *ANYWARP, *map(str, arguments)]
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would hand down "ignore"
        self.process = subprocess.Popen(
            command, stdin=screen, stdout=screen, stderr=screen, env=os.environ | {"TERM": "xterm"}
        )
        signal.signal(signal.SIGINT, previous)
        os.close(screen)
        self._unread = b""

    def read_to_the_end(self):
        with contextlib.suppress(OSError):  # which is how Linux reports the end
            while select.select([self._keyboard], [], [], TIMEOUT)[0]:
                self._unread += os.read(self._keyboard, 4096)
        return self._unread.decode(errors="replace")

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def read_until(self, text):
        deadline = time.monotonic() + TIMEOUT
        while text.encode() not in self._unread:
            assert select.select([self._keyboard], [], [], max(0, deadline - time.monotonic()))[0], self._unread
            self._unread += os.read(self._keyboard, 4096)
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode(errors="replace")

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
