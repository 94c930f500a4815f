"""CuPy's numbered devices: the cards, or those that ANYWARP_CUPY_DEVICES names, or else the CPU."""

from __future__ import annotations

import ctypes
import functools
import operator
import os
import re
from typing import Any

import anywarp
from anywarp import _capi
from anywarp.arrays.devices import _entered
from anywarp.kernels.loading import target_of

from .. import _missing

__getattr__ = _missing.refusing(__name__)


def _named() -> list[str]:
    return os.environ.get("ANYWARP_CUPY_DEVICES", "").replace(",", " ").split()


@functools.cache
def names() -> list[str]:
    return _named() or [f"gpu:{number}" for number in range(anywarp.device_count())] or ["cpu"]


def use_named_default() -> None:
    if _named():
        anywarp.Device(_named()[0]).use()


def is_available() -> bool:
    """False where arrays are on the CPU only because there is no card."""
    return bool(_named()) or anywarp.device_count() > 0


@functools.cache
def _number_of(device: anywarp.Device) -> int:
    if not _named():  # so that no other card is opened
        cards = [one["id"] for one in anywarp.devices() if one["kind"] == "gpu"]
        return cards.index(device.id) if device.id in cards else 0
    return next((number for number, name in enumerate(names()) if anywarp.Device(name) is device), 0)


@functools.total_ordering
class Device:
    """By its number, or as an array's `device` or `device.id`. With no argument, the current one."""

    def __init__(self, device: Any = None) -> None:
        if isinstance(device, Device):
            device = device.native
        elif device is None:
            device = anywarp.current_device()
        elif not isinstance(device, anywarp.Device | str):
            if not 0 <= operator.index(device) < len(names()):
                raise anywarp.DeviceError(f"There is no device {device}. The devices are {', '.join(names())}.")
            device = names()[device]
        self.native: anywarp.Device = anywarp.Device(device)

    @property
    def id(self) -> int:
        return _number_of(self.native)

    def use(self) -> Device:
        """Makes it current in this thread, until the end of the `with` block of a device, if there is one around."""
        _entered.devices[-1:] = [self.native]
        return self

    def synchronize(self) -> None:
        self.native.synchronize()

    @property
    def mem_info(self) -> tuple[int, int]:
        """The bytes that are free, and those in all."""
        free, total, handle = ctypes.c_int64(), ctypes.c_int64(), ctypes.c_void_p(self.native._handle)
        _capi._check(_capi.library().aw_memory_info(handle, ctypes.byref(free), ctypes.byref(total)))
        return free.value, total.value

    @property
    def compute_capability(self) -> str:
        """As __CUDA_ARCH__ has it in kernels: another vendor's card counts as 8.0."""
        found = re.match(r"sm_(\d+)", target_of(self.native).architecture)
        return found[1] if found else "80"

    @property
    def attributes(self) -> dict[str, int]:
        """The limits that a kernel sees."""
        target = target_of(self.native)
        return {
            "ComputeCapabilityMajor": int(self.compute_capability[:-1]),
            "ComputeCapabilityMinor": int(self.compute_capability[-1]),
            "MaxBlockDimX": 1024,
            "MaxBlockDimY": 1024,
            "MaxBlockDimZ": 64,
            "MaxGridDimX": 2**31 - 1,
            "MaxGridDimY": 65535,
            "MaxGridDimZ": 65535,
            "MaxSharedMemoryPerBlock": min(target.shared_bytes, 48 << 10),
            "MaxSharedMemoryPerBlockOptin": target.shared_bytes,
            "MaxThreadsPerBlock": 1024,
            "MultiProcessorCount": target.cores,
            "WarpSize": 32,
        }

    def __enter__(self) -> Device:
        self.native.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.native.__exit__()

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return self.native is (other.native if isinstance(other, Device) else other)

    def __lt__(self, other: Device) -> bool:
        return self.id < other.id

    def __hash__(self) -> int:
        return hash(self.native)

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}: {self.native.id}>"


def get_device_id() -> int:
    return Device().id


def get_compute_capability() -> str:
    return Device().compute_capability
