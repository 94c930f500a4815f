"""A thread's current device, and its current stream on each device.

CuPy sets these independently, and with `use()` as well as `with`. anywarp has only nested `with` blocks. So each change
leaves all the blocks that this module has entered, and enters them anew.
"""

import contextlib
import threading
from typing import Any

import anywarp


class _Current(threading.local):
    def __init__(self) -> None:
        self.device: anywarp.Device | None = None
        self.streams: dict[anywarp.Device, Any] = {}  # cupy.cuda.Stream; a device's null stream is left out
        self.outer_devices: list[anywarp.Device] = []  # for the ends of `with` blocks
        self.outer_streams: list[Any] = []
        self._blocks = contextlib.ExitStack()

    def apply(self) -> None:
        self._blocks.close()
        device = self.device or anywarp.current_device()
        for stream in self.streams.values():
            self._blocks.enter_context(stream.native)
        if self.device or self.streams:
            self._blocks.enter_context(device)


current = _Current()
