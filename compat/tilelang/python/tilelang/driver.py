"""What programs ask about the card. It is anywarp's current device, whatever `device_id` says."""

from anywarp import InvalidArgumentError, current_device
from anywarp.kernels.loading import target_of

_UNITS = {"bytes": 1, "kb": 1 << 10, "mb": 1 << 20}


def get_num_sms(device_id: int = 0) -> int:
    return target_of(current_device()).cores


def get_device_name(device_id: int = 0) -> str:
    return target_of(current_device()).architecture


def get_shared_memory_per_block(device_id: int = 0, format: str = "bytes") -> int:
    if format not in _UNITS:
        raise InvalidArgumentError(f"The format is one of {', '.join(_UNITS)}, not {format!r}.")
    return target_of(current_device()).shared_bytes // _UNITS[format]


get_max_dynamic_shared_size_bytes = get_shared_memory_per_block


def get_target_compute_version(target: object = None) -> str:
    """An NVIDIA card's own. Others count as 8.0, which is the last without paths that only NVIDIA has."""
    name = get_device_name()
    digits = name.removeprefix("sm_").rstrip("af") if name.startswith("sm_") else "80"
    return f"{digits[:-1]}.{digits[-1]}"


def parse_compute_version(compute_version: str) -> tuple[int, int]:
    major, minor = compute_version.split(".")
    return int(major), int(minor)
