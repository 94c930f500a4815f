"""Hub names, against a local server. huggingface_hub reads its variables once, so each case is a new process."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from anywarp import BadModelError, InvalidArgumentError, UnsupportedError
from anywarp.hub import gguf_files, resolve
from support.commands import anywarp_cli
from support.hub_server import NAME, serving
from support.llama_cpp_files import FOLDER
from support.quantized_gguf import write_gguf
from support.quantizing import quantize
from support.random_models import RANDOM_MODELS

SHARD = "model-00002-of-00002.safetensors"
UNNEEDED = ["README.md", "pytorch_model.bin", "consolidated.safetensors", "onnx/config.json", "original/a.safetensors"]
both_hubs = pytest.mark.parametrize("hub", ["huggingface", "modelscope"])


@pytest.fixture
def server(toy_model, tmp_path, monkeypatch):
    files = {file.name: file.read_bytes() for file in toy_model.iterdir()} | dict.fromkeys(UNNEEDED, b"spare")
    with serving(files, tmp_path, monkeypatch) as hub:
        yield hub


def run(model, hub="huggingface", **options):
    flags = ["--device=cpu", "--temperature=0", "--max-tokens=12", f"--hub={hub}"]
    return anywarp_cli("run", model, "-p", "Hi", *flags, **options)


@both_hubs
def test_downloads_what_is_needed_once_then_works_offline(server, toy_model, hub):
    expected = run(toy_model).stdout
    assert not server.requests
    assert run(NAME, hub).stdout == expected
    assert run(NAME, hub).stdout == expected
    assert sorted(name for name, _ in server.downloads) == sorted(file.name for file in toy_model.iterdir())
    server.hanging = True
    assert run(NAME, hub).stdout == expected
    server.stop()
    assert run(NAME, hub).stdout == expected


@both_hubs
def test_a_new_revision_fetches_only_what_changed(server, hub):
    before = run(NAME, hub).stdout
    server.files["tokenizer_config.json"] = server.files["tokenizer_config.json"].replace(b"assistant:", b"assistant?")
    server.downloads.clear()
    after = run(NAME, hub).stdout
    assert after != before
    assert server.downloads == [("tokenizer_config.json", 0)]
    server.stop()
    offline = run(NAME, hub)
    assert offline.stdout == after
    assert "the cached copy is used" in offline.stderr


def test_importing_the_client_does_not_use_up_the_wait_for_changes(server):
    code = """import sys, threading, types
from anywarp.hub import resolve
def note(name, *_):
    if name == "huggingface_hub.hf_api":
        print("before" if threading.current_thread() is threading.main_thread() else "within", "the wait")
sys.meta_path.insert(0, types.SimpleNamespace(find_spec=note))
resolve(sys.argv[1])"""
    anywarp_cli("pull", NAME)
    assert subprocess.check_output([sys.executable, "-c", code, NAME], text=True) == "before the wait\n"


@both_hubs
@pytest.mark.parametrize("fault", ["refuses", "hangs"])
def test_an_unreachable_hub_fails_within_ten_seconds(server, monkeypatch, hub, fault):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1000")
    server.hanging = True
    if fault == "refuses":
        server.stop()
    start = time.monotonic()
    message = run(NAME, hub, status=1).stderr
    assert time.monotonic() - start < 10
    assert "HF_ENDPOINT" in message
    assert ("--hub modelscope" if hub == "huggingface" else "--hub huggingface") in message


@both_hubs
def test_unknown_name(server, hub):
    assert "Check the name" in run("toy-org/absent", hub, status=1).stderr


@both_hubs
def test_an_incomplete_cache_is_not_a_model(server, tmp_path, hub):
    run(NAME, hub)
    next(tmp_path.rglob(SHARD)).unlink()
    server.stop()
    assert "Cannot download" in run(NAME, hub, status=1).stderr


@both_hubs
def test_random_weights_download_only_the_config(server, hub):
    result = anywarp_cli("bench", NAME, "--random-weights", "-p4", "-n0", "--device=cpu", "--json", "--hub", hub)
    assert json.loads(result.stdout)["prefill_tokens_per_s"] > 0
    assert server.downloads == [("config.json", 0)]


@both_hubs
def test_an_unsupported_model_is_refused_before_its_weights_download(server, hub):
    server.files["config.json"] = server.files["config.json"].replace(b'"llama"', b'"mamba"')
    for _ in range(2):
        assert "mamba" in run(NAME, hub, status=1).stderr
    assert server.downloads == [("config.json", 0)]


@pytest.mark.parametrize(
    ("command", "changes", "cause"),
    [
        ("run", {"tokenizer.json": None}, f"{NAME} has no tokenizer.json"),
        ("run", {"tokenizer.json": None, "tekken.json": b"{}"}, f"{NAME}/tekken.json is damaged"),
        ("chat", {"tokenizer_config.json": b"{}"}, f"{NAME} has no default chat template"),
        ("run", {"chat_template.jinja": b"{% if %}"}, "faulty at line 1"),
        ("run", {SHARD: None}, f"needs {SHARD}"),
        ("run", {"adapter_config.json": b"{}", "adapter_model.bin": b"pickle"}, "adapter_model.safetensors"),
        ("quantize", {"tokenizer.json": b"{"}, "Cannot make a tokenizer"),
        ("perplexity", {"tokenizer.json": None}, "no text"),
    ],
)
def test_what_will_be_refused_is_refused_before_the_weights_download(server, tmp_path, command, changes, cause):
    server.files = {name: data for name, data in (server.files | changes).items() if data is not None}
    (tmp_path / "text").write_text("Some words.")
    arguments = {"run": ["-p", "Hi"], "chat": [], "quantize": ["out.gguf"], "perplexity": ["text"]}[command]
    assert cause in anywarp_cli(command, NAME, *arguments, "--hub=modelscope", status=1).stderr
    assert not [name for name, _ in server.downloads if name.endswith(".safetensors")]


@pytest.mark.parametrize("key", ["draft_vocab_size", "backbone_hidden_size"])
def test_a_draft_head_is_downloaded_though_it_is_no_model(server, key):
    server.files["config.json"] = json.dumps({key: 64}).encode()
    assert (resolve(NAME, "modelscope") / SHARD).exists()


def test_a_model_without_a_template_still_continues_a_text(server):
    server.files["tokenizer_config.json"] = b"{}"
    assert anywarp_cli("run", NAME, "--raw", "-p", "Hi", "--max-tokens=4", "--device=cpu").stdout


def test_modelscope_resumes_and_verifies(server):
    server.faults[SHARD] = lambda data: data[::-1]
    assert "damaged" in run(NAME, "modelscope", status=1).stderr
    server.faults[SHARD] = lambda data: data[:1000]
    assert "resume" in run(NAME, "modelscope", status=1).stderr
    server.faults.clear()
    assert (resolve(NAME, "modelscope") / SHARD).read_bytes() == server.files[SHARD]
    assert [start for name, start in server.downloads if name == SHARD] == [0, 0, 1000]


def test_a_repository_without_safetensors(server):
    server.files = {name: data for name, data in server.files.items() if "safetensors" not in name}
    with pytest.raises(UnsupportedError, match="safetensors"):
        resolve(NAME, "modelscope")
    assert not server.downloads


def test_an_existing_path_wins(server, toy_model):
    shutil.copytree(toy_model, NAME)
    assert resolve(NAME, "modelscope") == Path(NAME)
    assert not server.requests


def test_cache_folders_are_followed(server, toy_model, tmp_path):
    assert run(NAME).stdout == run(tmp_path / "HF_HUB_CACHE/models--toy-org--Toy-0.1B").stdout
    assert resolve(NAME, "modelscope") == resolve(tmp_path / "MODELSCOPE_CACHE/models/toy-org--Toy-0.1B")
    older = shutil.copytree(toy_model, tmp_path / "MODELSCOPE_CACHE/hub/models/toy-org/Toy-0___1B")
    assert resolve(NAME, "modelscope") == resolve(older.with_name("Toy-0.1B")) == older


def test_mistyped_paths(server, tmp_path):
    (tmp_path / "models/qwen").mkdir(parents=True)
    for model in ("./models/qwn", Path("models/qwn"), f"{tmp_path}/models/qwn", "models/qwn/"):
        with pytest.raises(BadModelError, match=r"no file or folder .*Did you mean .*models/qwen\?"):
            resolve(model, "modelscope")
    assert not server.requests
    with pytest.raises(BadModelError, match=r"Did you mean models/qwen\? It was also tried as a hub name"):
        resolve("models/qwn", "modelscope")


@pytest.fixture
def gguf_server(server, toy_model, tmp_path):
    whole = quantize(toy_model, tmp_path / "whole.gguf").read_bytes()
    write_gguf(tmp_path / "toy.Q8_0.gguf", RANDOM_MODELS["llama"], {"": "F32"}, tensors_per_part=12)
    server.files = {f"Q8_0/{part.name}": part.read_bytes() for part in sorted(tmp_path.glob("toy.Q8_0-*"))}
    server.files |= {"toy-q4_k_m.gguf": whole, "config.json": b"{}"}
    server.files |= dict.fromkeys(["toy-UD-Q4_K_M.gguf", "mmproj-toy-Q8_0.gguf", "toy-BF16.gguf"], b"spare")
    return server


@both_hubs
def test_a_tag_downloads_one_gguf_once_then_works_offline(gguf_server, toy_model, hub):
    expected = run(toy_model).stdout
    assert run(f"{NAME}:Q4_K_M", hub).stdout == run(f"{NAME}:q4_k_m", hub).stdout == expected
    assert gguf_server.downloads == [("toy-q4_k_m.gguf", 0)]
    gguf_server.stop()
    assert run(f"{NAME}:Q4_K_M", hub).stdout == expected


@both_hubs
def test_a_tag_brings_the_vision_tower_too(server, hub):
    names = {
        "Q8_0/toy-Q8_0": "qwen3_vl-BF16",
        "mmproj-BF16": "mmproj-qwen3_vl-BF16",
        "mmproj-8": "mmproj-qwen3_vl-Q8_0",
    }
    server.files = {f"{name}.gguf": (FOLDER / f"{source}.gguf").read_bytes() for name, source in names.items()}
    needs_a_tower = ["--device=cpu", "--max-image-tokens=4", "--max-tokens=1", "-p", "Hi"]
    assert "Prompt:" in anywarp_cli("run", f"{NAME}:Q8_0", f"--hub={hub}", *needs_a_tower).stderr
    assert server.downloads == [("Q8_0/toy-Q8_0.gguf", 0), ("mmproj-BF16.gguf", 0)]


@both_hubs
def test_a_tag_downloads_every_part(gguf_server, tmp_path, hub):
    command = ["bench", f"{NAME}:Q8_0", "-p4", "-n0", "-r1", "--device=cpu", "--hub", hub]
    assert "prefill" in anywarp_cli(*command).stdout
    parts = [f"Q8_0/toy.Q8_0-0000{part}-of-00002.gguf" for part in (1, 2)]
    assert [name for name, _ in gguf_server.downloads] == parts
    next(tmp_path.rglob(parts[1])).unlink()
    gguf_server.stop()
    assert "Cannot download" in anywarp_cli(*command, status=1).stderr


@pytest.mark.parametrize(("tag", "cause"), [("", "holds GGUF"), (":F16", "no GGUF file for F16"), (":toy", "several")])
def test_the_choices_are_listed(gguf_server, tag, cause):
    with pytest.raises(InvalidArgumentError, match=f"{cause}.* {NAME}:Q4_K_M: Q8_0, BF16, UD-Q4_K_M, Q4_K_M.$"):
        resolve(NAME + tag, "modelscope")
    assert not gguf_server.downloads


def test_which_files_a_tag_means():
    split = ["a-q4_0-00001-of-00002.gguf", "a-q4_0-00002-of-00002.gguf"]
    files = [*split, "a-q4_0.gguf", "a-Q4_0_4_4.gguf", "a-Q6_K.gguf", "a-Q6_K_L.gguf", "b/a.Q6_K.gguf", "plain.gguf"]
    assert gguf_files.choose(NAME, files, "Q4_0") == ["a-q4_0.gguf"]
    assert gguf_files.choose(NAME, files, "a-Q6_K.gguf") == ["a-Q6_K.gguf"]
    assert gguf_files.choices(NAME, files).endswith("Q4_0_4_4, a-Q6_K, Q6_K_L, Q4_0, b-a.Q6_K, plain.")
    with pytest.raises(BadModelError, match=f"lacks {split[0]}"):
        gguf_files.choose(NAME, split[1:], "Q4_0")
    with pytest.raises(InvalidArgumentError, match="Leave out :Q4_0"):
        gguf_files.choose(NAME, ["model.safetensors"], "Q4_0")
