"""Models with experts against transformers' logits: on each device, from each format, and split with the host."""

import dataclasses
import itertools
import json
import logging

import numpy as np
import pytest

import anywarp
from support import trained
from support.checkpoint import write_checkpoint
from support.devices import CARD, COVERING_PROFILES, DTYPES, FULL, on_card
from support.mixture_gguf import write_mixture_gguf
from support.mixture_models import MIXTURE_MODELS, median_error
from support.placing import utilization_for
from support.quantized_safetensors import Awq, Fp8, Gptq, Int8, Mxfp4, Nvfp4, SlimQuant, quantize, write_folder

LOGITS = np.load(trained.EXPECTED / "mixture_logits.npz")
ERRORS = trained.expected("mixture_errors")
V3 = MIXTURE_MODELS["deepseek_v3"]
SMALL = {"max_num_seqs": 1, "max_model_len": 160}


def assert_parity(llm, name, bound=None):
    """A whole prompt, and one whose last tokens go one at a time through the cache."""
    tokens, reference, dtype = MIXTURE_MODELS[name].tokens(), LOGITS[name], llm.info["dtype"]
    exact = dtype == "float32" and bound is None
    bound = bound or (1e-3 if exact else 1.5 * ERRORS[name][dtype])
    whole, stepwise = llm.logits(tokens), llm.logits(tokens, len(tokens) - 12)
    assert median_error(whole, reference) < bound
    assert median_error(stepwise[-12:], reference[-12:]) < 1.5 * bound
    if exact:  # no route flips, so every token counts
        assert max(np.abs(whole - reference).max(), np.abs(stepwise - reference).max()) < 1e-3 * np.abs(reference).max()


def cases():
    for name, dtype in itertools.product(MIXTURE_MODELS, DTYPES):
        yield name, "cpu", dtype
        yield on_card(name, CARD, dtype)
    yield from (("deepseek_v3", "sim:gfx928", "bfloat16"), ("qwen3_moe-odd", "sim:gfx906", "float32"))
    if FULL:
        yield from ((name, "sim:gfx928", "float16") for name in ("qwen2_moe", "qwen3_moe", "deepseek_v2"))
        yield from zip(itertools.cycle(reversed(MIXTURE_MODELS)), COVERING_PROFILES, itertools.repeat("bfloat16"))


@pytest.mark.parametrize(("name", "device", "dtype"), list(cases()))
def test_each_family(random_model, name, device, dtype):
    with anywarp.LLM(random_model(name), device, dtype, **SMALL) as llm:
        assert llm.info["placement"]["host"] is None
        assert_parity(llm, name)


def hybrids():
    """A device, and the fast paths that are off."""
    yield from (("sim:gfx928", ""), ("sim:gfx942", ""))  # without mapped memory, and with it
    if FULL:
        yield "sim:sm_90", "graphs"
    yield from (on_card(CARD, disabled) for disabled in ("", "graphs", "mapped_memory", "all"))


@pytest.mark.parametrize(("device", "disabled"), list(hybrids()))
def test_with_some_or_none_of_the_experts_on_the_card(random_model, device, disabled, monkeypatch):
    monkeypatch.setenv("ANYWARP_STREAM_EXPERTS", "never")
    monkeypatch.setenv("ANYWARP_DISABLE", disabled)
    folder, prompt = random_model(V3.name), V3.tokens()[:5]
    with anywarp.LLM(folder, device, experts="cpu", **SMALL) as llm:
        assert [side["experts"] for side in llm.info["placement"].values()] == [0, 32]
        assert llm.info["streamed_from"] is None
        assert_parity(llm, V3.name)
        share = utilization_for(llm, lambda host: 0.85 * host["expert_bytes"])
    with anywarp.LLM(folder, device, gpu_memory_utilization=share, **SMALL) as llm:
        assert 0 < llm.info["placement"]["device"]["experts"] < 32
        assert llm.info["placement"]["device"]["experts"] != 16, "a layer should be divided"
        assert_parity(llm, V3.name)
        # Generating replays graphs, which asking for logits never does.
        answer = llm.generate(prompt, max_tokens=6, temperature=0, ignore_eos=True).token_ids
        assert llm.logits(prompt + answer[:-1], len(prompt))[-6:].argmax(axis=1).tolist() == answer


@pytest.mark.parametrize("device", ["sim:gfx928", on_card(CARD)])
def test_a_prompt_streams_the_experts_to_the_card(tmp_path, device, monkeypatch):
    monkeypatch.setenv("ANYWARP_STREAM_EXPERTS", "always")
    folder = dataclasses.replace(V3, settings=V3.settings | {"num_hidden_layers": 6}).write(tmp_path)
    with anywarp.LLM(folder, "cpu", "float32") as cpu:
        expected = cpu.logits(V3.tokens())
    with anywarp.LLM(folder, device, "float32", experts="cpu", **SMALL) as llm:
        assert llm.info["streamed_from"] == 65
        np.testing.assert_allclose(llm.logits(V3.tokens(), 68), expected, atol=1e-3 * np.abs(expected).max())
        share = utilization_for(llm, lambda host: 0.1 * host["expert_bytes"])
    with anywarp.LLM(folder, device, "float32", gpu_memory_utilization=share, **SMALL) as llm:
        assert llm.info["streamed_from"] == 65
        assert 0 < llm.info["placement"]["device"]["experts"] < 16
        for _ in range(2):
            np.testing.assert_allclose(llm.logits(V3.tokens()), expected, atol=1e-3 * np.abs(expected).max())


def test_an_unknown_choice_of_streaming_is_refused(random_model, monkeypatch):
    monkeypatch.setenv("ANYWARP_STREAM_EXPERTS", "yes")
    with pytest.raises(anywarp.Error, match="auto, always or never"):
        anywarp.LLM(random_model(V3.name), "cpu")


@pytest.mark.parametrize("layout", [{}, {"split_latent": False, "fused": True}], ids=str)
@pytest.mark.parametrize("name", ["qwen2_moe", "qwen3_moe", "deepseek_v2", "deepseek_v3"])
def test_gguf_in_each_layout(tmp_path, name, layout):
    layout = layout and layout | {"fused": name.startswith("deepseek")}
    with anywarp.LLM(write_mixture_gguf(MIXTURE_MODELS[name], tmp_path / "m.gguf", **layout), "cpu") as llm:
        assert llm.info["architecture"] == name
        assert_parity(llm, name)


@pytest.mark.parametrize("split_latent", [False, True])
def test_quantised_gguf(tmp_path, split_latent):
    path = write_mixture_gguf(V3, tmp_path / "m.gguf", split_latent, type_of=lambda _: "Q8_0")
    with anywarp.LLM(path, "cpu") as llm:
        assert llm.info["quantization"] == "Q8_0"
        assert_parity(llm, V3.name, bound=0.08)


def unlike_halves():
    """A device, where the experts are, and how they get to the card."""
    yield from (("cpu", "auto", "auto"), ("sim:gfx928", "gpu", "auto"))
    for experts, streaming in (("gpu", "auto"), ("cpu", "never"), ("cpu", "always")):
        yield on_card(CARD, experts, streaming)
        if experts == "cpu" and (FULL or streaming == "always"):
            yield "sim:gfx928", experts, streaming


@pytest.mark.parametrize(("device", "experts", "streaming"), list(unlike_halves()))
def test_gate_up_and_down_of_unlike_types_stay_packed(tmp_path, device, experts, streaming, monkeypatch, caplog):
    monkeypatch.setenv("ANYWARP_STREAM_EXPERTS", streaming)
    types = {"gate": "Q5_1", "up": "Q8_0", "down": "F32"}
    path = write_mixture_gguf(
        V3, tmp_path / "m.gguf", type_of=lambda name: types[name.split("_")[1]] if "_exps" in name else "F32"
    )
    with caplog.at_level(logging.WARNING), anywarp.LLM(path, device, "bfloat16", experts=experts, **SMALL) as llm:
        held = sum(side["expert_bytes"] for side in llm.info["placement"].values() if side)
        assert held < 32 * 32 * 96 * (1 + 1.2 + 2)
        assert (llm.info["streamed_from"] is not None) == (streaming == "always")
        assert_parity(llm, V3.name, bound=0.08)
    assert "unpacked" not in caplog.text


@pytest.mark.parametrize("types", [("Q8_0", "Q5_1"), ("Q8_0", "F32"), ("F32", "Q8_0")], ids=str)
def test_unlike_halves_on_any_threads_and_ranks(tmp_path, types):
    model = dataclasses.replace(V3, settings=V3.settings | {"moe_intermediate_size": 192})
    path = write_mixture_gguf(
        model, tmp_path / "m.gguf", type_of=lambda name: types["up" in name] if "_exps" in name else "F32"
    )
    results = []
    for source, device, threads in (
        (path, "cpu", 1),
        (path, "cpu", 5),
        (path, "cpu,cpu", 2),
        (model.write(tmp_path / "dense"), "cpu", 1),
    ):
        ranks = device.count("cpu")
        with anywarp.LLM(source, device, "float32", threads=threads, tensor_parallel_size=ranks, **SMALL) as llm:
            results.append(llm.logits(V3.tokens(), 60))
    alone, on_threads, on_ranks, unquantised = results
    assert np.array_equal(alone[:60], on_threads[:60])  # after the prompt, threads share out the keys
    assert median_error(on_ranks, alone) < 0.01
    assert median_error(alone, unquantised) < 0.06


def test_experts_unlike_their_neighbours_are_unpacked_with_a_warning(tmp_path, caplog):
    config, tensors, _ = quantize(V3, {r"experts\.3\.up": Awq(group=32)})
    with caplog.at_level(logging.WARNING):
        anywarp.LLM(write_folder(tmp_path, config, tensors), "cpu").close()
    assert "layers.1.mlp.experts.3.up_proj" in caplog.text


PACKINGS = {
    "fp8": {"_proj": Fp8((32, 32))},
    "awq": {"_proj": Awq(group=32)},
    "act-order": {"_proj": Gptq(group=32, order="own")},
    "w4a8": {r"\.experts\.": SlimQuant(), "_proj": Int8()},
    "w8a8": {"_proj": Int8()},
    "nvfp4": {"_proj": Nvfp4()},
    "mxfp4": {"_proj": Mxfp4("deepseek")},
}


def packed_cases():
    for name in PACKINGS:
        yield from ((name, "cpu", "auto"), (name, "cpu,cpu", "auto"), on_card(name, CARD, "auto"))
        if FULL and name != "act-order":
            yield from ((name, "sim:gfx928", "gpu"), (name, "sim:gfx928", "cpu"))


@pytest.mark.parametrize(("name", "device", "experts"), list(packed_cases()))
def test_quantised_safetensors_give_the_logits_of_their_unpacked_weights(tmp_path, name, device, experts, monkeypatch):
    monkeypatch.setenv("ANYWARP_STREAM_EXPERTS", "always")
    model = dataclasses.replace(V3, settings=V3.settings | {"v_head_dim": 32})  # whole blocks for each rank
    config, tensors, weights = quantize(model, PACKINGS[name])
    with anywarp.LLM(write_checkpoint(tmp_path / "dense", model.config(), weights, "F32"), "cpu") as llm:
        expected = llm.logits(V3.tokens())
    options = SMALL | {"experts": experts, "tensor_parallel_size": device.count(",") + 1}
    with anywarp.LLM(write_folder(tmp_path / "packed", config, tensors), device, **options) as llm:
        assert median_error(llm.logits(V3.tokens(), 66), expected) < 0.08


def test_quantising_at_load(random_model):
    with anywarp.LLM(random_model(V3.name), "cpu", quantize="Q8_0") as llm:
        assert llm.info["placement"]["device"]["expert_bytes"] < 1.1 * 32 * 3 * 32 * 96
        assert_parity(llm, V3.name, bound=0.08)


def test_kimi_stacked_experts_and_a_draft_layer(tmp_path):
    tensors = V3.tensors()
    for layer in (1, 2):
        at = f"model.layers.{layer}.mlp.experts"
        gate, up, down = ([tensors.pop(f"{at}.{e}.{p}_proj.weight") for e in range(16)] for p in ("gate", "up", "down"))
        tensors |= {f"{at}.gate_up_proj": np.concatenate([gate, up], axis=1), f"{at}.down_proj": np.stack(down)}
    tensors["model.layers.3.eh_proj.weight"] = np.ones((2, 2), np.float32)
    with anywarp.LLM(
        write_checkpoint(tmp_path, V3.config() | {"model_type": "kimi_k2"}, tensors), "cpu", "float32"
    ) as llm:
        assert_parity(llm, V3.name)
    with pytest.raises(anywarp.BadModelError, match="eh_proj"):
        anywarp.LLM(write_checkpoint(tmp_path, V3.config() | {"num_nextn_predict_layers": 0}, tensors), "cpu")


def test_the_answers_of_a_batch_do_not_depend_on_it_or_on_the_threads(random_model):
    prompts = [V3.tokens()[:length] for length in (1, 9, 40, 70)]
    settings = {"max_tokens": 20, "temperature": 0, "ignore_eos": True}
    with anywarp.LLM(random_model(V3.name), "cpu", "float32", threads=1) as llm:
        alone = [llm.generate(prompt, **settings).token_ids for prompt in prompts]
    with anywarp.LLM(random_model(V3.name), "cpu", "float32", threads=5) as llm:
        assert [reply.token_ids for reply in llm.generate(prompts, **settings)] == alone


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("deepseek_v3", {"n_group": 3}, "n_group"),
        ("deepseek_v3", {"topk_group": 5}, "n_group"),
        ("deepseek_v3", {"num_experts_per_tok": 9}, "at most the 8 experts"),
        ("deepseek_v3", {"scoring_func": "softmax"}, "scoring_func"),
        ("deepseek_v3", {"topk_method": "greedy"}, "topk_method"),
        ("deepseek_v3", {"moe_layer_freq": 2}, "moe_layer_freq"),
        ("deepseek_v3", {"kv_lora_rank": 1024}, "ranks up to 624"),
        ("deepseek_v3", {"qk_rope_head_dim": 7}, "qk_rope_head_dim"),
        ("deepseek_v3", {"n_routed_experts": 12}, "mlp.gate.weight"),
        ("deepseek_v2", {"norm_topk_prob": True}, "norm_topk_prob"),
        ("qwen3_moe", {"num_experts": 5000}, "num_experts"),
        ("qwen3_moe", {"attn_logit_softcapping": 50}, "attn_logit_softcapping"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(tmp_path, name, change, named):
    model = MIXTURE_MODELS[name]
    (model.write(tmp_path) / "config.json").write_text(
        json.dumps(dataclasses.replace(model, settings=model.settings | change).config())
    )
    with pytest.raises((anywarp.BadModelError, anywarp.UnsupportedError), match=named):
        anywarp.LLM(tmp_path, "cpu")
