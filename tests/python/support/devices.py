"""Where the tests run, as ANYWARP_TEST_FULL and ANYWARP_TEST_DEVICE say."""

import os
from pathlib import Path

import pytest

FULL = os.environ.get("ANYWARP_TEST_FULL", "") not in ("", "0")
CARD = os.environ.get("ANYWARP_TEST_DEVICE") or "gpu"
SIMULATORS = ("sim:sm_90", "sim:gfx928")
DTYPES = ("float32", "float16", "bfloat16")

_CPU_FLAGS = {
    "portable": set(),
    "avx2": {"avx2", "fma", "f16c"},
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    "avx512_bf16": {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_bf16"},
}


def on_card(*values):
    """A case that needs a real card: skipped unless one is named, and failing if the one named is absent."""
    unnamed = not os.environ.get("ANYWARP_TEST_DEVICE")
    return pytest.param(*values, marks=pytest.mark.skipif(unnamed, reason="needs a GPU: run `make test-gpu`"))


def cpu_runs(isa):
    return _CPU_FLAGS[isa] <= set(Path("/proc/cpuinfo").read_text().split())
