"""/v1/completions, /tokenize and /detokenize, against the Python API on a model of random weights."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openai
import pytest
from openai.types import Completion

import anywarp
from support.chats import chat, user
from support.commands import TIMEOUT
from support.echo_model import LAG
from support.random_models import RANDOM_MODELS
from support.server import MODEL, Server
from support.texts import CORPUS


@pytest.fixture(scope="module")
def llm(toy_model):
    with anywarp.LLM(toy_model, "cpu", threads=1) as model:
        yield model


@pytest.fixture(scope="module")
def complete(toy_server):
    with toy_server.client() as client:
        yield lambda prompt, extra=None, **fields: client.completions.create(
            model=MODEL, prompt=prompt, extra_body={"ignore_eos": True, **(extra or {})}, **fields
        )


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0},
        {"temperature": 0, "presence_penalty": 2.0, "frequency_penalty": -1.0, "repetition_penalty": 1.3},
        {"temperature": 1.5, "seed": 7, "top_k": 5, "top_p": 0.9, "min_p": 0.05},
        {"temperature": 1, "seed": 2**63, "logit_bias": {40: 3, 41: 2.5}},
    ],
)
def test_settings_give_what_they_give_in_python_and_always_valid_text(llm, complete, settings):
    expected = llm.generate(CORPUS[2], max_tokens=60, ignore_eos=True, **settings).text
    assert "\ufffd" in expected
    whole = complete(CORPUS[2], settings, max_tokens=60)
    Completion.model_validate(whole.to_dict(), strict=True)
    assert whole.choices[0].text == expected
    assert (
        "".join(chunk.choices[0].text for chunk in complete(CORPUS[2], settings, max_tokens=60, stream=True))
        == expected
    )


@pytest.mark.parametrize(("config", "samples"), [({}, True), ({"do_sample": False, "temperature": 2}, False)])
def test_the_server_samples_unless_the_model_or_the_request_says_not_to(toy_copy, config, samples):
    (toy_copy / "generation_config.json").write_text(json.dumps(config))
    with Server(toy_copy) as server:
        for path, prompt in (("/v1/completions", {"prompt": "a"}), ("/v1/chat/completions", {"messages": user("a")})):
            for fields, differ in (({}, samples), ({"top_p": 0.99}, True), ({"temperature": 0, "seed": 1}, False)):
                body = prompt | fields | {"n": 4, "max_tokens": 24, "ignore_eos": True, "return_token_ids": True}
                answers = {str(choice["token_ids"]) for choice in server.call(path, body).json["choices"]}
                assert (len(answers) > 1) == differ, (path, fields)


def test_only_requests_with_the_same_key_and_salt_share_a_prefix(toy_model):
    with Server(toy_model, "--api-key", "a", "--api-key", "b") as server:
        for path, prompt in (
            ("/v1/completions", {"prompt": [7] * 70}),
            ("/v1/chat/completions", {"messages": user("x" * 70)}),
        ):
            scored = {"prompt": [7] * 70, "echo": True, "logprobs": 0, "max_tokens": 0}
            assert server.call("/v1/completions", scored, {"Authorization": "Bearer b"}).status == 200
            for repeats in (False, True):
                for key, salt in (("a", None), ("b", None), ("a", "b"), ("b", "b"), ("a", "b\0"), ("a", "b\0\0")):
                    body = prompt | {"max_tokens": 1, "cache_salt": salt}
                    usage = server.call(path, body, {"Authorization": f"Bearer {key}"}).json["usage"]
                    assert (usage["prompt_tokens_details"]["cached_tokens"] > 0) == repeats, (path, key, salt)


def test_a_max_tokens_of_minus_one_is_no_limit(client):
    said = "longer than the default of 16"
    prompt = said + "<|end|>" + "<|pad|>" * (LAG - 1 - len(said))
    assert client.completions.create(model=MODEL, prompt=prompt, max_tokens=-1).choices[0].text == said


def test_every_form_of_prompt(llm, complete):
    texts = CORPUS[:2]
    ids = [llm.tokenize(text) for text in texts]
    expected = [reply.text for reply in llm.generate(texts, max_tokens=16, temperature=0, ignore_eos=True)]
    assert [complete(one, temperature=0).choices[0].text for one in (texts[0], ids[1])] == expected
    for several in (texts, ids):
        reply = complete(several, top_p=0, temperature=1, n=2)
        assert [(c.index, c.text) for c in reply.choices] == [(i, expected[i // 2]) for i in range(4)]
        assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (sum(map(len, ids)), 4 * 16)


@pytest.mark.parametrize("new_tokens", [0, 3])
def test_an_echo_scores_the_prompt(llm, complete, new_tokens):
    text = CORPUS[0] * 4  # more tokens than a step has rows of logits
    choice = complete(text, {"return_token_ids": True}, echo=True, logprobs=2, max_tokens=new_tokens).choices[0]
    ids, scores = llm.tokenize(text) + choice.token_ids, choice.logprobs
    expected = log_softmax(llm.logits(ids))[:-1]
    assert choice.text.startswith(text)
    assert (len(choice.token_ids), scores.token_logprobs[0], scores.top_logprobs[0]) == (new_tokens, None, None)
    np.testing.assert_allclose(scores.token_logprobs[1:], expected[range(len(ids) - 1), ids[1:]], atol=1e-4)
    np.testing.assert_allclose([max(top.values()) for top in scores.top_logprobs[1:]], expected.max(1), atol=1e-4)
    for token, offset in list(zip(scores.tokens, scores.text_offset, strict=True))[1:100]:
        assert text.startswith(token, offset)


def test_a_streamed_echo_comes_in_parts_and_is_scored_once(toy_server, complete):
    asked = {"echo": True, "logprobs": 1, "max_tokens": 0}
    before = toy_server.metric("steps_total")
    whole = complete([7, 8, 9] * 30, n=3, **asked).choices
    assert toy_server.metric("steps_total") - before == 1
    parts = [c.choices[0] for c in complete([7, 8, 9] * 30, n=2, stream=True, **asked) if c.choices[0].index == 1]
    assert [part.finish_reason for part in parts] == [None, None, "length"]
    assert [p for part in parts for p in part.logprobs.token_logprobs] == whole[2].logprobs.token_logprobs


def test_a_long_prompt_is_refused_with_its_count_and_trimmed_only_when_asked(llm, complete):
    with pytest.raises(openai.BadRequestError, match=r"32768 tokens, but .* is 32768") as caught:
        complete([5] * 32768)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError, match=r"has over \d+ tokens"):
        complete("word " * 2_000_000)
    trimmed = complete([5] * 40000 + [6, 7], {"truncate_prompt_tokens": 3, "return_token_ids": True})
    assert trimmed.choices[0].prompt_token_ids == [5, 6, 7]


def test_every_entry_point_gives_the_tokenizers_ids(llm, toy_server, complete):
    for text in CORPUS[:-1]:
        ids = llm.tokenize(text)
        assert toy_server.call("/tokenize", {"prompt": text}).json["tokens"] == ids
        assert toy_server.call("/tokenize", {"content": text, "add_special": False}).json["tokens"] == ids[1:]
        assert toy_server.call("/detokenize", {"tokens": ids[1:]}).json["prompt"] == text
        assert complete(text, {"return_token_ids": True}, max_tokens=1).choices[0].prompt_token_ids == ids
    in_chat = llm.tokenizer.encode_chat(user(CORPUS[4]))
    assert in_chat.count(llm.tokenizer.bos_token_id) == 1
    assert toy_server.call("/tokenize", {"messages": user(CORPUS[4])}).json["tokens"] == in_chat
    with toy_server.client() as client:
        assert chat(client, CORPUS[4], {"return_token_ids": True}, max_tokens=1).choices[0].prompt_token_ids == in_chat


def test_the_load_generator_on_a_lone_config(tmp_path):
    config = tmp_path / "shape.json"
    config.write_text(json.dumps(dataclasses.replace(RANDOM_MODELS["qwen2"], vocab=20000).config()))
    with Server(config, "--random-weights", key="k") as server:

        def load(*flags):
            command = [sys.executable, Path(__file__).parents[3] / "bench/load.py", f"{server.url}/v1", "--api-key=k"]
            return subprocess.run([*command, *flags], capture_output=True, text=True, timeout=TIMEOUT)

        result = json.loads(load("--clients=3", "-p9", "-n7", "--rate=500", "--json").stdout)
        assert (result["requests"], result["failed"], result["output_tokens"]) == (12, 0, 84)
        assert 0 < result["time_to_first_token_ms"]["p50"] <= result["request_ms"]["p99"]
        refused = load("--chat")
        assert (refused.returncode, "32 failed" in refused.stdout) == (1, True)
        assert "no tokenizer" in refused.stderr


def test_the_load_generator_measures_what_a_long_prompt_does_to_others(tmp_path):
    config = tmp_path / "shape.json"
    model = dataclasses.replace(RANDOM_MODELS["qwen2"], vocab=20000, extra={"max_position_embeddings": 32768})
    config.write_text(json.dumps(model.config()))
    with Server(config, "--random-weights", "--max-num-seqs=3") as server:

        def load(*flags):
            command = [sys.executable, Path(__file__).parents[3] / "bench/load.py", f"{server.url}/v1", "-p9"]
            return subprocess.run([*command, *flags], capture_output=True, text=True, timeout=TIMEOUT)

        result = json.loads(load("--clients=2", "-n30000", "--long-prompt=2000", "--json").stdout)
        assert (result["clients"], result["long_prompt_tokens"]) == (2, 2000)
        assert result["longest_gap_ms"] > result["usual_gap_ms"] > 0
        assert result["time_to_first_token_ms"] > result["usual_gap_ms"]
        assert server.metric("generation_tokens_total") < 30000, "it should hang up on the clients"
        no_slot = load("--clients=3", "-n400", "--long-prompt=20")
        assert (no_slot.returncode, no_slot.stdout) == (1, "")
        assert "ended before the long prompt" in no_slot.stderr
        assert "maximum context length" in load("--clients=1", "--long-prompt=40000", "-n30000").stderr
