"""`anywarp devices`."""

import json

from rich.console import Console
from rich.table import Table

from .. import system
from . import console
from .flags import JsonFlag


def devices(as_json: JsonFlag = False) -> None:
    """List what this machine can run on."""
    found = system.survey()
    if as_json:
        print(json.dumps(found), flush=True)
        return
    table = Table("Device", "Name", "Architecture", "Memory", "", box=None, pad_edge=False)
    for device in found["devices"]:
        width = f"{device['threads']} threads" if "threads" in device else f"warp size {device.get('warp_size')}"
        memory = console.size(device.get("memory_bytes", 0))
        table.add_row(device["id"], device["name"], device.get("architecture"), memory, device.get("problem", width))
    stdout = Console(markup=False, emoji=False, highlight=False)
    stdout.print(table)
    lines = [f"{absent['vendor']}: {absent['reason']}" for absent in found["absent"]]
    stdout.print("", *lines, f"Simulators: {', '.join(found['simulators'])}", sep="\n", soft_wrap=True)
