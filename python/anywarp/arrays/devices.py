"""Devices, their streams and events, and which of them is current in a thread."""

from __future__ import annotations

import threading
from collections.abc import Callable
from ctypes import c_double, c_int32, c_int64
from typing import Any, ClassVar, NamedTuple

from .. import _capi
from ..errors import InvalidArgumentError
from ._native import made_by, native


class _Entered(threading.local):
    """What the `with` blocks around the running code have entered, outermost first."""

    def __init__(self) -> None:
        self.devices: list[Device] = []
        self.streams: list[Stream] = []


_entered = _Entered()


class MemoryUsage(NamedTuple):
    used: int  # bytes that arrays hold
    cached: int  # bytes that are kept for later arrays


class Device:
    """Named "auto", "cpu", "gpu[:N]", "<vendor>[:N]", "sim:ARCH", or by a GPU's number. `with` makes it current."""

    _opened: ClassVar[dict[str, Device]] = {}
    _default: ClassVar[Device | None] = None
    _handle: int
    _default_stream: Stream
    _checks: dict[Stream, Callable[[], None]]  # of queued work, to be made once the stream has been waited for
    id: str
    is_host: bool

    def __new__(cls, name: DeviceLike = "auto") -> Device:
        if isinstance(name, Device):
            return name
        name = f"gpu:{name}" if isinstance(name, int) else str(name)
        if name not in cls._opened:
            if "\0" in name:
                raise InvalidArgumentError(f"There is no device called {name!r}.")
            _capi.connect_log()
            device = super().__new__(cls)
            device._handle = made_by(native.aw_device_open, name.encode(errors="replace"))
            device.id = native.aw_device_id(device._handle).decode()
            device.is_host, device._checks = device.id == "cpu", {}
            device._default_stream = Stream.__new__(Stream)
            device._default_stream.device = device
            cls._opened[name] = cls._opened.setdefault(device.id, device)
        return cls._opened[name]

    def use(self) -> Device:
        """Makes it current in every thread, wherever no `with` block says otherwise."""
        Device._default = self
        return self

    def synchronize(self) -> None:
        """Waits for all its streams."""
        native.aw_device_synchronize(self._handle)
        for stream in list(self._checks):
            stream._check()

    @property
    def has_float64(self) -> bool:
        """Whether it computes right in float64. A card is tried when this is first needed."""
        has = c_int32()
        native.aw_device_has_float64(self._handle, has)
        return bool(has.value)

    def memory_usage(self) -> MemoryUsage:
        used, cached = c_int64(), c_int64()
        native.aw_memory_usage(self._handle, used, cached)
        return MemoryUsage(used.value, cached.value)

    def empty_cache(self) -> None:
        """Gives the memory that is kept for later arrays back to the driver, for a model or another library."""
        native.aw_memory_empty_cache(self._handle)

    def __enter__(self) -> Device:
        _entered.devices.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _entered.devices.pop()

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"anywarp.Device({self.id!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.id,)


DeviceLike = Device | str | int


def current_device() -> Device:
    """Where new arrays go: the first GPU that works, or else the CPU, unless another was chosen."""
    return _entered.devices[-1] if _entered.devices else Device._default or Device("auto")


def as_device(device: DeviceLike | None) -> Device:
    return current_device() if device is None else Device(device)


def device_count(kind: str = "gpu") -> int:
    """The number of cards: of any vendor, or of the one named."""
    count = c_int32()
    native.aw_device_count(kind.encode(errors="replace"), count)
    return count.value


class Stream:
    """A queue of work that may run beside the device's others. In a `with` block, it and its device are current."""

    _handle: int | None = None  # stays so for a device's default stream

    def __init__(self, device: DeviceLike | None = None) -> None:
        self.device = as_device(device)
        self._free = native.aw_stream_free
        self._handle = made_by(native.aw_stream_create, self.device._handle)

    def __del__(self, finalize: Any = _capi.finalize) -> None:
        if self._handle:
            finalize(self._free, self._handle)

    @property
    def ptr(self) -> int:
        """The vendor's handle, such as a CUstream."""
        return native.aw_stream_handle(self._handle) or 0

    def synchronize(self) -> None:
        native.aw_stream_synchronize(self.device._handle, self._handle)
        self._check()

    def _check(self) -> None:
        """Raises the error, if any, that finished work has left on the card."""
        if check := self.device._checks.pop(self, None):
            with self:
                check()

    def record(self) -> Event:
        """A new event, which is reached when the work queued so far is done."""
        return Event(self.device).record(self)

    def wait_event(self, event: Event) -> None:
        """Later work on this stream waits for the event."""
        native.aw_stream_wait_event(self.device._handle, self._handle, event._handle)

    def wait_stream(self, stream: Stream) -> None:
        """Later work on this stream waits for what is on the other now."""
        self.wait_event(stream.record())

    def __enter__(self) -> Stream:
        native.aw_device_set_stream(self.device._handle, self._handle)
        _entered.streams.append(self)
        self.device.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.device.__exit__()
        _entered.streams.pop()
        native.aw_device_set_stream(self.device._handle, current_stream(self.device)._handle)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A stream cannot be copied or pickled.")


def current_stream(device: DeviceLike | None = None) -> Stream:
    """The stream that this thread's work on the device goes to."""
    chosen = as_device(device)
    return next((stream for stream in reversed(_entered.streams) if stream.device is chosen), chosen._default_stream)


class Event:
    """A point in a stream, to wait for or to measure time from."""

    _handle: int | None = None

    def __init__(self, device: DeviceLike | None = None) -> None:
        self.device = as_device(device)
        self._free = native.aw_event_free
        self._handle = made_by(native.aw_event_create, self.device._handle)

    def __del__(self, finalize: Any = _capi.finalize) -> None:
        if self._handle:
            finalize(self._free, self._handle)

    def record(self, stream: Stream | None = None) -> Event:
        stream = stream or current_stream(self.device)
        if stream.device is not self.device:
            raise InvalidArgumentError(f"The event is of {self.device}, but the stream is of {stream.device}.")
        native.aw_event_record(self._handle, stream._handle)
        return self

    def synchronize(self) -> None:
        native.aw_event_synchronize(self._handle)

    def elapsed_time(self, end: Event) -> float:
        """Milliseconds from this event to `end`. Waits for both."""
        milliseconds = c_double()
        native.aw_event_elapsed(self._handle, end._handle, milliseconds)
        return milliseconds.value

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("An event cannot be copied or pickled.")
