"""The busiest experts move onto the card, and those that have no room in memory are read from the files."""

import dataclasses
import json
import logging
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import anywarp
from support.devices import CARD, FULL, on_card
from support.mixture_gguf import write_mixture_gguf
from support.mixture_models import MIXTURE_MODELS, median_error
from support.placing import RESERVE_BYTES, utilization_for
from support.published_models import PUBLISHED_MODELS
from support.quantized_safetensors import Awq, Fp8, quantize, write_folder

BENCH = Path(__file__).parents[2] / "bench"
V3 = MIXTURE_MODELS["deepseek_v3"]
GPT_OSS = PUBLISHED_MODELS["gpt_oss"]  # its experts have biases
SMALL = {"max_num_seqs": 1, "max_model_len": 160}
MODELS = {
    "deepseek_v3": dataclasses.replace(V3, settings=V3.settings | {"num_hidden_layers": 4}),
    "gpt_oss": dataclasses.replace(
        GPT_OSS, settings=GPT_OSS.settings | {"num_local_experts": 20, "num_experts_per_tok": 4}
    ),
}
TOPICS = [7] * 24 + [50] * 24  # each token keeps to a few experts


@pytest.fixture(autouse=True)
def no_streaming(monkeypatch):
    monkeypatch.setenv("ANYWARP_STREAM_EXPERTS", "never")


def with_a_third_on_the_card(path, device, **options):
    options = SMALL | {"speculative": "off"} | options
    with anywarp.LLM(path, device, experts="cpu", **options) as llm:
        share = utilization_for(llm, lambda host: 0.42 * host["expert_bytes"])
    return options | {"gpu_memory_utilization": share}


def on_the_cpu(path, tokens):
    with anywarp.LLM(path, "cpu", "float32", **SMALL) as llm:
        return llm.logits(tokens)


def assert_agrees(llm, tokens, prompt_count=None):
    expected = on_the_cpu(llm.info["folder"], tokens)
    np.testing.assert_allclose(llm.logits(tokens, prompt_count), expected, atol=1e-3 * np.abs(expected).max())


def host_routes(llm):
    before = llm.stats()["host_routes"]
    llm.logits(TOPICS[20:28])
    return llm.stats()["host_routes"] - before


def moving_cases():
    yield "deepseek_v3", "sim:gfx928", ""
    if FULL:
        yield from (("gpt_oss", "sim:gfx928", ""), ("deepseek_v3", "sim:gfx942", ""))
    yield on_card("gpt_oss", CARD, "")
    yield from (on_card("deepseek_v3", CARD, disabled) for disabled in ("", "all"))


@pytest.mark.parametrize(("name", "device", "disabled"), list(moving_cases()))
def test_logits_agree_while_experts_move_and_the_next_start_is_warm(tmp_path, monkeypatch, name, device, disabled):
    monkeypatch.setenv("ANYWARP_DISABLE", disabled)
    folder = MODELS[name].write(Path(tempfile.mkdtemp(dir=tmp_path)))  # no earlier run has counts under this path
    options = with_a_third_on_the_card(folder, device, dtype="float32")
    with anywarp.LLM(folder, device, experts="layers", **options) as llm:
        assert_agrees(llm, TOPICS[:12], 1)
        by_layers = host_routes(llm)
        assert llm.stats()["moved_experts"] == 0
    with anywarp.LLM(folder, device, **options) as llm:
        cold = host_routes(llm)
        assert_agrees(llm, TOPICS + TOPICS[:16], 1)
        assert llm.stats()["moved_experts"] > 2
        assert host_routes(llm) < min(cold, by_layers)
    with anywarp.LLM(folder, device, **options) as llm:
        assert host_routes(llm) < 0.75 * cold
        assert_agrees(llm, MODELS[name].tokens()[:30], 28)  # they use every expert


@pytest.mark.parametrize("device", ["sim:gfx928", on_card(CARD)])
def test_a_prompt_streams_the_experts_from_their_new_places(tmp_path, device, monkeypatch):
    monkeypatch.setenv("ANYWARP_STREAM_EXPERTS", "always")
    folder = dataclasses.replace(V3, settings=V3.settings | {"num_hidden_layers": 6}).write(tmp_path)
    with anywarp.LLM(folder, device, "float32", experts="cpu", **SMALL) as llm:
        share = utilization_for(llm, lambda host: 0.15 * host["expert_bytes"])
    with anywarp.LLM(folder, device, "float32", gpu_memory_utilization=share, **SMALL) as llm:
        llm.logits(TOPICS[:12], 1)
        before = llm.stats()
        assert before["moved_experts"] > 0
        assert_agrees(llm, V3.tokens())
        assert llm.stats()["host_routes"] == before["host_routes"]


@pytest.mark.parametrize("device", ["sim:gfx942", on_card(CARD)])
def test_experts_move_between_the_graphs_of_a_step(tmp_path, device):
    folder = MODELS["deepseek_v3"].write(tmp_path)
    expected = on_the_cpu(folder, [7] * 33)
    forced = {"max_tokens": 40, "temperature": 0, "logit_bias": {7: 100}}
    with anywarp.LLM(folder, device, **with_a_third_on_the_card(folder, device)) as llm:
        llm.generate([7], **forced)
        assert llm.stats()["moved_experts"] > 2
        # The first 32 tokens come from the cache that those steps filled.
        reply = llm.generate([7] * 33, max_tokens=1, logprobs=5)
        assert reply.cached_tokens == 32
        assert median_error(llm.logits([7] * 33), expected) < 0.03
    logprobs = expected[-1] - np.logaddexp.reduce(expected[-1])
    for token, logprob in reply.logprobs[0].top.items():
        assert abs(logprob - logprobs[token]) < 0.2


@pytest.mark.skipif(not FULL, reason="only in `make test-full`")
@pytest.mark.parametrize("split", ["tensor_parallel_size", "pipeline_parallel_size"])
def test_each_rank_moves_its_own_experts(tmp_path, split):
    folder, device = MODELS["deepseek_v3"].write(tmp_path), "sim:gfx928,sim:gfx928"
    options = with_a_third_on_the_card(folder, device, dtype="float32", **{split: 2})
    with anywarp.LLM(folder, device, **options) as llm:
        assert_agrees(llm, TOPICS, 1)
        assert llm.stats()["moved_experts"] > 0


def budget_for(llm, share_of_experts):
    """For the side of `llm` that the CPU computes."""
    side = llm.info["placement"]["host"] or llm.info["placement"]["device"]
    held = sum(count for key, count in side.items() if key.endswith("_bytes"))
    return int(RESERVE_BYTES + held - (1 - share_of_experts) * side["expert_bytes"])


def stored_as(kind, folder):
    if kind in MODELS:
        return MODELS[kind].write(folder)
    if kind == "gguf":
        types = {"gate": "Q5_1", "up": "Q8_0", "down": "F16"}
        return write_mixture_gguf(
            V3, folder / "m.gguf", type_of=lambda name: types[name.split("_")[1]] if "_exps" in name else "F32"
        )
    return write_folder(folder, *quantize(V3, {"_proj": Awq(group=32) if kind == "awq" else Fp8((32, 32))})[:2])


@pytest.mark.parametrize("kind", [*MODELS, "gguf", "awq", "fp8"])
def test_experts_from_the_files_give_the_very_same_logits(tmp_path, caplog, kind):
    path, tokens = stored_as(kind, tmp_path), V3.tokens()
    with anywarp.LLM(path, "cpu", threads=3, **SMALL) as llm:
        assert llm.info["in_files"] is None
        expected, whole = llm.logits(tokens, 50), llm.info
        budgets = [budget_for(llm, share) for share in (0.6, 0.25)]
    for budget in budgets:
        with (
            caplog.at_level(logging.WARNING),
            anywarp.LLM(path, "cpu", threads=3, host_memory_bytes=budget, **SMALL) as llm,
        ):
            held, left = llm.info["placement"]["device"], llm.info["in_files"]
            assert left["experts"] > 0
            assert held["experts"] + left["experts"] == whole["placement"]["device"]["experts"]
            assert budget_for(llm, 1) <= budget
            assert [llm.info[key] for key in ("parameters", "quantization")] == [
                whole["parameters"],
                whole["quantization"],
            ]
            assert np.array_equal(llm.logits(tokens, 50), expected)
            assert llm.stats()["read_experts"] > held["experts"]
    assert "read from the model's files" in caplog.text


@pytest.mark.parametrize("device", ["sim:gfx928", on_card(CARD)])
def test_experts_on_the_card_on_the_host_and_in_the_files_at_once(tmp_path, device):
    folder = MODELS["deepseek_v3"].write(tmp_path)
    options = with_a_third_on_the_card(folder, device, dtype="float32")
    with anywarp.LLM(folder, device, **options) as llm:
        options["host_memory_bytes"] = budget_for(llm, 0.4)
    with anywarp.LLM(folder, device, **options) as llm:
        assert all(side["experts"] for side in (*llm.info["placement"].values(), llm.info["in_files"]))
        assert_agrees(llm, TOPICS[8:32], 1)
        assert_agrees(llm, V3.tokens()[:24])
        assert llm.stats()["moved_experts"] > 0


@pytest.mark.parametrize("device", ["cpu", *["sim:gfx928"] * FULL, on_card(CARD)])
def test_a_large_table_stays_in_the_files_before_anything_is_refused(tmp_path, device):
    model = PUBLISHED_MODELS["gemma4-small"]
    folder, tokens, options = model.write(tmp_path), model.tokens()[:40], SMALL | {"dtype": "float32"}
    with anywarp.LLM(folder, device, **options) as llm:
        if device == "cpu":
            options["host_memory_bytes"] = budget_for(llm, 1) - 1000
        else:
            options["gpu_memory_utilization"] = utilization_for(llm, lambda _: -10_000)
    with anywarp.LLM(folder, device, **options) as llm:
        assert llm.info["in_files"]["table_bytes"] > 0
        assert llm.info["placement"]["host"] is None
        assert_agrees(llm, tokens, 36)
        answer = llm.generate(tokens, max_tokens=4, temperature=0, ignore_eos=True).token_ids
    assert on_the_cpu(folder, tokens + answer[:-1])[-4:].argmax(axis=1).tolist() == answer


def test_a_budget_that_is_too_small_for_the_rest_is_named(random_model):
    with pytest.raises(anywarp.OutOfMemoryError, match="raise --host-memory-bytes"):
        anywarp.LLM(random_model(V3.name), "cpu", host_memory_bytes=RESERVE_BYTES)


def test_a_file_that_is_cut_short_while_it_serves_fails_the_request(tmp_path):
    path = stored_as("gguf", tmp_path)
    with anywarp.LLM(path, "cpu", **SMALL) as llm:
        budget = budget_for(llm, 0.25)
    with anywarp.LLM(path, "cpu", host_memory_bytes=budget, **SMALL) as llm:
        path.write_bytes(b"")
        with pytest.raises(anywarp.BadModelError, match="truncated"):
            llm.logits(V3.tokens())


ANSWER = """
import json, re, sys, anywarp
small = {"max_model_len": 64, "max_num_seqs": 1}
with anywarp.LLM(sys.argv[1], "cpu", threads=2, host_memory_bytes=json.loads(sys.argv[2]), **small) as llm:
    tokens = llm.generate(list(range(40)), max_tokens=8, temperature=0).token_ids
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
    print(json.dumps({"tokens": tokens, "peak": peak}))
"""


def test_a_model_twice_its_budget_gives_the_same_answer_and_stays_within_it(tmp_path):
    sizes = {"num_hidden_layers": 2, "vocab_size": 512, "num_attention_heads": 4, "num_experts": 116}
    shape = json.loads((BENCH / "shapes" / "Qwen3-30B-A3B.json").read_text()) | sizes
    (tmp_path / "shape.json").write_text(json.dumps(shape))
    path = tmp_path / "m.gguf"
    runpy.run_path(str(BENCH / "random_gguf.py"))["main"](tmp_path / "shape.json", "Q4_K", path)
    budget = path.stat().st_size // 2
    try:
        whole, within = (
            json.loads(subprocess.check_output([sys.executable, "-c", ANSWER, path, json.dumps(allowed)]))
            for allowed in (None, budget)
        )
    finally:
        path.unlink()
    assert within["tokens"] == whole["tokens"]
    assert within["peak"] <= budget < whole["peak"] / 2
