"""Draft heads and assistants against transformers' logits, and a trained head whose drafts are accepted."""

import dataclasses
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import anywarp
from anywarp import _capi
from support import draft_heads as heads
from support import trained
from support.checkpoint import write_checkpoint
from support.commands import anywarp_cli
from support.devices import CARD, FULL, on_card
from support.mixture_gguf import write_mixture_gguf

LOGITS = np.load(trained.EXPECTED / "draft_logits.npz")
TOOL = _capi.library_path().with_name("anywarp_draft_logits")
TRAINED = trained.EXPECTED / "trained_head"
SMALL = {"max_num_seqs": 2, "max_model_len": 160, "threads": 1}
BOUNDS = {"float32": 1e-3, "bfloat16": 0.08}  # a wrong input or norm gives errors near 1


def draft_logits(model, path, speculative, device="cpu", dtype="float32"):
    """By the step's place in the answer and the draft's number."""
    if not TOOL.exists():
        pytest.skip("needs anywarp_draft_logits, which is built with the C++ tests")
    run = [heads.SEED, heads.BANNED, heads.ANSWER_TOKENS, *model.tokens()[: heads.PROMPT_TOKENS]]
    result = subprocess.run([TOOL, path, speculative, device, dtype, *map(str, run)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    lines = [line.split() for line in result.stdout.splitlines()]
    return {(int(place) - heads.PROMPT_TOKENS, int(number)): np.array(rest, float) for place, number, *rest in lines}


def assert_agrees(logits, reference, dtype="float32", tokens=slice(None)):
    places = sorted({place for place, _ in logits})
    assert {1, heads.DRAFTS + 1} < set(np.diff(places))  # steps accepted none of their drafts, some, and all
    errors = [np.linalg.norm(row[tokens] - reference[at]) / np.linalg.norm(reference[at]) for at, row in logits.items()]
    assert (max(errors) if dtype == "float32" else np.median(errors)) < BOUNDS[dtype]


def mtp_cases():
    yield from ((name, "cpu", dtype) for name in heads.MTP_MODELS for dtype in BOUNDS)
    yield from (on_card(name, CARD, dtype) for name in heads.MTP_MODELS for dtype in BOUNDS)
    yield "qwen3_5", "sim:gfx928", "bfloat16"
    if FULL:
        yield from ((name, "sim:gfx906", "float32") for name in heads.MTP_MODELS)


@pytest.mark.parametrize(("name", "device", "dtype"), list(mtp_cases()))
def test_an_mtp_head(tmp_path, name, device, dtype):
    model = heads.MTP_MODELS[name]
    assert_agrees(
        draft_logits(model, heads.write_with_mtp(model, tmp_path), "auto", device, dtype), LOGITS[name], dtype
    )


def test_an_mtp_head_in_a_gguf_file(tmp_path):
    model = heads.MTP_MODELS["deepseek_v3"]
    path = write_mixture_gguf(model, tmp_path / "model.gguf", head=heads.mtp_tensors(model))
    assert_agrees(draft_logits(model, path, "auto"), LOGITS["deepseek_v3"])


@pytest.mark.parametrize("name", ["qwen3_5", "qwen3_5_moe"])
def test_an_mtp_head_that_llama_cpp_converted(tmp_path, name):
    """Its layer is a copy of the model's last, and its other tensors were ones."""
    model = heads.MTP_MODELS[name]
    config, tensors = model.config(), model.tensors()
    last = f"model.layers.{config['num_hidden_layers'] - 1}."
    head = {name: tensors.get(last + name, np.ones_like(tensor)) for name, tensor in heads.mtp_tensors(model).items()}
    folder = write_checkpoint(tmp_path, *heads.as_stored(config, tensors, head))
    converted = Path(__file__).parent / "llama_cpp" / f"{name}-BF16.gguf"
    assert_agrees(draft_logits(model, converted, "mtp"), draft_logits(model, folder, "mtp"))


@pytest.fixture(scope="module")
def eagle_target(tmp_path_factory):
    return heads.EAGLE_TARGET.write(tmp_path_factory.mktemp("target"))


@pytest.mark.parametrize("device", ["cpu", on_card(CARD), *(["sim:gfx906"] if FULL else [])])
@pytest.mark.parametrize("layout", heads.EAGLE_TAPS)
def test_an_eagle_head(eagle_target, tmp_path, layout, device):
    logits = draft_logits(heads.EAGLE_TARGET, eagle_target, heads.write_eagle(layout, tmp_path), device)
    tokens = heads.eagle_tokens(layout)
    assert_agrees(logits, LOGITS[layout], tokens=tokens)
    assert all((np.delete(row, tokens) < -1e20).all() for row in logits.values())


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_eagle_head_changes_no_answer(eagle_target, tmp_path, ranks):
    answers = []
    for speculative in ("off", heads.write_eagle("original", tmp_path)):
        with anywarp.LLM(eagle_target, "cpu", speculative=speculative, tensor_parallel_size=ranks, **SMALL) as llm:
            answers.append(
                [llm.generate([5, 6], max_tokens=90, temperature=t, seed=1, ignore_eos=True).token_ids for t in (0, 30)]
            )
            stats, kind = llm.stats(), llm.info["speculative"]
    assert answers[0] == answers[1]
    assert kind == "eagle3"
    assert 0 < stats["accepted_tokens"] < stats["draft_tokens"]


@pytest.mark.parametrize("device", [on_card(CARD), *(["sim:gfx906"] if FULL else [])])
@pytest.mark.parametrize("kind", ["ngram", "mtp", "draft_model", "eagle3"])
def test_on_a_gpu_no_kind_of_draft_changes_an_answer(eagle_target, tmp_path, kind, device):
    """In float32, where a near-tie is rare enough not to occur."""
    folder = heads.write_with_mtp(heads.MTP_MODELS["qwen3_5"], tmp_path) if kind == "mtp" else eagle_target
    source = heads.write_eagle("original", tmp_path) if kind == "eagle3" else folder if kind == "draft_model" else kind
    answers = []
    for options in ({"speculative": "off"}, {"speculative": source, "num_speculative_tokens": 3}):
        with anywarp.LLM(folder, device, "float32", **options, **SMALL) as llm:
            settings = {"max_tokens": 60, "seed": 1, "ignore_eos": True}
            answers.append([llm.generate([5, 6] * 4, temperature=t, **settings).token_ids for t in (0, 30)])
            stats, used = llm.stats(), llm.info["speculative"]
    assert answers[0] == answers[1]
    assert used == kind
    assert stats["draft_tokens"] > 0


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"hidden_size": 128}, "The model's is 64. Use a head that was trained for this model"),
        ({"vocab_size": 202}, "The model's is 101"),
        ({"num_hidden_layers": 2}, "must have one layer"),
        ({"norm_output": True}, "That variant of EAGLE is not supported"),
        ({"eagle_aux_hidden_state_layer_ids": [1, 2, 7]}, "eagle_aux_hidden_state_layer_ids"),
        ({"eagle_aux_hidden_state_layer_ids": [1, 2]}, "fc.weight .* has shape"),
        ({"offsets": np.full(len(heads.eagle_tokens("original")), 50)}, "d2t .* does not give rising tokens below 101"),
        ({"offsets": np.full(len(heads.eagle_tokens("original")), -1)}, "d2t .* does not give rising tokens"),
    ],
)
def test_an_eagle_head_that_does_not_suit_is_refused(eagle_target, tmp_path, changes, words):
    with pytest.raises(anywarp.Error, match=words):
        anywarp.LLM(eagle_target, "cpu", speculative=heads.write_eagle("original", tmp_path, **changes))


@pytest.mark.parametrize(
    ("device", "ranks"), [("cpu", 1), ("cpu", 2), on_card(CARD, 1), *([("sim:gfx906", 1)] if FULL else [])]
)
def test_most_drafts_of_a_trained_head_are_accepted(device, ranks):
    starts = [(1, 2), (0, 5), (6, 6), (3, 0)]
    with anywarp.LLM(TRAINED, device, num_speculative_tokens=heads.DRAFTS, tensor_parallel_size=ranks, **SMALL) as llm:
        assert llm.info["speculative"] == "mtp"
        replies = llm.generate(
            [heads.continued(*start, 4) for start in starts], max_tokens=40, temperature=0, ignore_eos=True
        )
        stats = llm.stats()
    assert [reply.token_ids for reply in replies] == [heads.continued(*start, 44)[4:] for start in starts]
    assert stats["accepted_tokens"] > 0.9 * stats["draft_tokens"] > 0


def test_a_large_vocabulary_is_drafted_from_a_copy_in_8_bits(tmp_path):
    model = heads.MTP_MODELS["qwen3_5"]
    model = dataclasses.replace(model, settings=model.settings | {"vocab_size": 4096})
    folder = heads.write_with_mtp(model, tmp_path)
    answers, sizes = [], []
    for speculative in ("off", "mtp"):
        with anywarp.LLM(folder, "cpu", "float32", speculative=speculative, **SMALL) as llm:
            answers.append(llm.generate([5, 6], max_tokens=60, temperature=30, seed=1, ignore_eos=True).token_ids)
            sizes.append(llm.info["placement"]["device"]["other_weight_bytes"])
            stats = llm.stats()
    assert answers[0] == answers[1]
    assert stats["accepted_tokens"] > 0
    head_bytes = 4 * sum(tensor.size for tensor in heads.mtp_tensors(model).values())
    assert (sizes[1] - sizes[0] - head_bytes) / (4096 * model.settings["hidden_size"]) == pytest.approx(
        34 / 32, rel=0.2
    )


def test_auto_falls_back_on_the_context_where_mtp_is_refused(tmp_path):
    model = heads.MTP_MODELS["glm4_moe"]
    config, tensors = heads.as_stored(model.config(), model.tensors(), heads.mtp_tensors(model))
    broken = {name: tensor for name, tensor in tensors.items() if "hnorm" not in name}
    for words, files in {
        "has no draft head": (config | {"num_nextn_predict_layers": 0}, model.tensors()),
        "files lack its draft head": (config, model.tensors()),
        "lack tensor model.layers.2.hnorm.weight": (config, broken),
    }.items():
        write_checkpoint(tmp_path, *files)
        with anywarp.LLM(tmp_path, "cpu", **SMALL) as llm:
            assert llm.info["speculative"] == "ngram"
        with pytest.raises(anywarp.Error, match=words):
            anywarp.LLM(tmp_path, "cpu", speculative="mtp")


@pytest.mark.parametrize("device", ["cpu", on_card(CARD), *(["sim:gfx906"] if FULL else [])])
@pytest.mark.parametrize("name", heads.ASSISTED)
def test_an_assistant(tmp_path, name, device):
    model = heads.ASSISTED[name]
    assistant = heads.write_assistant(model, tmp_path / "assistant")
    converted = Path(__file__).parent / "llama_cpp" / f"{name}-BF16.gguf"
    for path in (model.write(tmp_path / "model"), converted):
        assert_agrees(draft_logits(model, path, assistant, device), LOGITS[name])


@pytest.mark.parametrize("name", heads.ASSISTED)
def test_an_assistant_changes_no_answer(tmp_path, name):
    model = heads.ASSISTED[name]
    folder, assistant = model.write(tmp_path / "model"), heads.write_assistant(model, tmp_path / "assistant")
    prompts, answers = [[5, 6], model.tokens()[:50]], []
    drafting = {"speculative_config": {"method": "mtp", "model": str(assistant)}}
    for options in ({"speculative": "off"}, drafting, drafting | {"tensor_parallel_size": 2}):
        with anywarp.LLM(folder, "cpu", "float32", **options, **SMALL) as llm:
            runs = [llm.generate(prompts, max_tokens=90, temperature=t, seed=1, ignore_eos=True) for t in (0, 30)]
            answers.append([reply.token_ids for run in runs for reply in run])
            if "speculative_config" in options:
                assert llm.info["speculative"] == "assistant"
                assert 0 < llm.stats()["accepted_tokens"] < llm.stats()["draft_tokens"]
    assert answers[0] == answers[1] == answers[2]


@pytest.mark.skipif(not FULL, reason="loads many models: run `make test-full`")
@pytest.mark.parametrize("name", heads.ASSISTED)
def test_an_assistant_makes_the_same_drafts_among_ranks(tmp_path, name):
    """A new engine's first five tokens have exactly one draft, whatever its steps take."""
    model = heads.ASSISTED[name]
    folder, assistant = model.write(tmp_path / "model"), heads.write_assistant(model, tmp_path / "assistant")

    def accepted(ranks, seed):
        with anywarp.LLM(folder, "cpu", "float32", speculative=assistant, tensor_parallel_size=ranks, **SMALL) as llm:
            llm.generate(model.tokens()[: 30 + seed], max_tokens=5, temperature=3, seed=seed, ignore_eos=True)
            assert llm.stats()["draft_tokens"] == 1
            return llm.stats()["accepted_tokens"]

    alone, split = ([accepted(ranks, seed) for seed in range(16)] for ranks in (1, 2))
    assert alone == split
    assert set(alone) == {0, 1}


def test_an_assistant_is_planned_from_its_config(tmp_path):
    model = heads.ASSISTED["gemma4"]
    folder, assistant = model.write(tmp_path / "model"), heads.write_assistant(model, tmp_path / "assistant")
    (assistant / "model.safetensors").unlink()
    flags = ("--gpu-memory=8", "--host-memory=8", "--json", "--speculative")
    without, with_it = (
        json.loads(anywarp_cli("plan", folder, *flags, source).stdout)["placement"]["device"]["other_weight_bytes"]
        for source in ("off", assistant)
    )
    assert with_it > without


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"backbone_hidden_size": 128}, {}, "The model's is 64. Use the assistant that was trained for this model"),
        ({"text": {"vocab_size": 202}}, {}, "The model's is 101"),
        ({"text": {"global_head_dim": 64}}, {}, "wants 1 key heads of 64, but the model's has 1 of 32"),
        ({}, {"pipeline_parallel_size": 2}, "cannot draft for a pipeline"),
    ],
)
def test_an_assistant_that_does_not_fit_is_refused(tmp_path, changes, options, words):
    model = heads.ASSISTED["gemma4"]
    assistant = heads.write_assistant(model, tmp_path / "assistant", **changes)
    with pytest.raises(anywarp.Error, match=words):
        anywarp.LLM(model.write(tmp_path / "model"), "cpu", speculative=assistant, **options, **SMALL)


def test_an_assistant_is_refused_for_another_family(eagle_target, tmp_path):
    with pytest.raises(anywarp.UnsupportedError, match="mistral models have none"):
        anywarp.LLM(eagle_target, "cpu", speculative=heads.write_assistant(heads.ASSISTED["gemma4"], tmp_path))
