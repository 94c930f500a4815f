"""Where a model goes when its card is too small, and `anywarp plan`."""

import json
import logging
from pathlib import Path

import numpy as np
import pytest

import anywarp
from support.commands import anywarp_cli
from support.devices import CARD, on_card
from support.placing import utilization_for
from support.random_models import RANDOM_MODELS

SHAPES = Path(__file__).parents[2] / "bench" / "shapes"
GIB = 2**30


def plan(shape, gpu, host, *flags, status=0):
    result = anywarp_cli(
        "plan", SHAPES / f"{shape}.json", "--gpu-memory", gpu, "--host-memory", host, *flags, status=status
    )
    return json.loads(result.stdout) if "--json" in flags and status == 0 else result.stdout + result.stderr


def total(side):
    return sum(count for key, count in side.items() if key.endswith("_bytes"))


def test_deepseek_v3_fills_a_24_gib_card_and_the_manual_shows_that_plan():
    result = plan("DeepSeek-V3", 24, 512, "--quantize=Q4_K_M", "--json")
    card, host = result["placement"].values()
    assert round(result["parameters"] / 1e9) == 671
    assert (card["layers"], host["layers"], card["experts"] + host["experts"]) == (61, 0, 58 * 256)
    assert 0 <= 0.9 * 24 * GIB - total(card) - GIB / 4 < 2 * card["expert_bytes"] / card["experts"]
    assert card["cache_bytes"] == result["cache_tokens"] * 61 * 576 * 2
    table = plan("DeepSeek-V3", 24, 512, "--quantize=Q4_K_M", "--threads=32", "--max-model-len=32768")
    assert table in (SHAPES.parents[1] / "docs" / "experts.md").read_text()


def test_recurrent_states_do_not_crowd_a_model_off_a_small_card():
    def host_side(*flags):
        return plan("Qwen3.5-9B", 10, 64, "--quantize=Q4_K_M", "--json", *flags)["placement"]["host"]

    assert host_side() is None
    assert host_side("--max-num-seqs=64")["layers"] > 0


def test_experts_go_where_they_are_told():
    def on_card_and_host(gpu, *flags):
        sides = plan("Qwen3-30B-A3B", gpu, 64, "--quantize=Q4_K_M", "--max-model-len=8192", "--json", *flags)[
            "placement"
        ]
        return sides["device"], sides["host"]

    assert on_card_and_host(80)[1] is None
    card, host = on_card_and_host(80, "--experts=cpu")
    assert (card["experts"], host["experts"]) == (0, 48 * 128)
    assert total(card) < 3 * GIB
    assert "smaller model" in plan("Qwen3-30B-A3B", 8, 64, "--experts=gpu", status=1)


def test_experts_that_have_no_room_stay_in_the_files_and_the_plan_says_what_that_costs():
    result = plan("Qwen3-30B-A3B", 8, 64, "--host-memory-bytes", 32 * GIB, "--json")
    card, host, files = *result["placement"].values(), result["in_files"]
    assert card["experts"] + host["experts"] + files["experts"] == 48 * 128
    assert 0 <= 32 * GIB - total(host) - GIB / 4 < 3 * host["expert_bytes"] / host["experts"]
    assert files["bytes_per_token"] == files["expert_bytes"] * 8 // 128
    text = plan("DeepSeek-V3", 24, 256, "--quantize=Q4_K_M", "--threads=32", "--max-model-len=32768")
    assert (
        text[text.index("In all") : text.index("warning:")] in (SHAPES.parents[1] / "docs" / "experts.md").read_text()
    )


def test_what_cannot_fit_says_what_would():
    message = plan("Qwen3-8B", 8, 4, status=1)
    assert "--quantize Q4_K_M" in message
    missing = float(message.split("would fit with ")[1].split(" GiB")[0])
    assert plan("Qwen3-8B", 8, 4.1 + missing, "--json")["placement"]["host"]


@pytest.mark.parametrize("device", ["sim:gfx928", on_card(CARD)])
def test_a_dense_model_keeps_its_last_layers_on_the_cpu(random_model, device, caplog):
    folder, tokens = random_model("qwen3"), RANDOM_MODELS["qwen3"].tokens()
    options = {"dtype": "float32", "max_num_seqs": 2, "max_model_len": 64}
    prompts, greedy = [tokens[:33], tokens[:2]], {"max_tokens": 4, "temperature": 0, "ignore_eos": True}
    with anywarp.LLM(folder, device, **options) as whole:
        share = utilization_for(whole, lambda _: -whole.info["cache_bytes"])
    with anywarp.LLM(folder, "cpu", **options) as cpu, caplog.at_level(logging.WARNING):
        with anywarp.LLM(folder, device, gpu_memory_utilization=share, **options) as split:
            assert [side["layers"] for side in split.info["placement"].values()] == [1, 1]
            np.testing.assert_allclose(split.logits(tokens, 40), cpu.logits(tokens), atol=1e-3)
            answers = [[reply.token_ids for reply in llm.generate(prompts, **greedy)] for llm in (split, cpu)]
        assert answers[0] == answers[1]
        assert "room for 1 of the 2 layers" in caplog.text
    with pytest.raises(anywarp.OutOfMemoryError, match="--gpu-memory-utilization"):
        anywarp.LLM(folder, device, gpu_memory_utilization=share, experts="gpu", **options)


def test_the_plan_has_room_for_a_graph_of_each_batch_size_and_no_more():
    def scratch(sequences):
        result = plan("Qwen3-8B", 80, 64, "--json", "--max-model-len=64", f"--max-num-seqs={sequences}")
        return result["placement"]["device"]["scratch_bytes"]

    at_2, at_64, at_126 = map(scratch, (2, 64, 126))
    # Both steps add the same for the sampler, and only the first adds graphs: 62, of at least 5 launches a layer.
    assert (at_64 - at_2) - (at_126 - at_64) > 62 * 36 * 5 * 4096
