"""The 8-bit caches in whole models: their size, their error, and a checkpoint's own scales."""

import numpy as np
import pytest

import anywarp
from support.checkpoint import write_checkpoint
from support.devices import CARD, on_card
from support.family_models import FAMILY_MODELS
from support.mixture_models import MIXTURE_MODELS, median_error
from support.random_models import RANDOM_MODELS

MODELS = RANDOM_MODELS | MIXTURE_MODELS | FAMILY_MODELS
SMALL = {"max_num_seqs": 2, "max_model_len": 160}
GREEDY = {"temperature": 0, "ignore_eos": True}
# A value's rounding is about 0.6% in int8 and 2.7% in fp8. These models' sharp attention magnifies that a few times.
BOUNDS = {"int8": 0.05, "fp8": 0.2}


def cases():
    for cache in BOUNDS:
        for name in ("qwen3-tied-with-head", "qwen2", "mistral", "qwen3_5", "deepseek_v3"):
            yield name, "cpu", cache
            yield on_card(name, CARD, cache)
    yield from (("qwen2", "sim:gfx928", "int8"), ("deepseek_v3", "sim:sm_90", "fp8"))


@pytest.mark.parametrize(("name", "device", "cache"), list(cases()))
def test_logits_stay_close_through_prompts_steps_and_reused_pages(random_model, name, device, cache):
    tokens = (2 * MODELS[name].tokens())[:70]
    with anywarp.LLM(random_model(name), "cpu", "float32", **SMALL) as exact:
        expected = exact.logits(tokens)
    with anywarp.LLM(random_model(name), device, kv_cache_dtype=cache, **SMALL) as llm:
        assert llm.info["kv_cache_dtype"] == cache
        assert median_error(llm.logits(tokens), expected) < BOUNDS[cache]
        assert median_error(llm.logits(tokens, 62)[62:], expected[62:]) < BOUNDS[cache]
        first, again = (llm.generate(tokens, max_tokens=1, logprobs=5, **GREEDY) for _ in range(2))
        assert again.cached_tokens >= 32
        assert again.logprobs[0].logprob == pytest.approx(first.logprobs[0].logprob, abs=0.1)


@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
@pytest.mark.parametrize("cache", ["int8", "fp8", "fp8_e4m3"])
@pytest.mark.parametrize("name", ["qwen2-yarn", "qwen3-tied-with-head"])  # heads of 64 and 128
def test_it_takes_at_most_56_percent(random_model, name, cache, device):
    def size(kind):
        with anywarp.LLM(random_model(name), device, "bfloat16", kv_cache_dtype=kind, **SMALL) as llm:
            return llm.info["cache_bytes"] / llm.info["cache_tokens"]

    assert size(cache) <= 0.56 * size("auto")


@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
@pytest.mark.parametrize("names", [("k_scale", "v_scale"), ("k_proj.k_scale", "v_proj.v_scale"), ("kv_scale",)])
def test_a_checkpoints_scales_are_used_for_their_own_format(tmp_path, names, device):
    model = RANDOM_MODELS["qwen2-yarn"]

    def error(scale, cache):
        scales = {f"model.layers.{i}.self_attn.{name}": np.full(1, scale, np.float32) for i in (0, 1) for name in names}
        folder = write_checkpoint(tmp_path, model.config(), model.tensors() | scales, "F32")
        with (
            anywarp.LLM(folder, "cpu", **SMALL) as exact,
            anywarp.LLM(folder, device, kv_cache_dtype=cache, **SMALL) as llm,
        ):
            return median_error(llm.logits(model.tokens(), 140), exact.logits(model.tokens()))

    assert error(8 / 448, "fp8") < BOUNDS["fp8"]
    assert error(0.1 / 448, "fp8") > 2 * BOUNDS["fp8"]  # such a scale clips nearly every value
    assert error(0.1 / 448, "int8") < BOUNDS["int8"]


def test_another_type_is_refused(random_model):
    with pytest.raises(anywarp.InvalidArgumentError, match=r"fp8_e5m2.*auto, fp8 or int8"):
        anywarp.LLM(random_model("qwen2"), "cpu", kv_cache_dtype="fp8_e5m2")
