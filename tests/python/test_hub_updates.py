"""A hub name gives what a fresh clone would give, whatever the cache held before."""

import json
import multiprocessing
import os
import random
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from anywarp import HubError, InvalidArgumentError, Tokenizer, UnsupportedError
from anywarp.hub import gguf_preview, model_files, modelscope_folder, resolve, resolve_adapter
from support.hub_server import NAME, serving
from support.quantizing import quantize

INDEX = "model.safetensors.index.json"
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32}
# Each with what it holds, apart from a number that changes.
OPTIONAL = {
    "generation_config.json": {},
    "quantize_config.json": GPTQ,
    "quant_config.json": {"w_bit": 4, "q_group_size": 32, "zero_point": True, "version": "GEMM"},
    "tokenizer_config.json": {},
    "special_tokens_map.json": {},
    "added_tokens.json": {},
    "chat_template.json": {},
    "chat_template.jinja": {},
    "additional_chat_templates/tool use.v2.jinja": {},
}
TOKENIZERS = ["tokenizer.json", "tokenizer.model", "tekken.json", "tiktoken.model"]
ADAPTER = ["adapter_config.json", "adapter_model.safetensors"]
both_hubs = pytest.mark.parametrize("hub", ["huggingface", "modelscope"])


@pytest.fixture
def server(toy_model, tmp_path, monkeypatch):
    files = {"config.json": (toy_model / "config.json").read_bytes(), "model.safetensors": b"weights 1"}
    with serving(files, tmp_path, monkeypatch) as hub:
        yield hub


@pytest.fixture
def call(server):
    """Calls in a new process, because huggingface_hub reads its variables once."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda function, *arguments, **keywords: process.submit(function, *arguments, **keywords).result()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".anywarp" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def random_revision(rng, config):
    """A file that changes keeps its size."""
    shards = rng.choice([0, 2, 3])
    weights = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)] or ["model.safetensors"]
    names = [*weights, *rng.sample(list(OPTIONAL), 4), rng.choice(TOKENIZERS), *ADAPTER * rng.randrange(2)]
    content = {name: OPTIONAL.get(name, {}) for name in names} | {"config.json": json.loads(config)}
    if shards and rng.randrange(3):
        content[INDEX] = {"weight_map": dict(enumerate(weights))}
    return {name: json.dumps(value | {"note": rng.randrange(2)}).encode() for name, value in content.items()}


@both_hubs
def test_any_history_of_updates_and_interruptions(server, call, hub):
    rng, config, whole, interruptions = random.Random(14), server.files["config.json"], None, 0
    for _ in range(24):
        server.files = random_revision(rng, config)
        event = rng.choice(["update", "update", "interruption", "config only"]) if whole else "update"
        if event == "config only":
            settings = contents(call(resolve, NAME, hub, config_only=True))
            assert settings.items() <= server.files.items()
            assert {"config.json", "quantize_config.json"} & server.files.keys() <= settings.keys()
        elif event == "interruption":
            withheld = max(name for name in server.files if name.endswith(".safetensors"))
            server.files[withheld], server.withheld = rng.randbytes(11), {withheld}
            with pytest.raises(HubError):
                call(resolve, NAME, hub)
            server.withheld, interruptions = set(), interruptions + 1
        else:
            whole = server.files
            assert contents(call(resolve, NAME, hub)) == whole
        server.refusing = True
        assert contents(call(resolve, NAME, hub)) == whole
        server.refusing = False
    assert interruptions > 2


@both_hubs
@pytest.mark.parametrize("lost", ["quantize_config.json", "chat_template.jinja", "adapter_config.json"])
def test_a_copy_that_lacks_a_small_file_is_not_used(server, call, hub, lost):
    server.files |= {"quantize_config.json": json.dumps(GPTQ).encode()}
    server.files |= dict.fromkeys(["chat_template.jinja", *ADAPTER], b'{"peft_type": "LORA"}')
    (call(resolve, NAME, hub) / lost).unlink()
    server.refusing = True
    with pytest.raises(HubError, match="is incomplete"):
        call(resolve, NAME, hub)
    server.refusing = False
    assert contents(call(resolve, NAME, hub)) == server.files


def test_a_cache_that_hugging_faces_own_client_writes_to(server, call):
    from huggingface_hub import hf_hub_download

    first = dict(server.files)
    for file in first:
        call(hf_hub_download, NAME, file)
    server.files |= {"model.safetensors": b"weights 2", "chat_template.jinja": b"new"}
    call(hf_hub_download, NAME, "config.json")  # makes a snapshot without weights the current one
    server.refusing = True
    assert contents(call(resolve, NAME)) == first
    server.refusing = False
    folder = call(resolve, NAME)
    assert contents(folder) == server.files
    assert Path(call(hf_hub_download, NAME, "model.safetensors", local_files_only=True)).parent == folder


def test_a_folder_that_modelscopes_own_client_writes_to(server, tmp_path, monkeypatch):
    monkeypatch.setattr(modelscope_folder, "_REHASH_BELOW", 0)  # every file counts as large
    folder = tmp_path / "MODELSCOPE_CACHE/models/toy-org/Toy-0___1B"
    folder.mkdir(parents=True)
    found = server.files | {"model.safetensors": b"weights 0", "chat_template.jinja": b"mine", "notes.txt": b"mine"}
    for name, data in found.items():
        (folder / name).write_bytes(data)
    server.refusing = True
    assert contents(resolve(NAME, "modelscope")) == found
    server.refusing = False
    kept = {"chat_template.jinja.not-on-hub": b"mine", "notes.txt": b"mine"}
    assert contents(resolve(NAME, "modelscope")) == server.files | kept
    assert server.downloads == [("model.safetensors", 0)]

    with monkeypatch.context() as without_hashing:
        without_hashing.delattr(modelscope_folder, "sha256_of")
        assert resolve(NAME, "modelscope") == folder

    (folder / "model.safetensors").write_bytes(b"weights 2")  # that client's update, interrupted
    os.utime(folder / "model.safetensors", (1, 1))
    server.refusing = True
    with pytest.raises(HubError, match="has been changed"):
        resolve(NAME, "modelscope")


def test_a_download_does_not_resume_with_another_revisions_bytes(server, tmp_path):
    server.faults["model.safetensors"] = lambda data: data[:3]
    with pytest.raises(HubError, match="resume"):
        resolve(NAME, "modelscope")
    server.faults.clear()
    server.files["model.safetensors"] = b"WEIGHTS 2"
    assert contents(resolve(NAME, "modelscope")) == server.files
    assert not list(tmp_path.rglob("*.partial"))


@both_hubs
def test_a_gguf_that_is_changed_or_renamed(server, call, hub):
    for name, data in (("a-Q4_0.gguf", b"one"), ("a-Q4_0.gguf", b"two"), ("b.Q4_0.gguf", b"six")):
        server.files = {name: data, "a-Q8_0.gguf": b"eight"}
        call(resolve, f"{NAME}:Q8_0", hub)
        for server.refusing in (False, True):
            assert call(resolve, f"{NAME}:Q4_0", hub).read_bytes() == data
            assert call(resolve, f"{NAME}:Q8_0", hub).read_bytes() == b"eight"
        server.refusing = False


def resolve_as_if_large(hub):
    gguf_preview._WORTH_A_LOOK, gguf_preview._FIRST_HEADER = 0, 30_000
    return resolve(f"{NAME}:Q4_K_M", hub, check=Tokenizer)


@both_hubs
def test_a_large_gguf_is_refused_by_its_header(server, call, toy_model, tmp_path, hub):
    sound = quantize(toy_model, tmp_path / "sound").read_bytes()
    assert len(sound) > 100_000
    for data, cause in (
        (sound.replace(b"llama", b"mamba"), "mamba"),
        (quantize(toy_model, tmp_path / "odd", pre="klingon").read_bytes(), f"{NAME}/a-Q4_K_M.gguf .*klingon"),
    ):
        server.files = {"a-Q4_K_M.gguf": data}
        with pytest.raises(UnsupportedError, match=cause):
            call(resolve_as_if_large, hub)
    assert not list(tmp_path.rglob("*.gguf"))
    server.files = {"a-Q4_K_M.gguf": sound}
    assert call(resolve_as_if_large, hub).read_bytes() == sound


@both_hubs
def test_an_adapter_by_its_hub_name(server, call, tmp_path, hub):
    for data in (b"one", b"two"):
        server.files = dict.fromkeys([*ADAPTER, "checkpoint-5/adapter_model.safetensors"], data)
        for server.refusing in (False, True):
            assert contents(call(resolve_adapter, NAME, hub)) == dict.fromkeys(ADAPTER, data)
        server.refusing = False
    with pytest.raises(UnsupportedError, match=f"--lora {NAME}"):
        call(resolve, NAME, hub)
    with pytest.raises(InvalidArgumentError, match="no tag"):
        call(resolve_adapter, f"{NAME}:Q4_0", hub)
    del server.files[ADAPTER[1]]
    with pytest.raises(UnsupportedError, match=f"has no {ADAPTER[1]}"):
        call(resolve_adapter, NAME, hub)
    assert resolve_adapter(tmp_path, hub) == tmp_path


def test_every_file_that_a_reader_names_is_downloaded():
    root = Path(__file__).parents[2]
    sources = [
        *root.glob("src/formats/**/*.cpp"),
        *root.glob("src/models/**/*.cpp"),
        *root.glob("python/anywarp/text/*.py"),
    ]
    named = {name for file in sources for name in re.findall(r'"(\w+\.(?:json|jinja|model))"', file.read_text())}
    assert {"config.json", "quantize_config.json", "tekken.json"} <= named
    ours = {"mistral_chat.jinja"}
    assert [name for name in named - ours if name not in model_files.small_files([name])] == []
