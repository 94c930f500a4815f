"""The models of family_models.py against transformers' logits: on each device, from each layout, through the cache."""

import dataclasses
import itertools
import json
from pathlib import Path

import gguf
import numpy as np
import pytest

import anywarp
from support import trained
from support.checkpoint import write_checkpoint
from support.commands import anywarp_cli
from support.devices import CARD, COVERING_PROFILES, DTYPES, FULL, on_card
from support.family_models import (
    FAMILY_MODELS,
    as_chatglm,
    as_multimodal_gemma,
    as_published,
    as_stacked,
    with_usual_names,
)
from support.mixture_models import median_error
from support.quantized_safetensors import Awq, Fp8, Gptq, quantize, write_folder
from support.reuse import errors_after_reuse
from test_lora import write_adapter

LOGITS = np.load(trained.EXPECTED / "family_logits.npz")
ERRORS = trained.expected("family_errors")
CONVERTED = ["qwen3_5", "qwen3_5_moe", "chatglm", "glm4", "glm4_moe", "gemma3", "mixtral"]
SMALL = {"max_num_seqs": 1, "max_model_len": 160}
GREEDY = {"temperature": 0, "ignore_eos": True}
QUANTISED_BOUND = 0.06


def bound_of(llm, name):
    return 1e-3 if llm.info["dtype"] == "float32" else 1.5 * ERRORS[name][llm.info["dtype"]]


def assert_parity(llm, name, bound=None):
    """A whole prompt, and one whose last tokens go one at a time through the cache."""
    tokens, reference = FAMILY_MODELS[name].tokens(), LOGITS[name]
    whole, stepwise = llm.logits(tokens), llm.logits(tokens, len(tokens) - 16)
    assert median_error(whole, reference) < (bound or bound_of(llm, name))
    assert median_error(stepwise[-16:], reference[-16:]) < 1.5 * (bound or bound_of(llm, name))
    if llm.info["dtype"] == "float32" and not bound:
        assert max(np.abs(whole - reference).max(), np.abs(stepwise - reference).max()) < 1e-3 * np.abs(reference).max()


def assert_parity_after_reuse(llm, name):
    errors = errors_after_reuse(llm, FAMILY_MODELS[name].tokens(), LOGITS[name])
    assert np.median(errors) < 1.5 * bound_of(llm, name)


def cases():
    for name, dtype in itertools.product(FAMILY_MODELS, DTYPES):
        yield name, "cpu", dtype
        yield on_card(name, CARD, dtype)
    yield from ((name, "sim:gfx928", "bfloat16") for name in ("qwen3_5", "glm4", "mistral", "gemma3"))
    if FULL:
        yield from ((name, "sim:gfx906", "float32") for name in FAMILY_MODELS)
        yield from (("qwen3_5-wide", profile, "float16") for profile in COVERING_PROFILES)


@pytest.mark.parametrize(("name", "device", "dtype"), list(cases()))
def test_whole_chunked_stepwise_and_reused(random_model, name, device, dtype):
    with anywarp.LLM(random_model(name), device, dtype, max_num_seqs=2, max_model_len=160) as llm:
        assert llm.info["architecture"] == FAMILY_MODELS[name].family
        assert_parity(llm, name)
        assert_parity_after_reuse(llm, name)
    with anywarp.LLM(random_model(name), device, dtype, max_num_seqs=2, max_num_batched_tokens=37) as llm:
        assert median_error(llm.logits(FAMILY_MODELS[name].tokens())[37:], LOGITS[name][37:]) < bound_of(llm, name)


@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
@pytest.mark.parametrize("name", ["qwen3_5", "mistral"])
def test_a_batch_that_is_preempted_gives_the_answers_of_each_alone(random_model, name, device):
    prompts = [FAMILY_MODELS[name].tokens()[:length] for length in (1, 9, 40, 70)]
    page_bytes = 32 * 2 * 4 * {"qwen3_5": 32, "mistral": 2 * 2 * 32}[name]
    tight = {"max_model_len": 160, "max_num_batched_tokens": 48, "kv_cache_memory_bytes": 5 * page_bytes}
    with anywarp.LLM(random_model(name), device, "float32", max_num_seqs=4, **tight) as llm:
        replies = llm.generate(prompts, max_tokens=80, **GREEDY)
        assert llm.stats()["preemptions"] > 0
        for prompt, reply in zip(prompts, replies, strict=True):
            logits = llm.logits(prompt + reply.token_ids[:-1])[-80:]
            assert (logits.max(axis=1) - logits[range(80), reply.token_ids]).max() < 1e-3


def test_the_cache_of_a_window_does_not_grow_with_the_context(tmp_path):
    model = FAMILY_MODELS["mistral"]
    folder = dataclasses.replace(model, settings=model.settings | {"max_position_embeddings": 1 << 20}).write(tmp_path)
    with anywarp.LLM(folder, "cpu", "float32", max_num_seqs=1, max_num_batched_tokens=64) as llm:
        assert llm.info["placement"]["device"]["cache_bytes"] == 4 * 32 * 2 * 2 * 2 * 32 * 4  # four pages
        # Two layers reach 40 tokens back, and attention depends only on distances.
        logits = llm.logits([5] * 2000 + model.tokens())
        assert median_error(logits[-70:], LOGITS["mistral"][-70:]) < 1e-3


def test_windowed_layers_give_pages_up_beside_global_ones():
    shape = Path(__file__).parents[2] / "bench/shapes/gemma-3-1b-it.json"
    flags = ("--gpu-memory=24", "--host-memory=64", "--max-model-len=32768", "--max-num-seqs=1", "--json")
    plan = json.loads(anywarp_cli("plan", shape, *flags).stdout)
    full_pages = 32768 * 26 * 2 * 256 * 2
    assert plan["cache_tokens"] >= 32768
    assert plan["placement"]["device"]["cache_bytes"] < full_pages / 3


@pytest.mark.parametrize("device", ["sim:gfx928", on_card(CARD)])
@pytest.mark.parametrize("name", ["qwen3_5_moe", "glm4_moe", "mixtral"])
def test_with_the_experts_on_the_host(random_model, name, device):
    with anywarp.LLM(random_model(name), device, experts="cpu", **SMALL) as llm:
        assert llm.info["placement"]["device"]["experts"] == 0 < llm.info["placement"]["host"]["experts"]
        assert_parity(llm, name)
        assert_parity_after_reuse(llm, name)


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("qwen3_5", as_published),
        ("qwen3_5_moe", as_published),
        ("glm", as_chatglm),
        ("gemma3", as_multimodal_gemma),
        ("mixtral", as_stacked),
    ],
)
def test_published_layouts(tmp_path, name, layout):
    config, tensors = layout(FAMILY_MODELS[name])
    (tmp_path / "modeling_chatglm.py").write_text("raise SystemExit('it was run')")
    with anywarp.LLM(write_checkpoint(tmp_path, config, tensors), "cpu", "float32") as llm:
        assert_parity(llm, name)
    with pytest.raises(anywarp.BadModelError, match=r"audio\.weight"):
        anywarp.LLM(write_checkpoint(tmp_path, config, tensors | {"audio.weight": np.ones(2, np.float32)}), "cpu")


@pytest.mark.parametrize("spelling", [dict, with_usual_names])
@pytest.mark.parametrize("stacked", [False, True])
def test_a_mixtral_and_its_adapter_may_each_have_either_spelling(tmp_path, stacked, spelling):
    model = FAMILY_MODELS["mixtral"]
    base = write_checkpoint(tmp_path / "base", *as_stacked(model)) if stacked else model.write(tmp_path / "base")
    merged = write_adapter(tmp_path / "a", spelling(model.tensors()), ("gate", "w1", "w2", "gate_proj", "down_proj"))
    with anywarp.LLM(write_checkpoint(tmp_path / "merged", model.config(), merged, "F32"), "cpu", "float32") as llm:
        expected = llm.logits(model.tokens())
    with anywarp.LLM(base, "cpu", "float32", lora=tmp_path / "a") as llm:
        assert median_error(llm.logits(model.tokens()), expected) < 1e-4
    assert median_error(expected, LOGITS["mixtral"]) > 0.02


def test_absent_keys_of_mixtral_have_the_defaults_of_transformers(tmp_path):
    defaults = {"num_local_experts": 8, "num_experts_per_tok": 2, "rms_norm_eps": 1e-5, "rope_theta": 1e6}
    model = FAMILY_MODELS["mixtral"]
    model = dataclasses.replace(model, settings=model.settings | defaults)
    with anywarp.LLM(model.write(tmp_path), "cpu", "float32") as llm:
        expected = llm.logits(model.tokens())
    (tmp_path / "config.json").write_text(json.dumps({k: v for k, v in model.config().items() if k not in defaults}))
    with anywarp.LLM(tmp_path, "cpu", "float32") as llm:
        assert np.array_equal(llm.logits(model.tokens()), expected)


def converted(family):
    return Path(__file__).with_name("llama_cpp") / f"{family}-BF16.gguf"


def requantised(source, path, arrange=lambda name, values: {name: values}):
    """The file with its BF16 matrices as Q8_0. `arrange` gives the tensors to write in place of each."""
    reader = gguf.GGUFReader(source)
    out = gguf.GGUFWriter(path, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            out.add_key_value(key, field.contents(), *field.types)
    for tensor in reader.tensors:
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.tensor_type.name == "BF16" else "F32"]
        for name, values in arrange(tensor.name, gguf.quants.dequantize(tensor.data, tensor.tensor_type)).items():
            out.add_tensor(name, gguf.quants.quantize(values, kind), raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path


@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
@pytest.mark.parametrize("family", CONVERTED)
def test_files_of_the_llama_cpp_converter(tmp_path, family, device):
    name = family.removeprefix("chat")
    with anywarp.LLM(converted(family), device, "float32", **SMALL) as llm:
        assert llm.info["architecture"] == family
        assert_parity(llm, name)
    with anywarp.LLM(requantised(converted(family), tmp_path / "m.gguf"), device, **SMALL) as llm:
        assert llm.info["quantization"] == "Q8_0"
        assert_parity(llm, name, QUANTISED_BOUND)


def test_an_early_mixtral_file_with_a_tensor_for_each_expert_is_refused(tmp_path):
    def unstack(name, values):
        if "_exps" not in name:
            return {name: values}
        return {name.replace("_exps", f".{expert}"): matrix for expert, matrix in enumerate(values)}

    with pytest.raises(anywarp.UnsupportedError, match=r"a tensor for each expert.*convert the model again"):
        anywarp.LLM(requantised(converted("mixtral"), tmp_path / "m.gguf", unstack), "cpu")


def test_a_window_survives_writing_as_gguf(random_model, tmp_path):
    anywarp_cli("quantize", random_model("mistral"), tmp_path / "m.gguf", "--type", "Q8_0")
    with anywarp.LLM(tmp_path / "m.gguf", "cpu") as llm:
        assert_parity(llm, "mistral", QUANTISED_BOUND)


@pytest.mark.parametrize("name", [name for name in FAMILY_MODELS if "-" not in name])
def test_quantising_at_load(random_model, name):
    with anywarp.LLM(random_model(name), "cpu", quantize="Q8_0") as llm:
        assert llm.info["quantization"] == "Q8_0"
        assert_parity(llm, name, QUANTISED_BOUND)


@pytest.mark.parametrize("packing", [Fp8((32, 32)), Awq(group=32), Gptq(group=32, order="shared")], ids=repr)
@pytest.mark.parametrize("name", ["qwen3_5_moe", "glm4", "glm4_moe", "mistral", "mixtral"])
def test_quantised_safetensors_give_the_logits_of_their_unpacked_weights(tmp_path, name, packing):
    model = FAMILY_MODELS[name]
    config, tensors, weights = quantize(model, {r"(_proj(_qkv|_z)?|\.w[123])\.weight": packing})
    with anywarp.LLM(write_checkpoint(tmp_path / "dense", model.config(), weights, "F32"), "cpu") as llm:
        expected = llm.logits(model.tokens())
    with anywarp.LLM(write_folder(tmp_path / "packed", config, tensors), "cpu") as llm:
        assert median_error(llm.logits(model.tokens(), 100), expected) < QUANTISED_BOUND


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("glm", {"model_type": "mamba"}, "mamba.*chatglm.*glm4_moe.*mistral.*qwen3_5"),
        ("qwen3_5", {"linear_key_head_dim": 24}, "linear_key_head_dim"),
        ("qwen3_5", {"linear_num_value_heads": 3}, "linear_num_value_heads"),
        ("qwen3_5", {"linear_conv_kernel_dim": 9}, "linear_conv_kernel_dim"),
        ("qwen3_5", {"layer_types": ["sliding_attention"] * 3}, "layer_types"),
        ("qwen3_5", {"layer_types": ["full_attention"]}, "layer_types"),
        ("qwen3_5", {"attn_output_gate": False}, "attn_output_gate"),
        ("glm", {"partial_rotary_factor": 0.2}, "partial_rotary_factor"),
        ("mistral", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("mistral", {"sliding_window": -1}, "sliding_window"),
        ("mistral", {"layer_types": ["sliding_attention", "chunked_attention"]}, "layer_types"),
        ("mixtral", {"num_experts_per_tok": 5}, "num_experts_per_tok"),
        ("mixtral", {"num_local_experts": 0}, "num_local_experts"),
        ("mixtral", {"hidden_act": "gelu"}, "hidden_act"),
        ("mixtral", {"layer_types": ["sliding_attention", "full_attention"]}, "layer_types"),
        ("gemma3", {"final_logit_softcapping": 30}, "final_logit_softcapping"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3", {"hidden_activation": "silu"}, "hidden_activation"),
        ("glm", {"model_type": "chatglm", "position_encoding_2d": True}, "first ChatGLM"),
        ("glm", {"model_type": "chatglm", "quantization_bit": 4}, "quantization_bit"),
        ("glm", {"model_type": "chatglm", "vision_config": {}}, "GLM-4V"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(tmp_path, name, change, named):
    model = FAMILY_MODELS[name]
    (model.write(tmp_path) / "config.json").write_text(json.dumps(model.config() | change))
    with pytest.raises((anywarp.BadModelError, anywarp.UnsupportedError), match=named):
        anywarp.LLM(tmp_path, "cpu")
