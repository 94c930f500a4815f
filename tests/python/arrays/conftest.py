import os
import subprocess
import sys

import pytest

import anywarp as aw
from support.devices import ALL_PROFILES, BOTH_WARP_SIZES, CARD, FULL, PROFILES, on_card


@pytest.fixture(params=["cpu", *(PROFILES if ALL_PROFILES else ["sim:gfx936"]), on_card(CARD)])
def device(request):
    """Current during the test. By default all tests use one simulator, so that they share its kernels."""
    with aw.Device(request.param) as opened:
        yield opened


@pytest.fixture(params=["cpu", *BOTH_WARP_SIZES, on_card(CARD)])
def any_warp(request):
    """The same with both sizes of warp, for kernels that use warps or matrix units."""
    with aw.Device(request.param) as opened:
        yield opened


@pytest.fixture(params=["cpu", "sim:gfx936", *["sim:sm_90"] * FULL, on_card(CARD)])
def one_device(request):
    """With few simulators even in the full tests, for tests of many kernels."""
    with aw.Device(request.param) as opened:
        yield opened


@pytest.fixture
def run_alone():
    """Runs a program in a process of its own, with NumPy as `np` and anywarp as `aw`."""

    def run(program, device="cpu", **variables):
        head = f"import numpy as np\nimport anywarp as aw\naw.Device({device!r}).use()\n"
        done = subprocess.run([sys.executable, "-c", head + program], env=os.environ | variables, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    return run
