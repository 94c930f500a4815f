"""Hands the kernels that Python launches for arrays to real compilers."""

import pytest

from anywarp.arrays import launching
from support.amd_emulator import ROCM, needs_rocm
from support.devices import FULL

# Each with the simulator that has its limits. By default one is enough.
COMPILERS = [pytest.param("amd:gfx942", "sim:gfx936", marks=needs_rocm)] + [("sm_90", "sim:sm_90")] * (FULL or not ROCM)


def reports_of(work, entries, architecture, monkeypatch):
    """The compiler's report for each kernel of those entries that `work` launches. They are not run."""
    sources, run = {}, launching.Kernel.__call__

    def note(kernel, *arguments):
        if kernel.source.entry in entries:
            sources[kernel.source] = None
        else:
            run(kernel, *arguments)

    monkeypatch.setattr(launching.Kernel, "__call__", note)
    monkeypatch.setenv("ANYWARP_AMD_ROOT", ROCM or "")
    work()
    assert {source.entry for source in sources} == set(entries)
    return [source.compile_for(architecture) for source in sources]
