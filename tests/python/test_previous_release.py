"""Programs that were written for the previous release still run, and files that it wrote still open."""

import ctypes
import importlib
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import anywarp
from anywarp import cli
from anywarp._capi import library_path
from support.devices import FULL
from support.random_models import RANDOM_MODELS
from support.server import Server
from support.stand_ins import Machine

FOLDER = Path(__file__).with_name("previous_release")
GGUF = FOLDER / "model.gguf"
MODEL, INTERFACE = (json.loads((FOLDER / name).read_bytes()) for name in ("model.json", "interface.json"))


def program(page):
    return (FOLDER / "manual" / f"{page}.py").read_text(encoding="utf-8")


def test_its_gguf_file_opens_whole():
    with anywarp.LLM(GGUF, "cpu", "float32") as llm:
        assert llm.info["sampling"].items() >= MODEL["sampling"].items()
        for key in ("eos_token_ids", "max_model_len", "quantization"):
            assert llm.info[key] == MODEL[key], key
        assert llm.chat(MODEL["chat"], max_tokens=1).prompt_token_ids == MODEL["prompt_token_ids"]
        difference = llm.logits(MODEL["prompt_token_ids"])[-1] - MODEL["last_logits"]
    assert np.linalg.norm(difference) < 0.02 * np.linalg.norm(MODEL["last_logits"])  # activations round to 8 bits


def test_its_c_example_runs_with_its_header(random_model, tmp_path):
    library, folder, prompt = library_path(), random_model("qwen3"), RANDOM_MODELS["qwen3"].tokens()[:9]
    flags = ["-std=c99", "-I", FOLDER / "include", f"-Wl,-rpath,{library.parent}", "-o", tmp_path / "generate"]
    subprocess.run(["cc", FOLDER / "examples/generate.c", library, *flags], check=True)
    printed = subprocess.check_output([tmp_path / "generate", folder, "40", *map(str, prompt)], text=True)
    with anywarp.LLM(folder, max_num_seqs=1) as llm:
        expected = llm.generate(list(prompt), max_tokens=40, temperature=0).token_ids
    assert len(set(expected)) > 5
    assert list(map(int, printed.split())) == expected


def test_its_functions_names_and_flags_are_all_there():
    headers = "".join(path.read_text() for path in FOLDER.glob("include/anywarp/*.h"))
    functions, library = re.findall(r"^AW_API [^(]*\b(aw_\w+)\(", headers, re.MULTILINE), ctypes.CDLL(library_path())
    assert len(functions) > 50
    assert [name for name in functions if not hasattr(library, name)] == []
    for module, names in INTERFACE["names"].items():
        assert [name for name in names.split() if not hasattr(importlib.import_module(module), name)] == []
    commands = typer.main.get_command(cli.app).commands
    for name, flags in INTERFACE["flags"].items():
        present = {flag for each in commands[name].params for flag in (*each.opts, *each.secondary_opts)}
        assert set(flags.split()) - present == set(), name


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize(
    ("page", "printed"), [("readme", r"\[\[ ?5\.?,? +14"), ("usage", r"(length|stop)\n$"), ("kernels", "^$")]
)
def test_the_programs_of_its_manual(page, printed, toy_model, tmp_path, monkeypatch, capsys):
    for name in ("Qwen/Qwen3-0.6B", "HuggingFaceTB/SmolLM2-135M-Instruct"):  # a path wins over a hub name
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).symlink_to(toy_model)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(FOLDER / "manual" / f"{page}.py"))
    assert re.search(printed, capsys.readouterr().out)


@pytest.mark.usefixtures("cpu")
def test_its_program_with_two_devices_and_a_stream():
    exec(re.sub(r"gpu:\d", "cpu", program("arrays")), names := {})
    assert (names["y"].shape, names["c"].tolist()) == ((4096, 64), [2] * 1000)


@pytest.mark.skipif(not FULL, reason="run `make test-full`")
def test_that_program_on_two_stand_in_cards(tmp_path):
    machine = Machine(tmp_path)
    machine.install("hygon")
    script = program("arrays") + "assert c.tolist() == [2] * 1000"
    subprocess.run([sys.executable, "-c", script], env=machine.env, check=True)


def test_its_client_of_the_server(echo_model):
    with Server(echo_model, "--served-model-name", "Qwen/Qwen3-0.6B") as server:
        exec(program("server").replace("http://127.0.0.1:8000", server.url), names := {})
        names["client"].close()
    assert names["reply"].choices[0].message.content == "Hello"


def test_its_example_of_arrays():
    command = [sys.executable, FOLDER / "examples/arrays.py", "cpu"]
    assert "100.0% of the points" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize("device", ["cpu", *(["sim:sm_90", "sim:gfx928"] if FULL else [])])
@pytest.mark.parametrize(
    ("name", "sizes"), [("quickstart", [136]), ("softmax", [6, 1100]), ("attention", [1, 100, 32])]
)
def test_its_tile_examples(name, sizes, device):
    assert runpy.run_path(str(FOLDER / "examples" / f"tile_{name}.py"))["main"](device, *sizes) == 0
