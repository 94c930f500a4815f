"""Tuning as users meet it. The search itself is tested in tests/cpp/runtime/tune_test.cpp."""

import dataclasses

import numpy as np
import pytest

import anywarp
from support.commands import anywarp_cli
from support.devices import CARD, FULL, on_card
from support.random_models import RANDOM_MODELS


@pytest.mark.parametrize("variable", ["ANYWARP_TUNE", "ANYWARP_TUNE_FROM"])
def test_a_wrong_setting_is_refused(random_model, monkeypatch, variable):
    monkeypatch.setenv(variable, "fast")
    with pytest.raises(anywarp.InvalidArgumentError, match=f"{variable} is 'fast'. Choose from"):
        anywarp.LLM(random_model("llama"), "cpu")


ONLY_IN_FULL = pytest.mark.skipif(not FULL, reason="run `make test-full`")


@pytest.mark.parametrize("device", [pytest.param("sim:gfx906", marks=ONLY_IN_FULL), on_card(CARD)])
def test_a_tuned_model_computes_the_same_and_is_not_tuned_again(tmp_path, monkeypatch, device):
    monkeypatch.setenv("ANYWARP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("ANYWARP_TUNE", "full")
    model = dataclasses.replace(RANDOM_MODELS["llama"], intermediate=512)
    folder, tokens, shares = model.write(tmp_path / "model"), model.tokens()[:6], []
    sizes = {"dtype": "float32", "max_num_seqs": 1, "max_num_batched_tokens": 1, "speculative": "off"}
    with anywarp.LLM(folder, device, progress=lambda done, total: shares.append(done / total), **sizes) as llm:
        ours = llm.logits(tokens)
    assert shares == sorted(shares)
    assert shares[-1] == 1
    with anywarp.LLM(folder, "cpu", **sizes) as llm:
        assert np.linalg.norm(ours - llm.logits(tokens)) < 1e-3 * np.linalg.norm(ours)

    flags = [f"--{name.replace('_', '-')}={value}" for name, value in sizes.items()]
    assert " us, with " not in anywarp_cli("tune", folder, "--device", device, *flags).stderr
    monkeypatch.setenv("ANYWARP_TUNE_FROM", "poor")
    assert " us, with matvec" in anywarp_cli("tune", folder, "--device", device, *flags).stderr
