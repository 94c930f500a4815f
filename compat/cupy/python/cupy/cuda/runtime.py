"""The calls of CUDA's runtime that programs use to learn about their devices."""

from typing import Any

import anywarp

from .. import _missing
from . import device as _devices

__getattr__ = _missing.refusing(__name__)

CUDARuntimeError = anywarp.DeviceError
is_hip = False  # on every card, kernels mean what they mean under CUDA


def runtimeGetVersion() -> int:
    """As CUDART_VERSION has it in kernels."""
    return 12000


driverGetVersion = runtimeGetVersion
getDevice = _devices.get_device_id


def getDeviceCount() -> int:
    return len(_devices.names())


def setDevice(device: int) -> None:
    _devices.Device(device).use()


def deviceSynchronize() -> None:
    _devices.Device().synchronize()


def memGetInfo() -> tuple[int, int]:
    return _devices.Device().mem_info


def deviceCanAccessPeer(device: int, peerDevice: int) -> int:
    """Never: arrays cross through the host."""
    return 0


def getDeviceProperties(device: int) -> dict[str, Any]:
    chosen = _devices.Device(device)
    limits = chosen.attributes
    names = {one["id"]: one["name"] for one in anywarp.devices()}
    return {
        "name": names.get(chosen.native.id, chosen.native.id).encode(),
        "totalGlobalMem": chosen.mem_info[1],
        "major": limits["ComputeCapabilityMajor"],
        "minor": limits["ComputeCapabilityMinor"],
        "maxGridSize": tuple(limits[f"MaxGridDim{axis}"] for axis in "XYZ"),
        "maxThreadsDim": tuple(limits[f"MaxBlockDim{axis}"] for axis in "XYZ"),
        "maxThreadsPerBlock": limits["MaxThreadsPerBlock"],
        "multiProcessorCount": limits["MultiProcessorCount"],
        "sharedMemPerBlock": limits["MaxSharedMemoryPerBlock"],
        "sharedMemPerBlockOptin": limits["MaxSharedMemoryPerBlockOptin"],
        "warpSize": limits["WarpSize"],
    }
