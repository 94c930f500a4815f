"""The options that change a model's config, its sampling defaults and its chat template."""

import dataclasses
import json
import re
import shutil

import numpy as np
import pytest

from anywarp import LLM, BadModelError, InvalidArgumentError, Tokenizer, UnsupportedError
from anywarp._capi import call_for_json, library
from anywarp._engine import check_model
from support.commands import anywarp_cli
from support.quantizing import WIDE, edit_json, quantize
from support.random_models import RANDOM_MODELS
from support.server import Server

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
OLD_YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
IDS = [3 + (7 * i) % 50 for i in range(40)]
HELLO = [{"role": "user", "content": "Hello"}]


def logits(model, **options):
    with LLM(model, "cpu", "float32", threads=1, **options) as llm:
        return llm.logits(IDS)


@pytest.mark.parametrize("layout", [4, 5])
@pytest.mark.parametrize(
    ("before", "overrides", "after"),
    [
        (None, {"rope_scaling": OLD_YARN}, {"scaling": YARN}),
        (None, {"rope_parameters": YARN}, {"scaling": YARN}),
        (None, {"text_config": {"rope_parameters": OLD_YARN}}, {"scaling": YARN}),
        (None, {"rope_parameters": YARN | {"rope_theta": 77}}, {"scaling": YARN, "theta": 77}),
        (YARN, {"rope_theta": 77}, {"theta": 77}),
        (OLD_YARN | {"rope_type": "yarn"}, {"rope_parameters": {"factor": 2}}, {"scaling": YARN | {"factor": 2}}),
        (YARN | {"beta_fast": 2}, {"rope_parameters": YARN}, {"scaling": YARN}),
        (YARN, {"rope_scaling": None}, {"scaling": None}),
        (None, {"rms_norm_eps": 0.5}, {"extra": {"rms_norm_eps": 0.5}}),
    ],
)
def test_overrides_equal_an_edited_config(tmp_path, layout, before, overrides, after):
    model = dataclasses.replace(RANDOM_MODELS["qwen2-yarn"], layout=layout, theta=500.0, scaling=before)
    original, edited = model.write(tmp_path / "a"), dataclasses.replace(model, **after).write(tmp_path / "b")
    assert np.array_equal(logits(original, hf_overrides=overrides), logits(edited))
    assert not np.array_equal(logits(original), logits(edited))


def test_they_reach_a_wrapped_text_model_and_other_ranks(random_model, tmp_path):
    original = shutil.copytree(random_model("qwen3_5"), tmp_path / "original")
    edited = shutil.copytree(original, tmp_path / "edited")
    text = json.loads((original / "config.json").read_text())
    (original / "config.json").write_text(json.dumps({"model_type": "qwen3_5", "text_config": text}))
    edit_json(edited / "config.json", lambda config: config["rope_parameters"].update(YARN))
    wanted = logits(edited)
    assert not np.allclose(logits(original), wanted, atol=1e-3)
    assert np.array_equal(logits(original, hf_overrides={"text_config": {"rope_parameters": YARN}}), wanted)
    assert np.allclose(logits(original, hf_overrides={"rope_scaling": YARN}, tensor_parallel_size=2), wanted, atol=1e-3)


def test_a_gguf_file_takes_those_of_the_rotation(tmp_path):
    plain = quantize(WIDE.write(tmp_path / "a"), tmp_path / "a.gguf", "Q8_0")
    scaled = quantize(dataclasses.replace(WIDE, scaling=YARN).write(tmp_path / "b"), tmp_path / "b.gguf", "Q8_0")
    assert np.array_equal(logits(plain, hf_overrides={"rope_scaling": YARN}), logits(scaled))
    assert not np.array_equal(logits(plain), logits(scaled))
    assert check_model(plain, options={"hf_overrides": advice(plain)}).max_positions >= 1000
    with pytest.raises(UnsupportedError, match=r"rms_norm_eps.*GGUF"):
        LLM(plain, "cpu", hf_overrides={"rms_norm_eps": 0.5})


def test_they_can_mend_a_config_that_is_refused(toy_copy):
    edit_json(toy_copy / "config.json", lambda config: config.update(rope_scaling={"type": "dynamic", "factor": 2}))
    with pytest.raises(UnsupportedError, match="dynamic"):
        LLM(toy_copy, "cpu")
    flags = ["-p", "a", "--device=cpu", "--max-tokens=1", "--dtype=half", "--hf-overrides.rope_scaling=null"]
    assert "in float16" in anywarp_cli("run", toy_copy, *flags).stderr


def test_inspecting_gives_the_files_own_limit(toy_model):
    assert call_for_json(library().aw_model_inspect_json, bytes(toy_model), 0)["max_positions"] == 32768
    assert check_model(toy_model, options={"hf_overrides": {"max_position_embeddings": 9}}).max_positions == 9


def advice(model, **options):
    with pytest.raises(InvalidArgumentError, match="max_model_len is 1000, but the model is made for") as refusal:
        LLM(model, "cpu", max_model_len=1000, **options)
    found = re.search("--hf-overrides '(.*)'$", str(refusal.value))
    return found and json.loads(found[1])


@pytest.mark.parametrize(
    ("name", "given", "scaling"),
    [
        ("qwen3", {}, {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}),
        (
            "qwen3_5",
            {"rms_norm_eps": 0.5},
            {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256},
        ),
        ("qwen3", {"rope_parameters": YARN}, YARN | {"factor": 15.75}),
        ("qwen3-yarn-mscale", {}, {"factor": 15.75}),
        ("deepseek_v3", {}, {"factor": 31.25}),  # its own YaRN, whose other values stay
    ],
)
def test_a_context_beyond_the_limit_is_refused_with_the_yarn_that_allows_it(random_model, name, given, scaling):
    overrides = advice(random_model(name), hf_overrides=given)
    assert overrides["rope_scaling"] == scaling
    assert overrides.get("rms_norm_eps") == given.get("rms_norm_eps")
    with LLM(random_model(name), "cpu", threads=1, max_model_len=1000, hf_overrides=overrides) as llm:
        assert llm.generate(IDS * 10, max_tokens=1).token_ids


def test_no_yarn_is_advised_where_it_would_not_do(random_model):
    assert advice(random_model("qwen3"), hf_overrides={"rope_scaling": {"type": "linear", "factor": 2}}) is None
    assert advice(random_model("qwen3"), hf_overrides={"dual_chunk_attention_config": {"chunk_size": 99}}) is None


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"hf_overrides": "{'a': 1}"}, InvalidArgumentError, "hf_overrides must be a JSON object"),
        ({"hf_overrides": {"a": float("nan")}}, InvalidArgumentError, "hf_overrides must be a JSON object"),
        ({"hf_overrides": {"text_config": 1}}, InvalidArgumentError, "In hf_overrides, text_config is 1"),
        ({"hf_overrides": {"rope_parameters": "yarn"}}, InvalidArgumentError, "rope_parameters.*an object"),
        ({"hf_overrides": {"rope_scaling": {"factor": 2}}}, InvalidArgumentError, "a factor but no type"),
        ({"hf_overrides": {"quantization_config": None}}, UnsupportedError, "quantization_config"),
        ({"hf_overrides": {"vocab_size": "a"}}, BadModelError, "as hf_overrides changes it, vocab_size"),
        ({"override_generation_config": {"top_p": 2}}, InvalidArgumentError, "top_p is 2.*from 0 to 1.$"),
        ({"override_generation_config": {"num_beams": 2}}, UnsupportedError, "num_beams.*max_new_tokens"),
        ({"chat_template": "chatml"}, InvalidArgumentError, "no chat template file chatml"),
        ({"chat_template": "a\n{{ b | nofilter }}"}, InvalidArgumentError, "faulty at line 2"),
        ({"default_chat_template_kwargs": [1]}, InvalidArgumentError, "JSON object"),
    ],
)
def test_refusals(toy_model, options, error, cause):
    with pytest.raises(error, match=cause):
        LLM(toy_model, "cpu", **options)


@pytest.mark.parametrize(
    ("file", "overrides", "wanted"),
    [
        ({"temperature": 0.6, "top_k": 20}, {"top_k": 5}, {"temperature": 0.6, "top_k": 5}),
        ({"temperature": 0.6, "top_k": 20}, {"temperature": None, "top_k": None}, {}),
        ({"temperature": 0.6}, {"do_sample": False}, {"temperature": 0}),
        ({"do_sample": False}, {"temperature": 0.5}, {"temperature": 0.5}),
        ({"do_sample": False}, {"top_p": 0.5}, {"temperature": 1, "top_p": 0.5}),
        ({}, {"temperature": 0, "top_p": 0.5}, {"temperature": 0, "top_p": 0.5}),
    ],
)
def test_sampling_defaults(toy_copy, file, overrides, wanted):
    (toy_copy / "generation_config.json").write_text(json.dumps(file))
    with LLM(toy_copy, "cpu", threads=1, max_model_len=64, override_generation_config=overrides) as llm:
        assert llm.info["sampling"] == wanted


def test_penalties_are_defaults_and_max_new_tokens_is_a_limit(toy_model):
    penalties = {"presence_penalty": -2, "frequency_penalty": -2}
    with LLM(toy_model, "cpu", threads=1, max_model_len=64) as llm:
        plain, repeating = (llm.generate(IDS, max_tokens=9, **each).token_ids for each in ({}, penalties))
    overrides = penalties | {"max_new_tokens": 9}
    with LLM(toy_model, "cpu", threads=1, max_model_len=64, override_generation_config=overrides) as llm:
        assert llm.generate(IDS).token_ids == repeating != plain
        assert llm.generate(IDS, max_tokens=20, presence_penalty=0, frequency_penalty=0).token_ids == plain


def test_a_template_of_ones_own_with_default_variables(toy_model, tmp_path):
    text = "{{ mood }}{% if thinking %}+{% else %}-{% endif %}\n{% for m in messages %}{{ m.content }}{% endfor %}\n"
    (file := tmp_path / "own.jinja").write_text(text, "utf-8-sig", newline="\r\n")
    defaults = {"mood": "calm", "thinking": True}
    for template, tokenizer in [(file, None), (text, Tokenizer(toy_model))]:
        options = {"chat_template": template, "default_chat_template_kwargs": defaults, "tokenizer": tokenizer}
        with LLM(toy_model, "cpu", threads=1, max_model_len=64, **options) as llm:
            for given, wanted in [({}, "calm+"), ({"mood": "wild"}, "wild+"), ({"enable_thinking": False}, "calm-")]:
                reply = llm.chat(HELLO, chat_template_kwargs=given, max_tokens=1)
                assert llm.detokenize(reply.prompt_token_ids) == f"{wanted}Hello"

    with Server(toy_model, "--chat-template", file, "--default-chat-template-kwargs", json.dumps(defaults)) as server:
        tokens = server.call("/tokenize", {"messages": HELLO, "reasoning_effort": "none"}).json["tokens"]
    assert Tokenizer(toy_model).decode(tokens) == "calm-Hello"

    file.write_text("No tags")
    with pytest.raises(InvalidArgumentError, match="no Jinja tags"):
        LLM(toy_model, "cpu", chat_template=file)
