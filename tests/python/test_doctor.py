"""`anywarp doctor` and `anywarp compile`."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support.commands import anywarp_cli
from support.devices import CARD, on_card
from support.stand_ins import Machine

PROJECT = Path(__file__).parents[2]
MUSA_SYNTAX = PROJECT / "tests/stand_ins/musa_syntax"
VENDORS = ["nvidia", "amd", "hygon", "metax", "iluvatar", "mthreads"]
OPS = ["add", "argmax", "attention", "copy", "embedding", "experts", "linear", "rms_norm", "rope", "sample", "swiglu"]
ROCM = os.environ.get("ANYWARP_TEST_ROCM")
needs_rocm = pytest.mark.skipif(not ROCM, reason="needs AMD's hipRTC, which `make test` installs with conda")
needs_clang_14 = pytest.mark.skipif(not shutil.which("clang-14"), reason="needs clang-14, which Debian 12 has")


def test_the_report_names_every_vendor_and_no_secret():
    variables = {"ANYWARP_API_KEY": "hunter2", "HF_TOKEN": "hunter2", "MACA_PATH": "/no/[such]/place"}
    text = anywarp_cli("doctor", "--device=cpu", "--dtype=float32", env=os.environ | variables).stdout
    assert all(f"\n{vendor} " in text for vendor in VENDORS)
    assert "libmcruntime.so in /no/[such]/place" in text
    assert "hunter2" not in text
    assert len({found.start() for line in text.splitlines() if (found := re.search(r" \d\.\de[-+]\d\d$", line))}) == 1
    assert text.endswith("cpu computes right.\n")


@pytest.mark.parametrize(("device", "disabled"), [("cpu", ""), on_card(CARD, ""), on_card(CARD, "all")])
def test_every_op_and_layer_is_checked(random_model, device, disabled):
    arguments = ["--device", device, "--model", random_model("qwen3"), "--json"]
    (report,) = json.loads(anywarp_cli("doctor", *arguments, env=os.environ | {"ANYWARP_DISABLE": disabled}).stdout)[
        "reports"
    ]
    for dtype in ("float32", "float16", "bfloat16"):
        checked = {check["name"].split(",")[0] for check in report["checks"] if check["dtype"] == dtype}
        assert checked >= {*OPS, "built-in model"}
    assert [stage["name"] for stage in report["model"]][:3] == ["embedding", "layer 0", "layer 1"]
    assert (report["passed"], report["first_disagreement"], report["switched_off"]) == (True, None, {})
    assert bool(report["fast_paths"]) == (device != "cpu" and not disabled)
    assert report["read_bytes_per_s"] > 0


def test_a_flipped_route_is_no_disagreement(random_model):
    arguments = ["--device=cpu", "--dtype=bfloat16", "--model", random_model("deepseek_v3-halves"), "--json"]
    (report,) = json.loads(anywarp_cli("doctor", *arguments).stdout)["reports"]
    assert (len(report["model"]), report["first_disagreement"]) == (5, None)


def test_an_absent_device_fails_but_the_machine_is_still_described():
    text = anywarp_cli("doctor", "--device=metax:99", status=1).stdout
    assert "libanywarp.so" in text
    assert "metax:99 cannot be checked" in text


def test_compile_needs_only_a_config_and_fills_the_cache(random_model, tmp_path):
    config = shutil.copy(random_model("llama") / "config.json", tmp_path / "形状.txt")
    first, second = (json.loads(anywarp_cli("compile", config, "--arch=sm_70", "--json").stdout) for _ in range(2))
    assert (first["vendor"], second["compiled"], second["kernels"]) == ("nvidia", 0, first["kernels"])
    assert {"matvec", "attention_decode"} <= {kernel["name"] for kernel in first["kernels"] if kernel["decode"]}
    assert all(kernel["registers"] > 0 for kernel in first["kernels"])


@pytest.mark.parametrize("arch", ["gfx", "sm_", "hygon:sm_90", "gfx942 --evil", "h100"])
def test_compile_refuses_what_is_no_architecture(random_model, arch):
    assert "is no architecture" in anywarp_cli("compile", random_model("llama"), f"--arch={arch}", status=1).stderr


@needs_rocm
@pytest.mark.parametrize(("arch", "words"), [("amd:gfx928", "crashed"), ("gfx928", "ROCm's compiler will not do")])
def test_amds_compiler_on_hygons_target_ends_in_a_message(random_model, arch, words):
    variables = os.environ | {"ROCM_PATH": ROCM}
    assert words in anywarp_cli("compile", random_model("llama"), "--arch", arch, status=1, env=variables).stderr


def compile_by_clang_14(root, model, *flags, status=0):
    variables = os.environ | {"ANYWARP_MTHREADS_ROOT": str(root)}
    return anywarp_cli("compile", PROJECT / f"bench/shapes/{model}.json", *flags, status=status, env=variables)


@needs_clang_14
@pytest.mark.parametrize(
    ("model", "flags", "kernel"),
    [
        ("Qwen3-0.6B", ["--arch=mp_21", "--dtype=float16"], "attention_decode"),
        ("DeepSeek-V2-Lite", ["--arch=mp_22"], "latent_attention"),
        ("Qwen3.5-9B", ["--arch=mp_31", "--quantize=Q4_K_M"], "packed_matmul"),
    ],
)
def test_moore_threads_kernels_pass_clang_14(tmp_path, model, flags, kernel):
    root = shutil.copytree(MUSA_SYNTAX, tmp_path / "musa")  # a new place, so nothing comes from the cache
    report = json.loads(compile_by_clang_14(root, model, *flags, "--json").stdout)
    assert report["compiled"] > 10
    assert kernel in {entry["name"] for entry in report["kernels"]}


@needs_clang_14
def test_clang_14_notices_a_missing_builtin(tmp_path):
    header = shutil.copytree(MUSA_SYNTAX, tmp_path / "musa") / "include/predefined.h"
    header.write_text(header.read_text().replace("__dp4a(char4, char4, int)", "__dp4a(int, int, int)"))
    assert "__dp4a" in compile_by_clang_14(tmp_path / "musa", "Qwen3-0.6B", "--arch=mp_22", status=1).stderr


# ---- The owner's report ----


def test_the_report_holds_a_benchmark_against_the_devices_limits(tmp_path):
    file = tmp_path / "report.json"
    output = anywarp_cli("doctor", "--device=cpu", "--dtype=float32", "--report", file).stdout
    content = json.loads(file.read_text())
    (report,) = content["reports"]
    runs = report["benchmark"]["runs"]
    assert (content["finished"], report["passed"], len(runs)) == (True, True, 4)
    assert all(run["decode_tokens_per_s"] > 0 for run in runs)
    for run in runs[:3]:
        assert (
            run["share_of_bandwidth"] == run["decode_tokens_per_s"] * run["bytes_per_token"] / run["read_bytes_per_s"]
        )
        assert run["share_of_matmul"] > 0
    assert "of the bandwidth" in output


def test_a_report_that_cannot_be_written_is_refused_at_once(tmp_path):
    result = anywarp_cli("doctor", "--report", tmp_path / "absent/report.json", status=1)
    assert (result.stdout, "absent/report.json" in result.stderr) == ("", True)


def test_the_report_names_no_user_or_host_even_in_a_compilers_messages(tmp_path):
    home = tmp_path / "Zhang Wei/项目"
    home.mkdir(parents=True)
    machine = Machine(home)
    compiler = machine.install("hygon", without=["lib/libhiprtc.so"]) / "bin/hipcc"
    compiler.write_text(
        '#!/bin/sh\necho "$0: error for $USER@$(uname -n): see -I/srv/mallory/include and ~trent/x.h"; exit 1'
    )
    machine.set(USER="zwei", ANYWARP_MASTER="node17.lab.example", HIP_VISIBLE_DEVICES="0,1", ROCM_PATH="bob/dtk")
    machine.cli("doctor", "--device=hygon", "--report", home / "report.json", status=1)
    text = (home / "report.json").read_text()
    content = json.loads(text)
    for name in ("Zhang", "Wei", json.dumps("项目")[1:-1], "zwei", "mallory", "trent", "node17", "bob", tmp_path.name):
        assert name not in text
    assert "/bin/hipcc: error for *@" in content["reports"][0]["problem"]
    assert f"@{os.uname().nodename}:" not in text or os.uname().nodename in ("localhost", "debian", "ubuntu")
    assert content["devices"][1]["driver"].endswith("/lib/libgalaxyhip.so.5")
    assert (content["variables"]["HIP_VISIBLE_DEVICES"], content["variables"]["ROCM_PATH"]) == ("0,1", "*/dtk")


def test_the_report_tells_how_far_it_got_if_the_card_takes_the_process_down(tmp_path):
    machine = Machine(tmp_path)
    machine.install("hygon")
    machine.set(STAND_IN_FAULT="abort-blas", ANYWARP_DISABLE="shuffle,half,int8_dot,matrix")
    machine.cli("doctor", "--device=hygon", "--report", tmp_path / "report.json", status=-signal.SIGABRT)
    content = json.loads((tmp_path / "report.json").read_text())
    assert (content["finished"], content["devices"][1]["architecture"]) == (False, "gfx928")
