"""A mock machine with the stand-in toolkits of tests/stand_ins. docs/simulator.md says how they work."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .commands import TIMEOUT, anywarp_cli

VENDORS = ("nvidia", "amd", "hygon", "metax", "iluvatar", "mthreads")
ROOTS = Path(os.environ.get("ANYWARP_LIBRARY", "build/libanywarp.so")).resolve().parent / "stand_ins"

_STEERING = ("ANYWARP_", "STAND_IN_", "CUDA_", "ROCM_", "MACA_", "IXUCA_", "COREX_", "MUSA_", "ROCBLAS_")
_KEPT = ("ANYWARP_LIBRARY", "ANYWARP_SIM_CXX")


_OPEN = """
import json, sys, anywarp
from anywarp.kernels.loading import target_of
try:
    device = anywarp.Device(*json.loads(sys.argv[1]))
    target = target_of(device)
    print(json.dumps({"id": device.id, "paths": target.fast_paths, "shared_bytes": target.shared_bytes}))
except anywarp.DeviceError as error:
    print(json.dumps({"error": str(error)}))
"""


class Machine:
    """It starts with no toolkit, whatever the real machine has, and with an empty cache."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        self._log = folder / "events.log"
        (folder / "empty").mkdir()
        self.env = {
            name: value for name, value in os.environ.items() if name in _KEPT or not name.startswith(_STEERING)
        }
        self.env |= {f"ANYWARP_{vendor.upper()}_ROOT": str(folder / "empty") for vendor in VENDORS}
        self.set(ANYWARP_CACHE_DIR=self.cache, STAND_IN_LOG=self._log)

    def set(self, **variables):
        """None unsets."""
        merged = self.env | variables
        self.env = {name: str(value) for name, value in merged.items() if value is not None}

    def install(self, toolkit, without=()):
        """Returns the root of a copy of the toolkit, which lacks the files `without`."""
        root = shutil.copytree(ROOTS / toolkit, self.folder / f"{toolkit} root", symlinks=True)
        for name in without:
            (root / name).unlink()
        self.set(**{f"ANYWARP_{toolkit.split('-')[0].upper()}_ROOT": root})
        return root

    def events(self, kind):
        """What the stand-ins noted: compiled, multiplied, replayed, pinned, followed, hanging or refused."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        return [line.partition(" ")[2] for line in lines if line.startswith(f"{kind} ")]

    def forget_events(self):
        self._log.unlink(missing_ok=True)

    def cli(self, *arguments, status=0):
        return anywarp_cli(*arguments, status=status, env=self.env)

    def cards(self):
        devices = json.loads(self.cli("devices", "--json").stdout)["devices"]
        return {device["id"]: device for device in devices if device["kind"] == "gpu"}

    def start(self, script, *arguments):
        """The script finds the arguments as JSON in sys.argv[1], and prints JSON."""
        command = [sys.executable, "-c", script, json.dumps(arguments, default=str)]
        return subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def finish(self, process):
        """Returns what the script printed, and the warnings."""
        try:
            output, warnings = process.communicate(timeout=3 * TIMEOUT)
        finally:
            process.kill()
        assert process.returncode == 0, (warnings, self.events("refused"))
        return json.loads(output), warnings

    def start_proof(self, device):
        """Opens the device, which proves it."""
        return self.start(_OPEN, device)

    def prove(self, device):
        """Returns what the device may use, or the error that refuses it, and the warnings."""
        return self.finish(self.start_proof(device))
