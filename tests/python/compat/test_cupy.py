"""compat/cupy: CuPy's module paths, devices, streams and memory.

Importing it changes a few rules of arrays for the whole process, so each program runs in its own.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from support.devices import FULL
from support.stand_ins import Machine

COMPAT = Path(__file__).parents[3] / "compat" / "cupy"

NAMES = """
import contextlib, io, json
import numpy, pytest
import cupy, cupyx
from cupyx.scipy import fft, fftpack
from cupyx.scipy.sparse import csr_matrix
from cupyx.scipy.sparse.linalg import cg

x = cupy.arange(4, dtype=cupy.float32)
assert (cupy.float32, cupy.get_array_module(1, x), cupy.get_array_module(x.get())) == (numpy.float32, cupy, numpy)
assert isinstance(x, cupy.ndarray) and x.device == cupy.cuda.Device(0) and not cupy.is_available()
with fftpack.get_fft_plan(x):
    cupy.testing.assert_allclose(fft.irfft(fft.rfft(x, overwrite_x=True)), x, atol=1e-6)
cupy.testing.assert_allclose(fftpack.ifftn(cupy.fft.fft(x), shape=(4,)), x, atol=1e-6)
with pytest.raises(AssertionError):
    cupy.testing.assert_array_equal(x, x[::-1])
assert [fft.next_fast_len(n) for n in (0, 11, 97)] == [0, 12, 98]
assert cg(csr_matrix(cupy.eye(4) * 2), x)[0].tolist() == [0, 0.5, 1, 1.5]

assert cupy.isnan(cupy.linalg.inv(cupy.ones((2, 2)))).all()
with cupyx.errstate(linalg="raise"), pytest.raises(numpy.linalg.LinAlgError):
    cupy.linalg.inv(cupy.ones((2, 2)))
cupyx.scatter_add(x, cupy.asarray([1, 1]), 2)
assert x.tolist() == [0, 5, 2, 3]

calls = []
built = cupy.memoize(for_each_device=True)(calls.append)
built(1), built(1), cupy.clear_memo(), built(1)
assert calls == [1, 1] and cupyx.profiler.benchmark(calls.append, (2,), n_repeat=3).gpu_times.shape == (1, 3)
with contextlib.redirect_stdout(io.StringIO()) as report:
    cupy.show_config()
assert "on cpu" in report.getvalue()

refusals = []
cuda = cupy.cuda
for absent in (lambda: cupy.fuse, lambda: cuda.nccl, lambda: cuda.Device(1), lambda: cuda.set_allocator(print)):
    with pytest.raises(Exception) as caught:
        absent()
    refusals.append(str(caught.value))
print(json.dumps(refusals))
"""

CARDS = """
import json, threading
import cupy, cupyx
from cupy.cuda import Device, Stream, get_current_stream

seen = [cupy.cuda.runtime.getDeviceCount(), cupy.cuda.runtime.getDeviceProperties(1)["warpSize"]]
first = Stream().use()
with Device(1):
    x = cupy.ones(3)
    seen += [Device().id, Device(x.device).id, get_current_stream() == Stream.null]
    other = threading.Thread(target=lambda: seen.append(Device().id))
    other.start(), other.join()
seen += [Device().id, get_current_stream() == first]
Device(0).use()
with x.device, Stream() as second:
    assert (Device().id, second.device_id, get_current_stream(0)) == (1, 1, first)
assert Device().id == 0
Stream.null.use()

# The simulator runs a stream's work only when that is waited for, so a missing order gives stale values.
x = cupy.ones(3) * 2
with Stream():
    y = x * 2
    with Stream():
        z = y * 2
seen += [(z * 2).tolist()]
with Stream(non_blocking=True) as side:
    start = side.record()
    w = z * 3
    seen += [cupy.cuda.get_elapsed_time(start, side.record()) > 0, w.get(out=cupyx.empty_pinned(3)).tolist()]

free, total = cupy.cuda.runtime.memGetInfo()
assert 0 < free <= total == cupy.cuda.runtime.getDeviceProperties(0)["totalGlobalMem"]
pool = cupy.get_default_memory_pool()
before = pool.used_bytes()
held = cupy.ndarray((256,), "float32", cupy.cuda.alloc(1024))
seen += [pool.used_bytes() - before]
del held
pool.free_all_blocks()
print(json.dumps([*seen, pool.total_bytes() - before]))
"""


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    machine.set(PYTHONPATH=":".join(filter(None, [str(COMPAT / "python"), machine.env.get("PYTHONPATH")])))
    return machine


def test_names_on_the_cpu_and_errors_for_what_is_missing(machine):
    refusals, _ = machine.finish(machine.start(NAMES))
    for refusal, words in zip(refusals, ("'fuse'", "'nccl'", "The devices are cpu", "its own pool"), strict=True):
        assert words in refusal


def test_devices_streams_and_memory_on_two_cards(machine):
    machine.install("hygon")
    seen, _ = machine.finish(machine.start(CARDS))
    assert seen == [2, 32, 1, 1, True, 0, 0, True, [16] * 3, True, [24] * 3, 1024, 0]
    assert machine.events("refused") == []


@pytest.mark.skipif(not FULL, reason="run `make test-full`")
def test_it_installs_beside_a_real_cupy_and_not_over_it(tmp_path):
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, COMPAT], check=True)
    assert not {"cupy", "cupyx"} & {path.name for path in site.iterdir()}

    def found():
        script = f"import importlib.util, site; site.addsitedir({str(site)!r})\n"
        script += "print(importlib.util.find_spec('cupy').origin)"
        return Path(subprocess.check_output([sys.executable, "-IS", "-c", script], text=True).strip())

    assert found() == site / "anywarp_cupy" / "cupy" / "__init__.py"
    (site / "cupy").mkdir()
    (site / "cupy" / "__init__.py").touch()
    assert found() == site / "cupy" / "__init__.py"
