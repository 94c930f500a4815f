"""Logits against those of transformers, stored by make_expected.py. With ANYWARP_TEST_SLICE, no network is needed."""

import dataclasses
import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import anywarp
from anywarp import system
from support import trained
from support.devices import ALL_PROFILES, CARD, COVERING_PROFILES, DTYPES, FULL, PROFILES, SIMULATORS, cpu_runs, on_card
from support.random_models import RANDOM_MODELS

LOGITS = np.load(trained.EXPECTED / "logits.npz")
ERRORS = trained.expected("errors")
GPU_FAST_PATHS = ["blas", "graphs", "matrix", "async_copy", "early_launch", "shuffle", "half", "all"]


def assert_parity(folder, name, tokens, device, dtype, columns=slice(None)):
    """Checks a whole prompt, then one whose last 24 tokens go through the cache."""
    reference = LOGITS[name]
    bound = 1e-3 if dtype == "float32" else 1.5 * ERRORS[name][dtype]
    with anywarp.LLM(folder, device=device, dtype=dtype, max_num_seqs=1) as llm:
        assert llm.info["dtype"] == dtype
        for prompt_count in (None, len(tokens) - 24):
            difference = llm.logits(tokens, prompt_count)[:, columns] - reference
            error = np.linalg.norm(difference) / np.linalg.norm(reference)
            assert error < bound, f"prompt_count={prompt_count}"
        # Measured alone, so that a sound prompt cannot dilute a fault in decoding. Fewer rows vary more.
        assert np.linalg.norm(difference[-24:]) / np.linalg.norm(reference[-24:]) < 1.5 * bound


def random_cases():
    for name, dtype in itertools.product(RANDOM_MODELS, DTYPES):
        yield name, "cpu", dtype
        yield on_card(name, CARD, dtype)
    # Each case compiles some twenty kernels, so the models take turns: every simulator runs bfloat16. Float16 where
    # overflow threatens is scaled outside the matrix unit, so the covering set needs it for each kind of product, and
    # not for each layout. Float32 never reaches a matrix unit, so it is needed only for each warp size.
    names = itertools.cycle(name for name in RANDOM_MODELS if name != "llama-overflow")
    for simulator in SIMULATORS:
        if ALL_PROFILES or simulator in ("sim:sm_90", "sim:gfx928", "sim:gfx906", "sim:mp_22"):
            yield "llama-overflow", simulator, "float16"
        for dtype in DTYPES if FULL and simulator in COVERING_PROFILES else ["bfloat16"]:
            yield next(names), simulator, dtype
    if not FULL:
        yield from ((next(names), simulator, "float32") for simulator in ("sim:sm_90", "sim:gfx928"))


@pytest.mark.parametrize(("name", "device", "dtype"), list(random_cases()))
def test_random_model(random_model, name, device, dtype):
    assert_parity(random_model(name), name, RANDOM_MODELS[name].tokens(), device, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", RANDOM_MODELS if FULL else ["qwen3", "llama-biases", "llama-overflow"])
@pytest.mark.parametrize("isa", ["portable", "avx2", "avx512", "avx512_bf16", "amx"])
def test_cpu_instruction_set(random_model, monkeypatch, isa, name, dtype):
    if not cpu_runs(isa):
        pytest.skip(f"this processor lacks {isa}")
    monkeypatch.setenv("ANYWARP_CPU_ISA", isa)
    assert_parity(random_model(name), name, RANDOM_MODELS[name].tokens(), "cpu", dtype)


def disabled_cases():
    for name, disabled, dtype in itertools.product(["qwen2-yarn", "llama-overflow"], GPU_FAST_PATHS, DTYPES):
        yield on_card(name, disabled, CARD, dtype)
    yield "qwen2-yarn", "all", "sim:sm_90", "bfloat16"
    yield "llama-overflow", "all", "sim:gfx928", "float16"
    if FULL:
        for disabled in GPU_FAST_PATHS:
            yield "llama-overflow", disabled, "sim:sm_90", "float16"
            if disabled not in ("async_copy", "early_launch"):  # which it never has
                yield "qwen2-yarn", disabled, "sim:gfx928", "bfloat16"


@pytest.mark.parametrize(("name", "disabled", "device", "dtype"), list(disabled_cases()))
def test_without_fast_paths(random_model, monkeypatch, name, disabled, device, dtype):
    monkeypatch.setenv("ANYWARP_DISABLE", disabled)
    assert_parity(random_model(name), name, RANDOM_MODELS[name].tokens(), device, dtype)


def test_the_tests_know_every_profile():
    assert sorted(PROFILES) == sorted(system.survey()["simulators"])


def test_untied_model_without_its_output_matrix_is_refused(tmp_path):
    folder = dataclasses.replace(RANDOM_MODELS["llama"], has_lm_head=False).write(tmp_path)
    with pytest.raises(anywarp.BadModelError, match="lm_head"):
        anywarp.LLM(folder, device="cpu")


@pytest.fixture(scope="module")
def trained_slice(request, tmp_path_factory):
    """The slice's folder, and its text in the slice's own ids."""
    text_ids = trained.expected("trained")["slice_text_ids"]
    tokens = np.searchsorted(trained.slice_rows(text_ids), text_ids).tolist()
    if folder := os.environ.get("ANYWARP_TEST_SLICE"):
        return Path(folder), tokens
    return trained.write_slice(
        request.getfixturevalue("trained_model"), tmp_path_factory.mktemp("slice"), text_ids
    ), tokens


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("device", ["cpu", on_card(CARD), *(["sim:sm_90", "sim:gfx928"] if FULL else [])])
def test_slice_of_trained_model(trained_slice, device, dtype):
    folder, tokens = trained_slice
    assert_parity(folder, "slice", tokens, device, dtype, trained.SLICE_COLUMNS)
