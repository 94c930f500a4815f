"""`anywarp plan` for several cards."""

import json
from pathlib import Path

import pytest

from support.commands import anywarp_cli

SHAPES = Path(__file__).parents[3] / "bench" / "shapes"
DENSE = (SHAPES / "Qwen3-8B.json", "--max-model-len=4096", "--host-memory=64")


def plan(*flags):
    return json.loads(anywarp_cli("plan", *flags, "--json").stdout)


def bytes_on(side):
    return sum(count for key, count in side.items() if key.endswith("_bytes"))


@pytest.mark.parametrize(
    ("memory", "link", "sizes"), [(24, "pcie", (1, 1, 4)), (12, "direct", (2, 1, 2)), (6.5, "host", (1, 4, 1))]
)
def test_the_split_suits_the_memory_and_the_link(memory, link, sizes):
    result = plan(*DENSE, "--gpus=4", "--gpu-memory", memory, "--link", link)
    assert tuple(result["proposal"][f"{kind}_parallel_size"] for kind in ("tensor", "pipeline", "data")) == sizes
    stages = result["stages"] or [result["placement"]]
    assert sum(stage["device"]["layers"] for stage in stages) == 36
    assert all(stage["host"] is None and bytes_on(stage["device"]) < memory * 2**30 for stage in stages)
    if result["stages"]:  # the first also has the embedding and the head
        assert stages[0]["device"]["layers"] < stages[1]["device"]["layers"]


def test_the_last_stage_gets_a_layer_for_the_head_and_the_mlp_that_it_lacks():
    result = plan(SHAPES / "SmolLM2-135M-Instruct.json", "-pp", 2, "--gpu-memory=8", "--host-memory=8")
    assert [stage["device"]["layers"] for stage in result["stages"]] == [14, 16]


def test_cards_that_are_too_small_even_together_leave_layers_to_the_host():
    shown = anywarp_cli("plan", *DENSE, "--gpus=2", "--gpu-memory=8", "--link=host").stdout
    assert "For 2 cards: --pipeline-parallel-size 2\n- Even all the cards do not hold 15.3 GiB of weights" in shown
    assert "On the host" in shown


def test_a_split_that_is_given_is_not_proposed():
    refusal = anywarp_cli("plan", *DENSE, "--gpus=2", "--gpu-memory=8", "-pp", 2, status=2)
    assert "--gpus chooses the split" in refusal.stderr
