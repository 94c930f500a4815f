"""What this machine and this installation offer."""

import os
import platform
from typing import Any

from . import _capi


def survey() -> dict[str, Any]:
    """The whole of aw_devices_json: devices, absent vendors and simulators."""
    _capi.connect_log()
    return _capi.call_for_json(_capi.library().aw_devices_json)


def devices() -> list[dict[str, Any]]:
    """The CPU and each GPU. "id" is what `device=` takes; "problem", if present, says why it cannot be used."""
    return list(survey()["devices"])


def version() -> str:
    return str(_capi.library().aw_version().decode())


def show_config() -> None:
    """Prints what a bug report should hold: versions, devices and variables."""
    from importlib import metadata

    found = survey()
    lines = {
        "anywarp": version(),
        "library": str(_capi.library_path()),
        "python": platform.python_version(),
        "system": platform.platform(),
    }
    for package in ("tokenizers", "jinja2", "huggingface_hub", "numpy", "nvidia-cuda-nvrtc-cu12", "nvidia-cublas-cu12"):
        try:
            lines[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            lines[package] = "not installed"
    for device in found["devices"]:
        lines[device["id"]] = ", ".join(device[key] for key in ("name", "architecture", "problem") if device.get(key))
    lines |= {absent["vendor"]: absent["reason"] for absent in found["absent"]}
    lines |= {name: value for name, value in sorted(os.environ.items()) if name.startswith("ANYWARP_")}
    width = max(map(len, lines))
    print("\n".join(f"{name:{width}}  {value}" for name, value in lines.items()))
