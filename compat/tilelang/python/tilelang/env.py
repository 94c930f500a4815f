"""The default device, and the switch of the tuner's cache. Compiled kernels are always cached, by their source."""

import os

from anywarp.tile import device_of_target

# Programs keep files of their own there.
TILELANG_CACHE_DIR = os.environ.get("TILELANG_CACHE_DIR") or os.path.expanduser("~/.tilelang/cache")


def use_default_target() -> None:
    """TILELANG_DEFAULT_TARGET may name one of anywarp's devices, such as "sim:xcore1000"."""
    if device := device_of_target(os.environ.get("TILELANG_DEFAULT_TARGET") or None):
        device.use()


_cache = {"enabled": True}


def enable_cache() -> None:
    _cache["enabled"] = True


def disable_cache() -> None:
    _cache["enabled"] = False


def is_cache_enabled() -> bool:
    return _cache["enabled"]
