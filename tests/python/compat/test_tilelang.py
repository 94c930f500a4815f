"""compat/tilelang: TileLang's module paths, options and conventions. The language has its own tests."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from tilelang.carver.arch import CUDA, driver
from tilelang.cuda.intrinsics import TensorCoreIntrinEmitter, make_mma_swizzle_layout
from tvm import DataType, tirx

import anywarp as aw
import tilelang
import tilelang.language as T
from tilelang.autotuner import AutoTuner, set_autotune_inputs
from tilelang.profiler import do_bench


@pytest.fixture(autouse=True)
def simulated_card(monkeypatch):
    monkeypatch.setitem(tilelang.env._cache, "enabled", False)
    with aw.Device("sim:xcore1000"):
        yield


def low_nibble(byte):
    assert byte.dtype == T.uint8
    return tirx.reinterpret(T.int8, byte << tirx.const(4, T.uint8)) >> tirx.const(4, T.int8)


def dequantizing(block=16, threads=64):
    @T.prim_func
    def main(codes: T.Tensor[(40, 48), T.uint8], out: T.Tensor[(40, 48), T.float]):
        with T.Kernel(driver.get_num_sms(), threads=threads) as worker:
            held = T.alloc_shared((block, block), T.uint8, scope="shared")
            T.annotate_layout({held: make_mma_swizzle_layout(held)})
            tiles = T.PersistentTileScheduler(tilelang.cdiv(40, block), tilelang.cdiv(48, block), swizzle_size=2)
            tiles.init(worker)
            while tiles.valid():
                top, left = tiles.m_idx * block, tiles.n_idx * block
                T.copy(codes[top, left], held, disable_tma=True)
                for i, j in T.Parallel(block, block, coalesced_width=128 // DataType(T.float).bits):
                    out[top + i, left + j] = low_nibble(held[i, j])
                tiles.next_tile()

    return main


CODES = np.random.default_rng(0).integers(0, 256, (40, 48)).astype(np.uint8)
OPTIONS = {"out_idx": [-1], "target": "cuda", "pass_configs": {tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True}}


def reference(codes):
    return ((codes & 15) ^ 8).astype(np.float32) - 8


def test_a_program_with_hints_and_a_persistent_grid():
    kernel = tilelang.jit(**OPTIONS)(dequantizing)()
    np.testing.assert_array_equal(kernel(CODES), reference(CODES))
    assert kernel.device.id == "sim:xcore1000"
    assert [(one.dtype, one.shape) for one in kernel.params] == [("uint8", [40, 48]), ("float32", [40, 48])]
    assert len(do_bench(lambda: None, 1, 1, backend="cupti", quantiles=[0.2, 0.8])) == 2


def test_both_forms_of_the_tuner():
    configs = [{"block": 1 << 12, "threads": 64}, {"block": 16, "threads": 64, "pass_configs": {}}]
    tuner = AutoTuner.from_kernel(dequantizing, configs).set_compile_args(**OPTIONS)
    with set_autotune_inputs(CODES):
        result = tuner.set_profile_args(ref_prog=reference, backend="event").run(warmup=1, rep=1, timeout=9)
        assert result.config == {"block": 16, "threads": 64}
        assert min(result.latency, result.ref_latency) > 0
        with pytest.raises(aw.InvalidArgumentError, match="None of the 2 configs"):
            tuner.set_profile_args(ref_prog=lambda codes: reference(codes) + 1).run(warmup=1, rep=1)
    tuned = tilelang.autotune(configs=configs[:1])(tilelang.jit(**OPTIONS)(dequantizing))
    np.testing.assert_array_equal(tuned(threads=64)(CODES), reference(CODES))  # given a setting, it tunes nothing


def test_what_is_one_vendors_is_refused_by_name():
    with pytest.raises(aw.UnsupportedError, match=r"TensorCoreIntrinEmitter .* Use T\.gemm"):
        TensorCoreIntrinEmitter(a_dtype=T.float16)
    with pytest.raises(aw.UnsupportedError, match=r"CUDA .* list of configs"):
        CUDA("cuda")
    with pytest.raises(aw.UnsupportedError, match=r"get_e_factor .* 2:4 sparse"):
        tilelang.cuda.intrinsics.sparse_layout.get_e_factor(T.float16, T.int16)
    with pytest.raises(aw.CompileError, match=r"T\.tma_copy .* Use T\.copy"):
        T.tma_copy()
    with pytest.raises(TypeError, match="no option out_index"):
        tilelang.jit(out_index=1)(dequantizing)


def test_several_kernels_at_once_and_sizes_that_are_symbols():
    @tilelang.jit
    def cleared(rows, cols=4):
        @T.prim_func
        def main(x: T.Tensor((rows, cols))):
            with T.Kernel(1):
                T.clear(x)

        return main

    kernels = cleared.par_compile([(T.Var("n", "int32"), 2), {"rows": 3}])
    assert [[isinstance(size, T.Var) or size for size in one.params[0].shape] for one in kernels] == [[True, 2], [3, 4]]
    assert cleared(3) is cleared(cols=4, rows=3) is kernels[1]
    with pytest.raises(TypeError, match="multiple values"):
        cleared(3, rows=3)


def test_marks_skip_what_the_card_cannot_run():
    def is_skipped(mark):
        def test(): ...

        return mark(test).pytestmark[0].args[0]

    testing = tilelang.testing
    assert not is_skipped(testing.requires_cuda_compute_version(8))
    assert not is_skipped(testing.requires_cuda_compute_version_le(8, 9))
    assert is_skipped(testing.requires_cuda_compute_version_ge(9, 0))
    assert is_skipped(testing.requires_metal)
    with aw.Device("sim:sm_90"):
        assert not is_skipped(testing.requires_cuda_compute_version_eq(9, 0))


def test_the_version_and_the_default_target():
    env = os.environ | {"TILELANG_DEFAULT_TARGET": "sim:gfx928", "PYTHONPATH": str(Path(tilelang.__file__).parents[1])}
    code = "import anywarp, tilelang; print(tilelang.__version__, anywarp.current_device())"
    result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert result.stdout.split() == ["0.1.13+anywarp", "sim:gfx928"], result.stderr


def test_pytorch_tensors_go_in_and_come_out():
    torch = pytest.importorskip("torch")

    @tilelang.jit
    def narrowed(x):
        x: T.Tensor((4, 64), T.bfloat16)
        out = T.empty((4, 64), T.float8_e4m3fn)
        with T.Kernel(1):
            T.copy(x, out)
        return out

    x = torch.linspace(-400, 400, 256, dtype=torch.bfloat16).reshape(4, 64).requires_grad_()
    assert narrowed(x).dtype == torch.float8_e4m3fn
    assert torch.equal(narrowed(x).float(), x.to(torch.float8_e4m3fn).float())
    narrowed.compile().get_profiler().assert_allclose(lambda x: x.to(torch.float8_e4m3fn), atol=0, rtol=0)


def test_timing_waits_for_the_work_that_pytorch_has_queued(monkeypatch):
    queued = []
    cuda = SimpleNamespace(is_initialized=lambda: True, synchronize=queued.clear)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    do_bench(lambda: queued.append("work"), warmup=0, rep=0)
    assert not queued
