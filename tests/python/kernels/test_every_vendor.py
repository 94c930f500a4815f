"""The same users' kernels on each matrix layout, through each vendor's stand-in, and through real compilers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import anywarp as aw
from support.devices import CARD, FULL, SIMULATORS, on_card
from support.stand_ins import VENDORS, Machine
from support.user_kernels import EXAMPLES, check_tile_examples, compile_all_for, example

ROCM = os.environ.get("ANYWARP_TEST_ROCM")
ON_A_VENDOR = """
import contextlib, io, json, sys
import anywarp as aw
from support.user_kernels import check_cuda_c, example
with aw.Device(json.loads(sys.argv[1])[0]) as device, contextlib.redirect_stdout(io.StringIO()):
    check_cuda_c()
    assert example("tile_attention").main(device.id, 1, 40, 32) == 0
print(json.dumps(device.id))
"""


@pytest.mark.parametrize("device", ["cpu", *SIMULATORS, on_card(CARD)])
def test_tile_examples(device):
    check_tile_examples(device)


@pytest.mark.parametrize("name", [on_card(f"tile_{name}") for name in ("quickstart", "softmax", "attention")])
def test_tile_examples_as_scripts(name):
    result = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True)
    assert (result.returncode, "matches" in result.stdout) == (0, True), result.stderr


def test_the_quickstart_fails_on_a_mismatch(monkeypatch):
    monkeypatch.setattr(aw.tile.language, "max", aw.tile.language.min)
    quickstart = example("tile_quickstart")
    monkeypatch.setattr(quickstart.matmul_relu, "_kernels", {})
    assert quickstart.main("cpu", 32) == 1


@pytest.mark.parametrize("vendor", VENDORS if FULL else ("hygon", "iluvatar"))
def test_through_a_stand_in(tmp_path, vendor):
    machine = Machine(tmp_path)
    machine.install(vendor)
    machine.set(PYTHONPATH=Path(__file__).parents[1])
    assert machine.finish(machine.start(ON_A_VENDOR, vendor))[0] == f"{vendor}:0"
    assert machine.events("refused") == []


@pytest.mark.skipif(not ROCM, reason="needs AMD's hipRTC, which `make test` installs with conda")
@pytest.mark.parametrize("architecture", ["gfx90a", "gfx1030", *["gfx906", "gfx942", "gfx1100", "gfx1201"] * FULL])
def test_hiprtc_compiles_them(monkeypatch, architecture):
    """By default for the chips on which the emulator does not run them."""
    monkeypatch.setenv("ANYWARP_AMD_ROOT", ROCM)
    assert all(report["registers"] > 0 for report in compile_all_for(f"amd:{architecture}").values())


@pytest.mark.parametrize("architecture", ["sm_70", "sm_90"])
def test_nvrtc_compiles_them(architecture):
    assert compile_all_for(architecture)["product"]["spill_bytes"] == 0
