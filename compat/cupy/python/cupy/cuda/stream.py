"""Streams and events."""

from __future__ import annotations

import threading
from typing import ClassVar

import anywarp
from anywarp.arrays._native import native
from anywarp.arrays.devices import _entered

from .. import _missing
from .device import Device

__getattr__ = _missing.refusing(__name__)


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: dict[anywarp.Device, Stream] = {}
        self.outer: list[tuple[Stream, anywarp.Device]] = []  # for the ends of `with` blocks


_current = _Current()


class Event:
    """The options change nothing: every event can be timed."""

    def __init__(self, block: bool = False, disable_timing: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise anywarp.UnsupportedError("anywarp has no events between processes.")
        self.native = anywarp.Event()

    def record(self, stream: Stream | None = None) -> None:
        self.native.record((stream or get_current_stream(self.native.device)).native)

    def synchronize(self) -> None:
        self.native.synchronize()

    @property
    def done(self) -> bool:
        """Waits until it is."""
        self.synchronize()
        return True


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    """In milliseconds."""
    return start_event.native.elapsed_time(end_event.native)


class Stream:
    """Unless it is `non_blocking`, it keeps order with the null stream, as in CUDA.

    anywarp's streams keep no order by themselves. A thread queues work only on its current stream, so it is enough to
    order the two whenever that changes.
    """

    null: ClassVar[Stream]

    def __init__(
        self, null: bool = False, non_blocking: bool = False, ptds: bool = False, priority: int | None = None
    ) -> None:
        if ptds:
            raise anywarp.UnsupportedError("anywarp has no per-thread default stream. Make a Stream in each thread.")
        self._own = None if null else anywarp.Stream()
        self.is_non_blocking = non_blocking and not null

    @property
    def native(self) -> anywarp.Stream:
        """The null stream is that of whichever device is current."""
        return self._own or anywarp.current_device()._default_stream

    @property
    def ptr(self) -> int:
        return self._own.ptr if self._own else 0

    @property
    def device_id(self) -> int:
        return Device(self._own.device).id if self._own else -1

    @property
    def done(self) -> bool:
        """Waits until it is."""
        self.synchronize()
        return True

    def synchronize(self) -> None:
        self._follow_current()
        self.native.synchronize()

    def record(self, event: Event | None = None) -> Event:
        with self.native.device:
            event = event or Event()
        self._follow_current()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        self.native.wait_event(event.native)

    def use(self) -> Stream:
        """Makes it current on its device, in this thread."""
        self._use_on(self.native.device)
        return self

    def _use_on(self, device: anywarp.Device) -> None:
        before, null = get_current_stream(device), device._default_stream
        if before == self:
            return
        if before._own and not before.is_non_blocking:
            null.wait_stream(before._own)
        if self._own and not self.is_non_blocking:
            self._own.wait_stream(null)
        # anywarp's own `with stream` would make the stream's device current too, which CuPy's does not.
        _current.streams[device] = self
        _entered.streams[:] = [*(one for one in _entered.streams if one.device is not device), self._own or null]
        native.aw_device_set_stream(device._handle, (self._own or null)._handle)

    def _follow_current(self) -> None:
        """Waiting for the null stream includes a blocking stream that is still current."""
        running = get_current_stream()
        if not self._own and running._own and not running.is_non_blocking:
            self.native.wait_stream(running._own)

    def __enter__(self) -> Stream:
        device = self.native.device
        _current.outer.append((get_current_stream(device), device))
        return self.use()

    def __exit__(self, *_: object) -> None:
        outer, device = _current.outer.pop()
        outer._use_on(device)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self._own is other._own

    def __hash__(self) -> int:
        return hash(self._own)

    def __repr__(self) -> str:
        return f"<Stream {self.ptr} (device {self.device_id})>"


Stream.null = Stream(null=True)


def get_current_stream(device_id: int | anywarp.Device = -1) -> Stream:
    return _current.streams.get(Device(None if device_id == -1 else device_id).native, Stream.null)
