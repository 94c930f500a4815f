"""LoRA adapters, beside the weights or by `lora=`, against the same change made to the weights in NumPy."""

import json

import numpy as np
import pytest

import anywarp
from support.checkpoint import write_checkpoint
from support.commands import anywarp_cli
from support.family_models import FAMILY_MODELS
from support.mixture_models import MIXTURE_MODELS
from support.quantized_safetensors import Gptq, quantize, write_folder
from support.quantizing import distance
from support.random_models import RANDOM_MODELS, RandomModel

BLOCKS = RandomModel("llama", 64, 96, 4, 2, 16, 50, 30)  # of widths that can be quantised and split
RANK = 4


def write_adapter(folder, weights, modules, settings=None, **more):
    """Writes an adapter of those modules, and returns the weights with it merged. `more` are tensors saved whole."""
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": 6} | (settings or {})
    random, tensors, merged = np.random.default_rng(0), dict(more), weights | more
    for name, weight in weights.items():
        module = name.removesuffix(".weight")
        if not module.endswith(modules):
            continue
        left, right = (random.normal(0, 0.15, shape) for shape in ((len(weight), RANK), (RANK, weight.shape[1])))
        alpha = next((a for end, a in config.get("alpha_pattern", {}).items() if module.endswith(end)), 6)
        merged[name] = weight + alpha / RANK ** (0.5 if config.get("use_rslora") else 1) * left @ right
        if "embed" in module:
            tensors |= {f"{module}.lora_embedding_A": left.T, f"{module}.lora_embedding_B": right.T}
        else:
            tensors |= {f"{module}.lora_A.weight": right, f"{module}.lora_B.weight": left}
        if config.get("use_dora"):
            tensors[f"{module}.lora_magnitude_vector"] = lengths = random.uniform(0.5, 1.5, len(weight))
            merged[name] *= (lengths / np.linalg.norm(merged[name], axis=1))[:, None]
    saved = write_checkpoint(folder / "saved", config, {f"base_model.model.{n}": t for n, t in tensors.items()}, "F32")
    (saved / "config.json").rename(folder / "adapter_config.json")
    (saved / "model.safetensors").rename(folder / "adapter_model.safetensors")
    return merged


def logits(folder, model, **options):
    with anywarp.LLM(folder, "cpu", "float32", max_model_len=160, **options) as llm:
        return llm.logits(model.tokens())


def merged_logits(tmp_path, model, merged):
    return logits(write_checkpoint(tmp_path / "merged", model.config(), merged, "F32"), model)


@pytest.mark.parametrize(
    ("model", "modules", "settings"),
    [
        (RANDOM_MODELS["qwen2"], ("_proj",), {}),
        (
            RANDOM_MODELS["qwen3"],
            ("q_proj", "down_proj"),
            {"use_rslora": True, "alpha_pattern": {"1.mlp.down_proj": 1}},
        ),
        (RANDOM_MODELS["llama"], ("v_proj", "lm_head"), {"use_dora": True}),
        (FAMILY_MODELS["glm4"], ("gate_up_proj",), {}),
        (FAMILY_MODELS["qwen3_5"], ("in_proj_qkv", "out_proj"), {}),
        (MIXTURE_MODELS["deepseek_v3"], ("kv_b_proj", "2.up_proj"), {}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_beside_the_weights_and_by_keyword(tmp_path, model, modules, settings):
    base, adapter = model.write(tmp_path / "base"), tmp_path / "adapter"
    expected = merged_logits(tmp_path, model, write_adapter(adapter, model.tensors(), modules, settings))
    assert distance(logits(base, model), expected) > 0.02
    assert distance(logits(base, model, lora=adapter), expected) < 1e-4
    model.write(adapter)
    assert distance(logits(adapter, model), expected) < 1e-4
    assert distance(logits(adapter, model, lora=adapter), expected) < 1e-4  # and not merged twice


def test_a_tied_output_does_not_follow_the_embedding_and_whole_modules_replace_theirs(tmp_path):
    model = RANDOM_MODELS["qwen2-tied"]
    weights = model.tensors()
    norm = {"model.norm.weight": 2 - weights["model.norm.weight"]}
    merged = write_adapter(tmp_path, weights, ("embed_tokens",), **norm)
    expected = merged_logits(tmp_path, model, merged | {"lm_head.weight": weights["model.embed_tokens.weight"]})
    assert distance(logits(model.write(tmp_path), model), expected) < 1e-4


def test_on_quantised_weights_among_ranks_and_into_a_gguf_file(tmp_path):
    config, tensors, weights = quantize(BLOCKS, {r"_proj\.weight": Gptq(group=32)})
    expected = merged_logits(tmp_path, BLOCKS, write_adapter(tmp_path / "a", weights, ("_proj",)))
    packed = write_folder(tmp_path / "packed", config, tensors)
    assert distance(logits(packed, BLOCKS, lora=tmp_path / "a", tensor_parallel_size=2), expected) < 1e-4

    expected = merged_logits(tmp_path, BLOCKS, write_adapter(tmp_path / "b", BLOCKS.tensors(), ("q_proj", "k_proj")))
    anywarp_cli("quantize", BLOCKS.write(tmp_path / "base"), tmp_path / "base.gguf", "--type", "Q8_0")
    anywarp_cli("quantize", BLOCKS.write(tmp_path / "b"), tmp_path / "merged.gguf", "--type", "Q8_0")
    assert distance(logits(tmp_path / "base.gguf", BLOCKS), expected) > 0.2
    assert distance(logits(tmp_path / "base.gguf", BLOCKS, lora=tmp_path / "b"), expected) < 0.06
    assert distance(logits(tmp_path / "merged.gguf", BLOCKS), expected) < 0.06


@pytest.mark.parametrize(
    "setting",
    [
        {"peft_type": "IA3"},
        {"init_lora_weights": "pissa_niter_4"},
        {"layer_replication": [[0, 2]]},
        {"alora_invocation_tokens": [3]},
        {"alpha_pattern": {".*_proj": 2}},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_other_kinds_of_adapter_are_refused_by_name(tmp_path, setting):
    write_adapter(BLOCKS.write(tmp_path), BLOCKS.tensors(), ("q_proj",), setting)
    with pytest.raises(anywarp.UnsupportedError, match=f"{next(iter(setting))}.*merge_and_unload"):
        logits(tmp_path, BLOCKS)


def test_an_adapter_that_is_incomplete_or_for_another_model_is_refused(tmp_path):
    base = BLOCKS.write(tmp_path / "base")
    for weights, why in [
        (RANDOM_MODELS["llama"].tensors(), r"has shape \[4, 72\]"),
        ({"model.layers.7.self_attn.q_proj.weight": np.ones((64, 64))}, "has no place"),
    ]:
        write_adapter(tmp_path / "adapter", weights, ("q_proj",))
        with pytest.raises(anywarp.BadModelError, match=why):
            logits(base, BLOCKS, lora=tmp_path / "adapter")
    (base / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"}))
    with pytest.raises(anywarp.BadModelError, match=r"no adapter_model\.safetensors"):
        logits(base, BLOCKS)


def test_an_adapter_without_tensors_is_refused(tmp_path):
    """Sharded training can save such a file. The base model would answer in its place, and nobody would know."""
    write_adapter(tmp_path / "adapter", {}, ())
    with pytest.raises(anywarp.BadModelError, match=r"adapter_model\.safetensors holds no tensors.*Save the adapter"):
        logits(BLOCKS.write(tmp_path / "base"), BLOCKS, lora=tmp_path / "adapter")
