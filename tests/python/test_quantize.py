"""`anywarp quantize` and --quantize. The `gguf` package reads what they write."""

import dataclasses
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import gguf
import numpy as np
import pytest

from anywarp import LLM, InvalidArgumentError, NumericError, UnsupportedError
from anywarp._engine import model_options, write_gguf
from support.checkpoint import write_checkpoint
from support.commands import ANYWARP, TIMEOUT, Terminal, anywarp_cli
from support.devices import FULL
from support.quantized_gguf import read_gguf
from support.quantizing import MIXES, WIDE, distance, edit_json, quantize, with_tokenizer
from support.random_models import RANDOM_MODELS
from support.vision_models import VISION_MODELS

# The error of each type on normal weights, with a little to spare.
ERRORS = {"Q8_0": 0.0055, "Q6_K": 0.018, "Q5_K": 0.037, "Q5_1": 0.037, "Q5_0": 0.043, "Q4_K": 0.073, "Q4_0": 0.085}
NARROW = dataclasses.replace(WIDE, name="qwen2-narrow", hidden=96, intermediate=160, heads=2, kv_heads=1, head_dim=20)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return with_tokenizer(WIDE, tmp_path_factory.mktemp("wide"))


@pytest.fixture
def out(tmp_path):
    (tmp_path / "输出").mkdir()
    return tmp_path / "输出/模型 é.gguf"


def logits(path, model=WIDE, **options):
    with LLM(path, "cpu", "float32", threads=1, **options) as llm:
        return llm.logits(model.tokens())


def types_in(file):
    return {tensor.name.removesuffix(".weight"): tensor.tensor_type.name for tensor in gguf.GGUFReader(file).tensors}


def large_model(folder, layers):
    """The arguments for random weights, 12.6 million to a layer."""
    sizes = {"hidden_size": 1024, "intermediate_size": 3072, "num_attention_heads": 8, "num_key_value_heads": 4}
    (folder / "large.json").write_text(json.dumps({"model_type": "llama", "num_hidden_layers": layers, **sizes}))
    return [folder / "large.json", "--random-weights", "--threads=1"]


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("model", [WIDE, NARROW], ids=lambda model: model.name)
def test_a_file_holds_the_weights_and_equals_quantising_at_load(tmp_path, out, model, mix):
    folder = model.write(tmp_path / "model")
    quantize(folder, out, mix)
    types = [tensor.tensor_type.name for tensor in gguf.GGUFReader(out).tensors]
    weights, stored = model.tensors(), read_gguf([out], model)
    assert len(types) == len(weights)
    for name, tensor in weights.items():
        exact = tensor.ndim == 1 or tensor.shape[1] % 32
        assert distance(stored[name], tensor) <= (0 if exact else max(ERRORS.get(kind, 0) for kind in types)), name
    assert np.array_equal(logits(out, model), logits(folder, model, quantize=mix.lower()))


@pytest.mark.parametrize(
    ("model", "mix", "expected"),
    [
        (WIDE, "Q4_K_M", "Q4_K Q6_K Q4_K Q4_K Q6_K Q4_K"),
        (WIDE, "Q5_K_M", "Q5_K Q6_K Q5_K Q5_K Q6_K Q5_K"),
        (WIDE, "Q4_0", "Q4_0 Q6_K Q4_0 Q4_0 Q4_0 Q4_0"),
        (NARROW, "Q4_K_M", "Q5_0 Q8_0 Q5_0 Q5_0 Q8_0 BF16"),
        (NARROW, "Q5_K_M", "Q5_1 Q8_0 Q5_1 Q5_1 Q8_0 BF16"),
    ],
)
def test_the_type_of_each_tensor(tmp_path, out, model, mix, expected):
    types = types_in(quantize(model.write(tmp_path / "model"), out, mix))
    names = ("token_embd", "output", "blk.1.ffn_up", "blk.0.attn_v", "blk.1.ffn_down", "blk.0.attn_output")
    assert [types[name] for name in names] == expected.split()


@pytest.mark.parametrize("name", ["model.embed_tokens.weight", "lm_head.weight"])
def test_a_tied_matrix_has_the_type_of_an_output(tmp_path, out, name):
    model = dataclasses.replace(WIDE, tied=True, has_lm_head=False)
    tensors = model.tensors()
    tensors[name] = tensors.pop("model.embed_tokens.weight")
    folder = write_checkpoint(tmp_path / "model", model.config(), tensors)
    types = types_in(quantize(folder, out))
    assert (types["token_embd"], types.get("output")) == ("Q6_K", None)
    assert np.array_equal(logits(out), logits(folder, quantize="Q4_K_M"))


@pytest.mark.parametrize("name", RANDOM_MODELS)
def test_every_setting_survives_or_is_refused(random_model, out, name):
    folder, model = random_model(name), RANDOM_MODELS[name]
    if name == "qwen3-yarn-mscale":
        with pytest.raises(UnsupportedError, match="usual ramp"):
            quantize(folder, out)
        assert not out.exists()
    else:
        # A frequency may come back one bit off, which rounding the activations to 8 bits magnifies.
        assert distance(logits(quantize(folder, out), model), logits(folder, model, quantize="Q4_K_M")) < 0.01


def test_end_tokens_and_sampling_defaults_survive(toy_copy, out):
    settings = {"eos_token_id": [7, 2, 9], "do_sample": True, "temperature": 0.7, "top_k": 0, "top_p": 0.8}
    (toy_copy / "generation_config.json").write_text(json.dumps(settings | {"repetition_penalty": 1.3}))
    with LLM(toy_copy, "cpu", "float32", quantize="Q4_K_M") as before, LLM(quantize(toy_copy, out), "cpu") as after:
        assert sorted(after.info["eos_token_ids"]) == [2, 7, 9]
        assert after.info["max_model_len"] == before.info["max_model_len"]
        replies = [llm.generate("Hi", seed=3, max_tokens=24, ignore_eos=True) for llm in (before, after)]
    assert replies[0].token_ids == replies[1].token_ids


def test_the_command_and_the_flag_give_one_answer(wide, out):
    assert "in Q5_K" in anywarp_cli("quantize", wide, out, "--type", "q5_k_m", "--threads=1").stdout
    flags = ["-p", "你好", "--device=cpu", "--threads=1", "--temperature=0", "--max-tokens=12"]
    answer = anywarp_cli("run", wide, "--quantize=Q5_K_M", *flags).stdout
    assert anywarp_cli("run", out.parent, *flags).stdout == answer
    assert "exists already" in anywarp_cli("quantize", wide, out, status=1).stderr
    assert "Q4_K_M" in anywarp_cli("quantize", wide, "other.gguf", "--type=Q3", status=2).stderr.upper()


def test_random_weights_are_quantised_too(wide):
    command = ["bench", wide / "config.json", "--random-weights", "--device=cpu", "-p2", "-n0", "-r1", "--threads=1"]
    report = json.loads(anywarp_cli(*command, "--quantize=Q4_0", "--json").stdout)
    assert report["weight_bytes"] < 0.7 * sum(tensor.size for tensor in WIDE.tensors().values())


@pytest.mark.skipif(not FULL, reason="run `make test-full`")
def test_compile_builds_the_kernels_of_the_mix(wide):
    report = json.loads(anywarp_cli("compile", wide, "--arch=sm_70", "--quantize=Q4_0", "--json").stdout)
    assert "packed_matvec" in {kernel["name"] for kernel in report["kernels"] if kernel["decode"]}


def test_an_unquantised_gguf_is_a_source_too(toy_model, tmp_path, out):
    first = quantize(toy_model, tmp_path / "first.gguf")  # none of its widths divides by 32
    report = json.loads(anywarp_cli("quantize", first, out, "--json").stdout)
    assert (report["bytes"], list(report["tensors"])) == (out.stat().st_size, ["F32"])
    with LLM(toy_model, "cpu") as before, LLM(out, "cpu") as after:
        replies = [llm.chat([{"role": "user", "content": "Hi"}], max_tokens=8) for llm in (before, after)]
    assert replies[0].text == replies[1].text


def test_a_quantised_source_and_an_unknown_mix_are_refused(wide, tmp_path, out):
    first = quantize(wide, tmp_path / "first.gguf", "Q8_0")
    with pytest.raises(UnsupportedError, match=r"quantised already: .* is Q8_0"):
        LLM(first, "cpu", quantize="Q4_0")
    assert "quantised already" in anywarp_cli("quantize", first, out, status=1).stderr
    with pytest.raises(InvalidArgumentError, match=r"'Q4_K'\. Use one of .*Q4_K_M"):
        LLM(wide, "cpu", quantize="Q4_K")


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e9])
def test_weights_that_no_type_holds_are_refused(tmp_path, out, value):
    tensors = WIDE.tensors()
    tensors["model.layers.1.mlp.up_proj.weight"][300, 77] = value
    folder = write_checkpoint(tmp_path / "model", WIDE.config(), tensors)
    for attempt in (lambda: quantize(folder, out), lambda: LLM(folder, "cpu", quantize="Q8_0")):
        with pytest.raises(NumericError, match=r"layers\.1\.mlp\.up_proj\.weight holds .* in row 300"):
            attempt()
    assert not os.listdir(out.parent)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_damaged_tensor_that_is_not_quantised_is_refused_too(tmp_path, out, value):
    tensors = WIDE.tensors()
    tensors["model.norm.weight"][7] = value
    with pytest.raises(NumericError, match=rf"model\.norm\.weight holds {value}"):
        quantize(write_checkpoint(tmp_path / "model", WIDE.config(), tensors), out)
    assert not os.listdir(out.parent)


def test_the_command_says_that_a_vision_tower_is_left_out(tmp_path, out):
    (folder := tmp_path / "sees").mkdir()
    assert "mmproj" in anywarp_cli("quantize", VISION_MODELS["qwen3_vl"].write(folder), out).stderr


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"llama.block_count": 1}, "llama.block_count"),
        ({"general.alignment": 64}, "alignment"),
        ({"tokenizer.ggml.tokens": ["a"]}, "has 1 tokens"),
        ({"tokenizer.ggml.merges": ["a b", 3]}, "merges cannot be stored"),
        ({"general.size": 2**40}, "general.size cannot be stored"),
    ],
)
def test_bad_metadata_is_refused(wide, out, metadata, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        write_gguf(wide, out, metadata, model_options("cpu", "auto", quantize="Q4_0"), None)


def test_too_little_space_is_refused_before_any_work(tmp_path, out):
    config, *flags = large_model(tmp_path, layers=4096)
    edit_json(config, lambda sizes: sizes.update(hidden_size=2**20, intermediate_size=2**20, head_dim=128))
    assert "but its disk has" in anywarp_cli("quantize", config, out, *flags, status=1).stderr
    assert not os.listdir(out.parent)


def test_a_write_that_fails_leaves_nothing(wide, out):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "Make room" in anywarp_cli("quantize", wide, out, status=1, preexec_fn=limit).stderr
    assert not os.listdir(out.parent)


def wait_until_writing(process, folder):
    deadline = time.monotonic() + TIMEOUT
    while not any(os.path.realpath(fd).startswith(f"{folder}/") for fd in Path(f"/proc/{process.pid}/fd").iterdir()):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_killed_run_leaves_nothing(tmp_path, out):
    try:
        os.close(os.open(out.parent, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    with subprocess.Popen([*ANYWARP, "quantize", *large_model(tmp_path, 40), out], stderr=subprocess.PIPE) as process:
        try:
            wait_until_writing(process, out.parent)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not os.listdir(out.parent)


def test_a_terminal_shows_progress_and_ctrl_c_leaves_nothing(tmp_path, out):
    terminal = Terminal("quantize", *large_model(tmp_path, 40), out)
    try:
        terminal.read_until("Quantising")
        terminal.read_until("%")
        terminal.type("\x03")
        assert terminal.process.wait(TIMEOUT) == 130
    finally:
        terminal.close()
    assert not os.listdir(out.parent)


def test_memory_does_not_grow_with_the_model(tmp_path, out):
    # Its embedding alone is 125 MiB as float32. VmHWM, unlike ru_maxrss, starts afresh in a child.
    report = (
        "import atexit, anywarp.cli as c; atexit.register(lambda: print(open('/proc/self/status').read())); c.main()"
    )
    command = [sys.executable, "-c", report, "quantize", *large_model(tmp_path, 1), out, "--type=Q8_0"]
    status = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=True).stdout
    assert out.stat().st_size > 75 << 20
    assert int(status.partition("VmHWM:")[2].split()[0]) < 75 << 10
