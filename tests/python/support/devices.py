"""Where the tests run, as ANYWARP_TEST_FULL, ANYWARP_TEST_ALL_PROFILES and ANYWARP_TEST_DEVICE say."""

import ctypes
import os
from pathlib import Path

import pytest

FULL = os.environ.get("ANYWARP_TEST_FULL", "") not in ("", "0")
CARD = os.environ.get("ANYWARP_TEST_DEVICE") or "gpu"
ALL_PROFILES = FULL or bool(os.environ.get("ANYWARP_TEST_ALL_PROFILES"))
# One for each combination of warp size and matrix layout. MetaX's layout is gfx942's.
_COVERING = ("mp_22", "gfx906", "sm_90", "gfx942", "gfx1100", "gfx1201", "gfx928", "ivcore11")
_OTHERS = ("sm_70", "sm_75", "mp_31", "gfx90a", "gfx926", "gfx936", "xcore1000", "ivcore10")
PROFILES = tuple(f"sim:{architecture}" for architecture in _COVERING + _OTHERS)
COVERING_PROFILES = PROFILES[: len(_COVERING)]
SIMULATORS = PROFILES if ALL_PROFILES else COVERING_PROFILES
BOTH_WARP_SIZES = PROFILES if ALL_PROFILES else ("sim:sm_90", "sim:gfx942")
DTYPES = ("float32", "float16", "bfloat16")

_CPU_FLAGS = {
    "portable": set(),
    "avx2": {"avx2", "fma", "f16c"},
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    "avx512_bf16": {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_bf16"},
    "amx": {"avx512_bf16", "avx512_vnni", "amx_tile", "amx_int8", "amx_bf16"},
}


def on_card(*values):
    """A case that needs a real card: skipped unless one is named, and failing if the one named is absent."""
    unnamed = not os.environ.get("ANYWARP_TEST_DEVICE")
    return pytest.param(*values, marks=pytest.mark.skipif(unnamed, reason="needs a GPU: run `make test-gpu`"))


def cpu_runs(isa):
    if not _CPU_FLAGS[isa] <= set(Path("/proc/cpuinfo").read_text().split()):
        return False
    # Linux may refuse the tile registers: arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA).
    return isa != "amx" or ctypes.CDLL(None).syscall(158, 0x1023, 18) == 0
