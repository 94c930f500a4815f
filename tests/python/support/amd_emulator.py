"""Runs programs on the emulated AMD card of tests/amd_emulator. docs/amd-emulator.md says how it works."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from .devices import FULL

ROOT = Path(__file__).parents[3]
BUILD = Path(os.environ.get("ANYWARP_LIBRARY", ROOT / "build/libanywarp.so")).resolve().parent
ROCM = os.environ.get("ANYWARP_TEST_ROCM")
needs_rocm = pytest.mark.skipif(not ROCM, reason="needs AMD's hipRTC, which `make test` installs with conda")

# One for each kind of matrix unit. The others differ from these in smaller ways.
CHIPS = ("gfx906", "gfx942", "gfx1100", "gfx1201", *(("gfx908", "gfx90a", "gfx1030") if FULL else ()))
_TIMEOUT = 3600  # seconds; reached only by a test that hangs
_KEPT = ("ANYWARP_LIBRARY", "ANYWARP_CACHE_DIR", "ANYWARP_SIM_CXX")


def attempt(chip, *command, **variables):
    """A process has one HIP runtime, and that has one chip, so each run is a process."""
    env = {name: value for name, value in os.environ.items() if name in _KEPT or not name.startswith("ANYWARP_")}
    env |= {
        "AMD_EMULATOR_CHIP": chip,
        "ANYWARP_LIBRARY_PATH": str(BUILD / "amd_emulator"),
        "ANYWARP_TEST_DEVICE": "amd",
        "ROCM_PATH": ROCM,
        "PYTEST_ADDOPTS": "",  # run_card_tests() reads the summary in its quiet form
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "tests/python"), env.get("PYTHONPATH")])),
    }
    return subprocess.run(command, env=env | variables, cwd=ROOT, capture_output=True, text=True, timeout=_TIMEOUT)


def faults_of(result):
    return re.findall("AMD emulator: (.*)", result.stderr)


def run(chip, *command, **variables):
    """Returns the output. A fault fails the test even if anywarp works round it by switching a fast path off."""
    result = attempt(chip, *command, **variables)
    assert (faults_of(result), result.returncode) == ([], 0), result.stdout[-8000:] + result.stderr[-8000:]
    assert "switched off" not in result.stdout + result.stderr
    return result.stdout


def card_tests(path, selection):
    """The command for those tests of `make test-gpu` in one file that `pytest -k` selects."""
    options = ["--quiet", "--capture=no", "-p", "no:cacheprovider", "-k", f"({selection}) and (amd- or amd])"]
    return [sys.executable, "-m", "pytest", *options, ROOT / "tests/python" / path]


def run_card_tests(chip, path, selection):
    """Returns how many there were."""
    summary = run(chip, *card_tests(path, selection)).splitlines()[-1]
    assert "skipped" not in summary
    return int(re.match(r"(\d+) passed", summary)[1])
