"""Speculative decoding as users meet it: its options, its counts, and answers that are the same without it."""

import json
import re

import pytest

import anywarp
from anywarp.options import without_config
from support.commands import anywarp_cli
from support.server import MODEL, Server

REPEATS = "Say this again: " + "the quick brown fox jumps over the lazy dog, " * 4


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ({"method": "ngram", "num_speculative_tokens": 5, "prompt_lookup_max": 4}, ("ngram", 5)),
        ('{"model": "[ngram]"}', ("ngram", None)),
        ({"method": "suffix"}, ("ngram", None)),
        ('{"method": "qwen3_next_mtp", "num_speculative_tokens": 2}', ("mtp", 2)),
        ({"num_speculative_tokens": 1}, ("mtp", 1)),
        ({"method": "eagle3", "model": "org/head", "draft_tensor_parallel_size": 1}, ("org/head", None)),
        ({"model": "org/small", "num_speculative_tokens": 3}, ("org/small", 3)),
    ],
)
def test_vllms_config_is_understood(config, options):
    given = without_config({"speculative_config": config})
    assert (given["speculative"], given.get("num_speculative_tokens")) == options


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"speculative_config": "ngram"}, "must be a JSON object"),
        ({"speculative_config": {"method": "medusa"}}, "the method 'medusa', which anywarp does not have"),
        ({"speculative_config": {"method": "eagle3"}}, "needs a model"),
        ({"speculative_config": {"method": "ngram", "num_tokens": 3}}, "has 'num_tokens'"),
        ({"speculative_config": {"method": "ngram"}, "speculative": "off"}, "disagree"),
        ({"speculative": "off", "num_speculative_tokens": 3}, "speculative is off"),
        ({"num_speculative_tokens": 64}, "num_speculative_tokens"),
        ({"speculative": "ngrams"}, "auto, off, ngram, mtp"),
        ({"speculative": 3}, "speculative must be"),
    ],
)
def test_a_wrong_option_is_refused(toy_model, options, words):
    with pytest.raises(anywarp.Error, match=words):
        anywarp.LLM(toy_model, "cpu", **options)


def test_a_smaller_model_needs_the_same_vocabulary(random_model):
    with pytest.raises(anywarp.InvalidArgumentError, match="vocabulary of 131 tokens, but the model's has 257"):
        anywarp.LLM(random_model("llama"), "cpu", speculative=random_model("qwen2"))


def test_a_smaller_model_of_another_family(random_model):
    answers = []
    for options in ({"speculative": "off"}, {"speculative_config": {"model": str(random_model("qwen3_5"))}}):
        with anywarp.LLM(random_model("mistral"), "cpu", threads=1, max_num_seqs=1, **options) as llm:
            answers.append(llm.generate([3, 4], max_tokens=100, temperature=20, seed=2, ignore_eos=True).token_ids)
            stats, kind = llm.stats(), llm.info["speculative"]
    assert answers[0] == answers[1]
    assert kind == "draft_model"
    assert stats["accepted_tokens"] > 0


def test_a_trained_model_gives_the_same_answers_with_drafts_as_without(trained_model):
    chat = [{"role": "user", "content": REPEATS}]
    settings = [
        {"temperature": 0, "stop": "dog, the quick brown fox jumps over"},
        {"temperature": 0.3, "seed": 4, "logprobs": 1},
    ]
    answers, stats = [], []
    for speculative in ("off", "auto"):
        with anywarp.LLM(trained_model, "cpu", speculative=speculative, max_num_seqs=1, max_model_len=256) as llm:
            answers.append([llm.chat(chat, max_tokens=40, **each) for each in settings])
            stats.append(llm.stats())
    assert answers[0] == answers[1]
    assert answers[1][0].finish_reason == "stop"
    assert stats[0]["draft_tokens"] == 0
    assert 0 < stats[1]["accepted_tokens"] <= stats[1]["draft_tokens"]


def test_run_and_the_metrics_count_accepted_drafts(echo_model):
    said = "ab" * 100
    result = anywarp_cli("run", echo_model, "--device=cpu", "--threads=1", "-p", said)
    assert result.stdout.strip() == said
    accepted, drafted = map(int, re.search(r"Drafts: (\d+) of (\d+) accepted\.$", result.stderr).groups())
    assert 0 < accepted <= drafted
    with Server(echo_model) as server:
        server.call(
            "/v1/chat/completions", {"model": MODEL, "messages": [{"role": "user", "content": said}], "temperature": 0}
        )
        assert (
            0
            < server.metric("spec_decode_num_accepted_tokens_total")
            <= server.metric("spec_decode_num_draft_tokens_total")
        )


def test_bench_times_steps_that_verify(random_model):
    flags = ["--device=cpu", "--threads=1", "-p", 0, "-n", 4, "-r", 1, "--num-speculative-tokens", 3, "--json"]
    result = json.loads(anywarp_cli("bench", random_model("llama"), *flags).stdout)
    assert result["plain_step_s"] == pytest.approx(1 / result["decode_tokens_per_s"])
    assert result["verify_step_s"] > 0
