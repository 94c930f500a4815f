"""compat/llaisys in processes of their own: on stand-in cards, from C, through its launcher, and installed by pip."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import llaisys
from anywarp._capi import library_path
from llaisys import DeviceType
from support.commands import TIMEOUT
from support.devices import FULL
from support.stand_ins import Machine

ROOT = Path(__file__).parents[3]
COMPAT = ROOT / "compat" / "llaisys"
C_PROGRAM = library_path().parent / "llaisys_c_test"
NEEDS_FULL = pytest.mark.skipif(not FULL, reason="run `make test-full`")

CHECK_ALL = """
import json, sys
from llaisys import DataType, DeviceType
from support import llaisys_checks as checks
device, dtype, folder = json.loads(sys.argv[1])
device, dtype = DeviceType[device], DataType[dtype]
checks.check_runtime(device)
checks.check_operators(device, dtype)
checks.check_weight_table(device, dtype)
if dtype == DataType.BF16:
    checks.check_generation(device, folder)
print("true")
"""

COUNT_CARDS = """
import json, llaisys
print(json.dumps([llaisys.RuntimeAPI(each).get_device_count() for each in list(llaisys.DeviceType)[:-1]]))
"""

# What Tensor.debug() and the errors say of each type's second device.
NAME_CARDS = """
import json, os, sys, tempfile, anywarp, llaisys
names = []
for device in json.loads(sys.argv[1]):
    try:
        tensor = llaisys.Tensor((0,), device=device, device_id=1)
    except anywarp.DeviceError as error:
        names.append(str(error).split(";")[0])
        continue
    assert tensor.device_type() == device
    with tempfile.TemporaryFile("w+") as printed:
        stdout = os.dup(1)
        os.dup2(printed.fileno(), 1)
        tensor.debug()
        os.dup2(stdout, 1)
        printed.seek(0)
        names.append(printed.read().split()[-1])
print(json.dumps(names))
"""


def run(*command, env, status=0):
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=5 * TIMEOUT)
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    folders = [COMPAT / "python", ROOT / "tests" / "python", os.environ.get("PYTHONPATH")]
    machine.set(PYTHONPATH=os.pathsep.join(map(str, filter(None, folders))))
    return machine


def install_by_variable(machine, vendor):
    """So that only the vendor's own variable leads to it."""
    variable = {"metax": "MACA_PATH", "iluvatar": "COREX_ROOT"}[vendor]
    machine.set(**{variable: machine.install(vendor), f"ANYWARP_{vendor.upper()}_ROOT": None})


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        ("METAX", "BF16"),
        pytest.param("ILUVATAR", "BF16", marks=NEEDS_FULL),
        pytest.param("METAX", "F32", marks=NEEDS_FULL),
        pytest.param("ILUVATAR", "F16", marks=NEEDS_FULL),
    ],
)
def test_everything_on_a_stand_in(machine, random_model, device, dtype):
    install_by_variable(machine, device.lower())
    assert machine.finish(machine.start(CHECK_ALL, device, dtype, random_model("qwen2"))) == (True, "")
    assert machine.events("compiled")

    # The kernels are cached by now, so these cost little.
    names, _ = machine.finish(machine.start(NAME_CARDS, *list(DeviceType)[1:-1]))
    absent = "The device {}:1 is not available"
    others = ["metax:1", absent.format("iluvatar")] if device == "METAX" else [absent.format("metax"), "iluvatar:1"]
    assert names == [f"{device.lower()}:1", *others]
    if dtype == "BF16":
        run(C_PROGRAM, str(DeviceType.NVIDIA.value), env=machine.env)
    assert machine.events("refused") == []


def test_nvidia_stands_for_other_cards_only_where_it_has_none(machine):
    def counts():
        return machine.finish(machine.start(COUNT_CARDS))[0]

    assert counts() == [1, 0, 0, 0]
    machine.install("metax")
    machine.install("hygon")
    assert counts() == [1, 4, 2, 0]
    machine.install("nvidia")
    assert counts() == [1, 2, 2, 0]


def test_c_gets_the_tokens_that_python_gets(machine, random_model):
    folder = random_model("qwen2")
    result = run(C_PROGRAM, "0", folder, env=machine.env)
    assert list(map(int, result.stdout.split())) == llaisys.Qwen2(folder).generate([5, 7, 11], 12)[3:]
    assert result.stderr == "llaisys: Cannot slice from 2 to 9. Use 0 <= start <= end <= 5.\n"


def test_a_missing_library_is_named_with_its_variable(machine):
    machine.set(ANYWARP_LIBRARY="/no/libanywarp.so")
    assert "set ANYWARP_LIBRARY" in run(C_PROGRAM, env=machine.env, status=1).stderr
    machine.set(ANYWARP_LIBRARY=library_path(), LLAISYS_LIBRARY="/no/libllaisys.so")
    assert "set LLAISYS_LIBRARY" in run(sys.executable, "-c", "import llaisys", env=machine.env, status=1).stderr


@pytest.mark.parametrize(("flags", "default"), [(["--device", "nvidia", "--test"], "cuda"), ([], "cpu")])
def test_the_launcher_sets_the_default_device_and_nothing_else(machine, tmp_path, flags, default):
    (tmp_path / "torch.py").write_text("device = 'cpu'\ndef set_default_device(name): globals()['device'] = name")
    machine.set(PYTHONPATH=f"{tmp_path}{os.pathsep}{machine.env['PYTHONPATH']}")
    (tmp_path / "test").mkdir()
    (tmp_path / "test" / "beside.py").write_text("STATUS = 3")
    script = tmp_path / "test" / "script.py"
    script.write_text("import sys, torch, beside; print(__name__, torch.device, *sys.argv); sys.exit(beside.STATUS)")
    printed = run(sys.executable, "-m", "llaisys.launch", script, *flags, env=machine.env, status=3).stdout
    assert printed.split() == ["__main__", default, str(script), *flags]


@NEEDS_FULL
def test_pip_installs_what_python_and_c_need(machine, tmp_path):
    site = tmp_path / "site-packages"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, COMPAT, env=machine.env)
    shutil.copytree(ROOT / "python" / "anywarp", site / "anywarp")  # as its wheel lays it out
    (site / "anywarp" / "lib").mkdir()
    shutil.copy(library_path(), site / "anywarp" / "lib")
    machine.set(PYTHONPATH=site, ANYWARP_LIBRARY=None, LLAISYS_LIBRARY=None)

    folder = site / "llaisys" / "libllaisys"
    script = "import llaisys; print(llaisys.Tensor((2, 3)).strides(), llaisys.libllaisys.LIB_LLAISYS._name)"
    assert run(sys.executable, "-c", script, env=machine.env).stdout == f"(3, 1) {folder / 'libllaisys.so'}\n"
    flags = [f"-I{site}/llaisys/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lllaisys"]
    run("cc", ROOT / "tests" / "compat" / "llaisys_test.c", *flags, "-o", tmp_path / "program", env=machine.env)
    run(tmp_path / "program", env=machine.env)
