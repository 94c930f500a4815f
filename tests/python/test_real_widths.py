"""DeepSeek-V3's first four layers at their real widths, on a card against the CPU.

It needs 18 GB in the temporary folder, as much RAM again, and a card of 24 GB. `pytest -s` shows the errors.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import anywarp
from support.devices import CARD, on_card
from support.mixture_models import median_error
from support.wide_deepseek import wide_tensors, write_wide_folder

CONFIG = json.loads((Path(__file__).parents[2] / "bench/shapes/DeepSeek-V3.json").read_text())
CONFIG["num_hidden_layers"] = 4
TOKENS = np.linspace(CONFIG["vocab_size"] - 1, 0, 86).astype(int).tolist()  # they use each expert at least twice
PROMPT = 80
SMALL = {"max_num_seqs": 1, "max_model_len": 128}
# transformers in bfloat16 is 0.015 from exact on the small V3 (mixture_errors.json), and here both sides round.
MEDIAN_BOUND = 0.03
# No route can flip, so every token counts. One wrong expert of its eight moves a token by about 0.3.
WORST_BOUND = 0.1
# Rounding to e4m3 moves a value by 2.7% on average, and the errors of about 20 products in a row add as squares.
FP8_BOUND = 0.027 * 20**0.5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with tempfile.TemporaryDirectory(dir=tmp_path_factory.getbasetemp()) as name:  # pytest would keep it
        yield write_wide_folder(Path(name), CONFIG, wide_tensors(CONFIG, TOKENS))


@pytest.fixture(scope="module")
def expected(folder):
    with anywarp.LLM(folder, "cpu", **SMALL) as llm:
        return llm.logits(TOKENS, PROMPT)


def load_or_skip(folder, device, experts):
    try:
        return anywarp.LLM(folder, device, experts=experts, **SMALL)
    except anywarp.OutOfMemoryError as error:
        pytest.skip(f"needs a card of 24 GB: {error}")


def token_errors(logits, expected):
    return np.linalg.norm(logits - expected, axis=1) / np.linalg.norm(expected, axis=1)


@pytest.mark.parametrize(("device", "experts"), [on_card(CARD, "gpu"), on_card(CARD, "cpu")])
def test_block_fp8_gives_the_logits_of_the_cpu(folder, expected, device, experts, monkeypatch):
    monkeypatch.setenv("ANYWARP_DISABLE", "matrix_fp8")
    start = time.monotonic()
    with load_or_skip(folder, device, experts) as llm:
        loaded = time.monotonic()
        on_device = llm.info["placement"]["device"]["experts"]
        logits = llm.logits(TOKENS, PROMPT)
    prompt, steps = median_error(logits[:PROMPT], expected[:PROMPT]), median_error(logits[PROMPT:], expected[PROMPT:])
    each = token_errors(logits, expected)
    print(
        f"\nexperts={experts}: median error {prompt:.4f} in the prompt and {steps:.4f} after it, "
        f"worst {each.max():.4f} at token {each.argmax()}; loaded in {loaded - start:.1f} s"
    )
    assert on_device == (CONFIG["n_routed_experts"] if experts == "gpu" else 0)
    assert prompt < MEDIAN_BOUND
    assert steps < MEDIAN_BOUND
    assert each.max() < WORST_BOUND


@pytest.mark.parametrize("device", [on_card(CARD)])
def test_fp8_activations_cost_only_their_rounding(folder, expected, device):
    with load_or_skip(folder, device, "gpu") as llm:
        logits = llm.logits(TOKENS, PROMPT)
    each = token_errors(logits, expected)
    print(f"\nmedian error {np.median(each):.4f}, worst {each.max():.4f}")
    assert np.median(each) < FP8_BOUND
    assert each.max() < FP8_BOUND + WORST_BOUND
