"""GGUF files whose experts have 1 to 4 bits give the logits of their unpacked weights, wherever they run."""

import dataclasses

import pytest

import anywarp
from support.devices import CARD, FULL, on_card
from support.mixture_gguf import write_mixture_gguf
from support.mixture_models import MIXTURE_MODELS, median_error
from support.quantized_gguf import random_experts

_QWEN = MIXTURE_MODELS["qwen3_moe"]
_SIZES = {"hidden_size": 256, "moe_intermediate_size": 512, "num_hidden_layers": 2, "num_experts": 4}
MODEL = dataclasses.replace(_QWEN, settings=_QWEN.settings | _SIZES | {"num_experts_per_tok": 2})
PLACES = {
    "whole": {},
    "ranks": {"tensor_parallel_size": 2},
    "host": {"experts": "cpu"},  # and streamed to the card for the prompt
}


def cases():
    for types in (("IQ2_XS", "IQ3_XXS"), ("NVFP4", "NVFP4"), ("IQ1_M", "Q2_0")):
        yield *types, "cpu", "whole"
        yield *types, "cpu,cpu", "ranks"
        for place in ("whole", "host"):
            yield on_card(*types, CARD, place)
            if FULL:
                yield *types, "sim:gfx928", place


@pytest.mark.parametrize(("gate_up", "down", "device", "place"), list(cases()))
def test_experts(tmp_path, monkeypatch, gate_up, down, device, place):
    monkeypatch.setenv("ANYWARP_STREAM_EXPERTS", "always")
    dense = write_mixture_gguf(MODEL, tmp_path / "dense.gguf", add_experts=random_experts(gate_up, down, unpacked=True))
    packed = write_mixture_gguf(MODEL, tmp_path / "packed.gguf", add_experts=random_experts(gate_up, down))
    with anywarp.LLM(dense, "cpu") as llm:
        expected = llm.logits(MODEL.tokens())
    with anywarp.LLM(packed, device, "float32", max_num_seqs=1, max_model_len=160, **PLACES[place]) as llm:
        logits = llm.logits(MODEL.tokens(), 66)
        assert llm.info["weight_bytes"] < 1.1 * packed.stat().st_size
    for rows in (slice(66), slice(66, None)):
        assert median_error(logits[rows], expected[rows]) < 0.02
