import os
import subprocess
import sys

import pytest

import anywarp as aw
from support.devices import BOTH_WARP_SIZES, CARD, FULL, on_card


@pytest.fixture(params=["cpu", *BOTH_WARP_SIZES, on_card(CARD)])
def device(request):
    """Current during the test."""
    with aw.Device(request.param) as opened:
        yield opened


@pytest.fixture(params=["cpu", "sim:gfx936", *["sim:sm_90"] * FULL, on_card(CARD)])
def one_device(request):
    """The same with a single simulator, for tests of many kernels."""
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
