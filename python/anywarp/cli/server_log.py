"""The server's log on stderr. A thread writes it, so a pipe that nobody reads loses lines but stalls no request."""

import contextlib
import logging
import os
import queue
import threading
from collections.abc import Iterator

from .terminal import harmless

_WAITING_LINES = 4096
_FLUSH_SECONDS = 2.0


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._lost = 0
        self._thread = threading.Thread(target=self._write, name="log", daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._lines.qsize() >= _WAITING_LINES:
            self._lost += 1
            return
        if self._lost:
            self._lines.put(f"{self._lost} lines of the log are lost, because it was not read.")
            self._lost = 0
        self._lines.put(harmless(self.format(record)))

    def finish(self) -> None:
        self._lines.put(None)
        self._thread.join(_FLUSH_SECONDS)

    def _write(self) -> None:
        """Not through sys.stderr: Python cannot exit while a thread waits inside that."""
        while (line := self._lines.get()) is not None:
            data = f"{line}\n".encode(errors="replace")
            with contextlib.suppress(OSError):
                while data:
                    data = data[os.write(2, data) :]


@contextlib.contextmanager
def server_log() -> Iterator[None]:
    logger, handler = logging.getLogger("anywarp"), _Handler()
    others, level = logger.handlers, logger.level
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers = others
        logger.setLevel(level)
        handler.finish()
