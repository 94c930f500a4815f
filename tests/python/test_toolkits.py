"""Toolkits as they are really installed, and which card `auto` takes."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.commands import TIMEOUT
from support.stand_ins import ROOTS, Machine

ROCM = os.environ.get("ANYWARP_TEST_ROCM")


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    machine.set(ANYWARP_DISABLE="all")  # one compilation for each proof
    return machine


def install_as_wheel(machine):
    """Moves anywarp's library to where pip puts it, and returns that site-packages."""
    library = machine.folder / "site-packages/anywarp/lib"
    library.mkdir(parents=True)
    for name in ("libanywarp.so", "anywarp-compile"):
        shutil.copy(ROOTS.parent / name, library)
    machine.set(ANYWARP_LIBRARY=library / "libanywarp.so")
    return library.parents[1]


def test_an_old_nvrtc_wheel_does_not_hide_a_newer_toolkit(machine):
    root = machine.install("nvidia")
    wheel = install_as_wheel(machine) / "nvidia/cuda_nvrtc/lib"
    wheel.mkdir(parents=True)
    shutil.copy(root / "lib64/libnvrtc.so.12", wheel)
    (wheel / "too-old").touch()
    machine.set(ANYWARP_NVIDIA_ROOT=None, CUDA_HOME=root)
    compilers = [path for path in machine.cards()["nvidia:0"]["compilers"] if path.startswith(str(machine.folder))]
    assert compilers == [str(wheel / "libnvrtc.so.12"), str(root / "lib64/libnvrtc.so.12")]
    assert machine.prove("nvidia")[0]["id"] == "nvidia:0"


def test_an_nvidia_card_runs_the_ptx_of_an_older_architecture(machine):
    machine.install("nvidia")
    machine.set(ANYWARP_ARCH="sm_70", ANYWARP_DISABLE="half,int8_dot,graphs,mapped_memory,blas")
    target, warnings = machine.prove("nvidia")
    assert (target["paths"], warnings) == (["shuffle", "ballot", "matrix", "matrix_float16"], "")
    assert machine.events("compiled")[-1] == "nvrtc-ptx sm_70"


def test_debians_rocm_compiles_through_its_runtime(machine):
    machine.install("amd-5")
    assert machine.prove("amd")[0]["id"] == "amd:0"
    assert machine.events("compiled") == ["hiprtc gfx942"]


@pytest.mark.parametrize("place", ["site-packages/_rocm_sdk_core", "rocm/core-7.10"])
def test_rocm_from_pip_and_in_its_new_packages(machine, place):
    install_as_wheel(machine)
    root = shutil.copytree(ROOTS / "amd", machine.folder / place)
    shutil.copytree(ROOTS / "amd", machine.folder / "rocm/core-7.9")
    machine.set(ANYWARP_AMD_ROOT=None, ROCM_PATH=machine.folder / "rocm")
    card = machine.cards()["amd:0"]
    assert (card["driver"], card["compilers"][0]) == (f"{root}/lib/libamdhip64.so.6", f"{root}/lib/libhiprtc.so.6")


def test_the_runtime_that_pytorch_has_loaded_is_the_one_used(machine):
    torch = shutil.copytree(ROOTS / "amd", machine.folder / "torch")
    machine.set(ROCM_PATH=machine.install("amd"), ANYWARP_AMD_ROOT=None)
    script = """import ctypes, json, sys, anywarp
ctypes.CDLL(*json.loads(sys.argv[1]))
card = next(card for card in anywarp.devices() if card["id"] == "amd:0")
print(json.dumps([card, open("/proc/self/maps").read()]))"""
    (card, maps), _ = machine.finish(machine.start(script, torch / "lib/libamdhip64.so.6"))
    assert (card["driver"], card["blas"]) == (f"{torch}/lib/libamdhip64.so.6", f"{torch}/lib/librocblas.so.4")
    assert "amd root" not in maps


@pytest.mark.parametrize(
    ("kernels", "used"),
    [("5/library/Kernels-gfx942.hsaco", True), ("5/library/Kernels-gfx1100.hsaco", False), (None, False)],
)
def test_rocblas_is_used_only_if_it_has_kernels_for_the_card(machine, kernels, used):
    folder = machine.install("amd") / "lib/rocblas"
    shutil.rmtree(folder)
    if kernels:
        (folder / kernels).parent.mkdir(parents=True)
        (folder / kernels).touch()
    machine.set(ANYWARP_DISABLE="shuffle,half,int8_dot,matrix,mapped_memory,blas_float32,blas_float16")
    target, warnings = machine.prove("amd")
    assert ("blas_bfloat16" in target["paths"], warnings) == (used, "")


# ---- Integrated GPUs ----


@pytest.mark.parametrize(
    ("chip", "cores", "release", "chosen"),
    [("gfx1100", 1, None, "cpu"), ("gfx90c", 8, "5.7", "cpu"), ("gfx1100", 20, None, "amd:0")],
)
def test_auto_takes_an_integrated_gpu_only_if_it_is_large(machine, chip, cores, release, chosen):
    machine.install("amd")
    machine.set(STAND_IN_CHIP=chip, STAND_IN_INTEGRATED=cores, STAND_IN_RELEASE=release)
    assert machine.prove("auto")[0]["id"] == chosen


def test_a_discrete_card_goes_before_an_integrated_one(machine):
    machine.install("nvidia")
    machine.install("hygon")
    machine.set(STAND_IN_INTEGRATED=48)
    assert machine.prove("auto")[0]["id"] == "hygon:0"


def test_unified_memory_is_planned_from_what_the_host_has_available(machine, toy_model):
    machine.install("nvidia")
    machine.set(STAND_IN_INTEGRATED=48)  # its driver reports 1 MiB free
    script = """import json, sys, anywarp
print(json.dumps(anywarp.LLM(*json.loads(sys.argv[1]), max_model_len=16, max_num_seqs=1).info))"""
    info, _ = machine.finish(machine.start(script, toy_model))
    assert (info["device"], info["placement"]["host"], info["max_model_len"]) == ("nvidia:0", None, 16)


# ---- The real HIP runtime ----


@pytest.mark.skipif(not ROCM, reason="needs AMD's runtime, which `make test` installs with conda")
@pytest.mark.parametrize("variable", ["ROCM_PATH", "LD_LIBRARY_PATH"])
def test_a_process_that_loaded_hip_on_another_thread_exits_cleanly(machine, variable):
    machine.set(ANYWARP_AMD_ROOT=None, **{variable: ROCM if variable == "ROCM_PATH" else f"{ROCM}/lib"})
    script = """import json, threading, anywarp
worker = threading.Thread(target=anywarp.devices)
worker.start(), worker.join(), anywarp.devices()
print(json.dumps("libamdhip64" in open("/proc/self/maps").read()))"""
    done = subprocess.run([sys.executable, "-c", script], env=machine.env, capture_output=True, timeout=TIMEOUT)
    assert (done.returncode, json.loads(done.stdout)) == (0, True)
