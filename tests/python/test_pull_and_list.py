"""`anywarp pull` and `anywarp list`, against a local hub."""

import json
import shutil
from pathlib import Path

import pytest

from support.commands import anywarp_cli
from support.hub_server import NAME, serving
from support.quantizing import edit_json, quantize


@pytest.fixture
def server(toy_model, tmp_path, monkeypatch):
    with serving({file.name: file.read_bytes() for file in toy_model.iterdir()}, tmp_path, monkeypatch) as hub:
        yield hub


def listed():
    return {entry.pop("name"): entry for entry in json.loads(anywarp_cli("list", "--json").stdout)["models"]}


@pytest.mark.parametrize("hub", ["huggingface", "modelscope"])
def test_what_is_pulled_is_listed_without_the_network(server, toy_model, tmp_path, hub):
    size = sum(map(len, server.files.values()))
    gguf = quantize(toy_model, tmp_path / "toy.gguf", "Q8_0").read_bytes()
    server.files |= {"Toy-Q8_0.gguf": gguf, "Toy-Q4_0.gguf": b"never asked for"}
    folder, file = (anywarp_cli("pull", name, f"--hub={hub}").stdout.strip() for name in (NAME, f"{NAME}:q8_0"))
    assert (Path(folder) / "config.json").read_bytes() == server.files["config.json"]
    assert Path(file).read_bytes() == gguf

    server.requests.clear()
    ready = {"hub": hub, "state": "ready", "architecture": "llama"}
    assert listed() == {
        NAME: ready | {"bytes": size, "path": folder},
        f"{NAME}:Q8_0": ready | {"bytes": len(gguf), "path": file},
    }
    assert not server.requests


def test_a_config_that_is_refused_costs_no_weights(server):
    shown = anywarp_cli("run", NAME, "-p", "a", "--max-model-len=64K", status=1).stderr
    assert "--hf-overrides" in shown
    assert not any(name.endswith(".safetensors") for name, _ in server.downloads)
    assert anywarp_cli("list").stdout.splitlines()[1].split() == [NAME, "huggingface", "0", "MiB", "incomplete"]


def test_other_tools_downloads_are_judged(server, toy_model, tmp_path):
    assert "anywarp pull" in anywarp_cli("list").stderr

    def stored(place):
        return shutil.copytree(toy_model, tmp_path / place)

    stored("MODELSCOPE_CACHE/hub/models/old/Toy-0___5B")
    other = stored("HF_HUB_CACHE/models--a--other/snapshots/1")
    edit_json(other / "config.json", lambda config: config.update(model_type="mamba"))
    (stored("HF_HUB_CACHE/models--a--cut/snapshots/1") / "model-00001-of-00002.safetensors").write_bytes(b"cut")
    (stored("HF_HUB_CACHE/models--a--part/snapshots/1") / "model-00001-of-00002.safetensors").unlink()
    (adapter := tmp_path / "HF_HUB_CACHE/models--a--lora/snapshots/1").mkdir(parents=True)
    for name in ("adapter_config.json", "adapter_model.safetensors"):
        (adapter / name).write_text("{}")
    (tmp_path / "HF_HUB_CACHE/models--a--empty").mkdir()
    assert {name: entry["state"] for name, entry in listed().items()} == {
        "a/cut": "damaged",
        "a/lora": "adapter",
        "a/other": "unsupported",
        "a/part": "incomplete",
        "old/Toy-0.5B": "ready",
    }
