"""Requests of mixed lengths and arrival times against each one alone, with a cache too small for them all."""

import random

import numpy as np
import pytest

import anywarp
from support.devices import CARD, on_card
from support.random_models import LAYERS, RANDOM_MODELS

MODEL = RANDOM_MODELS["qwen3"]
PAGE_ELEMENTS = LAYERS * MODEL.kv_heads * 2 * 48 * 32  # heads are padded to 48


@pytest.mark.parametrize(("device", "count"), [("cpu", 40), ("sim:gfx928", 8), on_card(CARD, 40)])
def test_tokens_do_not_depend_on_other_traffic_except_at_near_ties(random_model, device, count):
    rng = random.Random(0)
    options = {"max_num_seqs": 4, "max_num_batched_tokens": 48, "kv_cache_memory_bytes": 5 * 2 * PAGE_ELEMENTS}
    # The first two cannot both end in five pages.
    sizes = [(60, 16), (62, 16)] + [(rng.choice([1, 7, 31, 70]), rng.randint(1, 12)) for _ in range(count - 2)]
    prompts = [rng.choices(range(MODEL.vocab), k=length) for length, _ in sizes]
    greedy = {"temperature": 0, "ignore_eos": True}
    folder = random_model(MODEL.name)
    with anywarp.LLM(folder, device, "bfloat16", **options) as llm, anywarp.LLM(folder, "cpu", "float32") as exact:
        alone = [llm.generate(p, max_tokens=n, **greedy).token_ids for p, (_, n) in zip(prompts, sizes, strict=True)]
        for _ in range(50):  # a busy machine may let each request end before the next is sent
            streams = []
            for prompt, (_, new_tokens) in zip(prompts, sizes, strict=True):
                streams.append(llm.stream(prompt, max_tokens=new_tokens, **greedy))
                if len(streams) > 2 and rng.random() < 0.3:
                    next(rng.choice(streams), None)
            together = [stream.wait().token_ids for stream in streams]
            if llm.stats()["preemptions"]:
                break
        assert llm.stats()["preemptions"] > 0

        for prompt, own, batched in zip(prompts, alone, together, strict=True):
            if batched != own:
                at = next(i for i, (a, b) in enumerate(zip(own, batched, strict=True)) if a != b)
                logits, rough = (model.logits(prompt + own[:at])[-1] for model in (exact, llm))
                assert abs(logits[own[at]] - logits[batched[at]]) < 4 * np.sqrt(np.mean((rough - logits) ** 2))


@pytest.mark.parametrize("device", ["sim:gfx906", on_card(CARD)])
def test_a_crowd_that_is_padded_to_a_graph_draws_what_it_does_without_graphs(random_model, monkeypatch, device):
    """In float32, and with a penalty, which a token that is drawn twice would change."""
    options = {"max_num_seqs": 80, "max_num_batched_tokens": 80, "max_model_len": 32, "speculative": "off"}
    answers = []
    for disabled in ("blas", "blas,graphs"):
        monkeypatch.setenv("ANYWARP_DISABLE", disabled)
        with anywarp.LLM(random_model("llama"), device, "float32", **options) as llm:
            settings = {
                "max_tokens": 30 if device == CARD else 4,
                "temperature": 0,
                "frequency_penalty": -0.5,
                "ignore_eos": True,
            }
            answers.append([answer.token_ids for answer in llm.generate([[n] for n in range(70)], **settings)])
    assert answers[0] == answers[1]
