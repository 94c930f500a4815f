"""The process that workers are forked from.

The server itself cannot fork safely: it has threads and a GPU driver. This process has neither. It holds the tokenizer
and the grammars' vocabulary, so a worker starts in milliseconds and shares their memory.
"""

import contextlib
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

from ..errors import InternalError
from ..text.template_options import TemplateOptions
from . import channel

# With the server's own sys.path. `-m` would put the current folder first, whatever it holds.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from anywarp.server.worker import main; main()"


class Forker:
    def __init__(self) -> None:
        """It is told each thing as soon as that is known, so that it gets ready while the server does."""
        self._setup: list[object] = []
        self._start()

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *sys.path],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | {"TOKENIZERS_PARALLELISM": "false"},  # threads do not survive a fork
                start_new_session=True,  # Ctrl-C must not end the workers of requests that may still finish
            )
        self._control.sendall(b"".join(map(channel.pack, self._setup)))

    def _tell(self, fact: object) -> None:
        self._setup.append(fact)
        with contextlib.suppress(OSError):  # describe() reports it
            self._control.sendall(channel.pack(fact))

    def load_tokenizer(self, home: Path, options: TemplateOptions) -> None:
        self._tell((home, options))

    def describe(self, model: object) -> None:
        """Says what has been loaded, and waits until workers can be had."""
        self._tell(model)
        with contextlib.suppress(OSError):
            if self._control.recv(1):
                return
        raise InternalError("The server's worker processes did not start. The lines above may say why.")

    def _is_gone(self) -> bool:
        """By its socket, which closes before the process can be waited for."""
        hangup = select.poll()
        hangup.register(self._control, select.POLLHUP)
        return bool(hangup.poll(0))

    def fork(self) -> socket.socket:
        """A new worker's socket."""
        if self._is_gone():  # killed from outside
            self.close()
            self._start()
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(OSError):  # then `ours` is at its end, which the caller reports
            self._control.setblocking(False)
            socket.send_fds(self._control, [b"f"], [theirs.fileno()])
        return ours

    def close(self) -> None:
        self._control.close()
        self._process.kill()
        self._process.wait()
