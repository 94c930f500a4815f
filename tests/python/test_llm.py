"""anywarp.LLM over the real engine."""

import gc
import json
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anywarp
from anywarp import LLM, InvalidArgumentError
from support.texts import PLAIN_TEMPLATE, TOY_VOCAB, write_tokenizer

HI = [{"role": "user", "content": "Hi"}]
GREEDY = {"max_tokens": 24, "temperature": 0, "ignore_eos": True}
ENDLESS = {"ignore_eos": True}  # until the context of 32,768 tokens is full


@pytest.fixture(scope="module")
def llm(toy_model):
    with LLM(toy_model, device="cpu", max_num_seqs=4) as opened:
        yield opened


def test_greedy_tokens_are_the_best_logits(llm):
    reply = llm.generate("in the", **GREEDY)
    assert reply.prompt_token_ids == llm.tokenize("in the")
    assert reply.text == llm.detokenize(reply.token_ids, skip_special_tokens=True)
    assert (len(reply.token_ids), reply.finish_reason) == (24, "length")
    logits = llm.logits(reply.prompt_token_ids + reply.token_ids)
    assert (logits.dtype, logits.shape[1]) == (np.float32, TOY_VOCAB)
    assert logits[-25:-1].argmax(1).tolist() == reply.token_ids


def test_every_form_of_prompt(llm):
    ids = llm.tokenizer.encode_chat(HI)
    expected = llm.chat(HI, **GREEDY)
    assert expected.prompt_token_ids == ids
    for prompt in (ids, tuple(ids), np.array(ids), llm.detokenize(ids[1:])):
        assert llm.generate(prompt, **GREEDY).token_ids == expected.token_ids
    for prompt in (ids, HI):
        assert "".join(piece.text for piece in llm.stream(prompt, **GREEDY)) == expected.text


def test_a_list_of_prompts_gives_a_list(llm):
    prompts = ["a", [5, 6, 7], "the " * 90, "你好", [9], "b"]
    alone = [llm.generate(prompt, **GREEDY).token_ids for prompt in prompts]
    assert [reply.token_ids for reply in llm.generate(prompts, **GREEDY)] == alone


def test_seeds_hold_whatever_else_is_running(llm):
    def sample(seed):
        return tuple(llm.generate("a", max_tokens=24, temperature=1.5, seed=seed, ignore_eos=True).token_ids)

    seeds = [0, 1, 2, 3, 2**32, 2**63, 2**64 - 1]
    alone = list(map(sample, seeds))
    assert len(set(alone)) == len(seeds)
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(sample, seeds * 3)) == alone * 3
    assert sample(None) != sample(None)


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-60}, {"min_p": 1}, {"temperature": 1e-30}])
def test_the_narrowest_settings_are_greedy(llm, narrow):
    assert llm.generate("a", **GREEDY | {"temperature": 2} | narrow).token_ids == llm.generate("a", **GREEDY).token_ids


@pytest.mark.parametrize(("repetition", "presence", "frequency"), [(1.7, 0, 0), (1, -2, 0), (1, 0, -0.7)])
def test_penalties(llm, repetition, presence, frequency):
    penalties = {"repetition_penalty": repetition, "presence_penalty": presence, "frequency_penalty": frequency}
    reply = llm.generate("in the", **GREEDY | penalties | {"max_tokens": 60})
    prompt, answer = reply.prompt_token_ids, reply.token_ids
    for step, logits in enumerate(llm.logits(prompt + answer)[len(prompt) - 1 : -1]):
        seen, counts = prompt + answer[:step], np.bincount(answer[:step], minlength=TOY_VOCAB)
        logits[seen] = np.where(logits[seen] > 0, logits[seen] / repetition, logits[seen] * repetition)
        assert np.argmax(logits - presence * (counts > 0) - frequency * counts) == answer[step]
    assert answer != llm.generate("in the", **GREEDY | {"max_tokens": 60}).token_ids


def test_logprobs_are_the_models_own_and_a_bias_moves_the_choice(llm):
    prompt = [1, 50, 60]
    with llm.stream(prompt, max_tokens=4, temperature=0, logprobs=2, logit_bias={77: 100}) as stream:
        streamed = [entry for piece in stream for entry in piece.logprobs]
    assert (stream.reply.token_ids, stream.reply.logprobs) == ([77] * 4, streamed)
    logits = llm.logits([*prompt, 77, 77, 77])[2:]
    for row, entry in zip(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True), streamed, strict=True):
        assert entry.logprob == pytest.approx(row[77], abs=1e-4)
        assert list(entry.top) == np.argsort(-row)[:2].tolist()


def test_stop_strings_and_tokens(llm):
    whole = llm.generate("a", **GREEDY)
    stop = whole.text[8:11]
    reply = llm.generate("a", stop=stop, **ENDLESS, temperature=0)
    assert (reply.text, reply.finish_reason) == (whole.text.partition(stop)[0], "stop")
    assert reply.token_ids == whole.token_ids[: len(reply.token_ids)]
    reply = llm.generate("a", stop_token_ids=[whole.token_ids[5]], **GREEDY)
    assert reply.token_ids == whole.token_ids[: whole.token_ids.index(whole.token_ids[5]) + 1]
    assert reply.finish_reason == "stop"


@pytest.mark.parametrize("file", ["config.json", "generation_config.json", "tokenizer_config.json"])
def test_an_end_token_counts_wherever_it_is_named(llm, toy_copy, file):
    tokens = llm.generate("a", **GREEDY).token_ids
    end = next(token for token in tokens[2:] if llm.detokenize([token]).isalnum() and llm.detokenize([token]).isascii())
    content = json.loads((toy_copy / file).read_bytes()) if (toy_copy / file).exists() else {}
    content |= {"eos_token": llm.detokenize([end])} if "tokenizer" in file else {"eos_token_id": [2, end]}
    (toy_copy / file).write_text(json.dumps(content))
    with LLM(toy_copy, "cpu") as changed:
        reply = changed.generate("a", temperature=0)
        assert (reply.token_ids, reply.finish_reason) == (tokens[: tokens.index(end) + 1], "stop")
        assert changed.generate("a", **GREEDY).token_ids == tokens


def test_sampling_defaults_are_the_models(llm, toy_copy):
    defaults = {"temperature": 1.3, "top_k": 9, "repetition_penalty": 1.2}
    (toy_copy / "generation_config.json").write_text(json.dumps({"do_sample": True, **defaults}))
    fixed = {"seed": 5, "max_tokens": 24}
    with LLM(toy_copy, "cpu") as changed:
        assert changed.generate("a", **fixed).token_ids == llm.generate("a", **defaults, **fixed).token_ids


@pytest.mark.parametrize("asked", [{"top_k": 50}, {"top_p": 0.95}, {"min_p": 0.01}, {}])
def test_a_filter_or_a_seed_means_to_sample(llm, asked):
    fixed = {"seed": 5, "max_tokens": 24, "ignore_eos": True, **asked}
    tokens = llm.generate("a", **fixed).token_ids
    assert tokens == llm.generate("a", temperature=1, **fixed).token_ids != llm.generate("a", **GREEDY).token_ids


@pytest.mark.parametrize(("switch", "temperature"), [({}, 1.5), ({"do_sample": True}, 1.5), ({"do_sample": False}, 0)])
def test_a_files_temperature_counts_unless_sampling_is_off(toy_copy, switch, temperature):
    (toy_copy / "generation_config.json").write_text(json.dumps({"temperature": 1.5, **switch}))
    with LLM(toy_copy, "cpu") as changed:
        answers = {tuple(changed.generate("a", max_tokens=24, ignore_eos=True).token_ids) for _ in range(3)}
        assert (changed.info["sampling"]["temperature"], len(answers)) == (temperature, 3 if temperature else 1)


def test_no_end_token_comes_before_min_tokens(llm):
    eager = {"stop_token_ids": [7], "logit_bias": {7: 100}, "temperature": 0, "max_tokens": 24}
    assert llm.generate("a", **eager).token_ids == [7]
    assert llm.generate("a", min_tokens=5, **eager).token_ids.index(7) == 5


def test_a_prefix_is_reused_only_under_its_salt(llm):
    prompt = [11, 12, 13] * 30
    cached = [llm.generate(prompt, max_tokens=1, cache_salt=salt).cached_tokens for salt in ("a", "b", "a", "a\0b")]
    assert cached == [0, 0, 64, 0]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_stream_read_after_fork_raises(llm):
    def child(stream):
        with pytest.raises(InvalidArgumentError, match="fork"):
            stream.wait()

    with llm.stream("a", **ENDLESS) as stream:
        process = multiprocessing.get_context("fork").Process(target=child, args=(stream,), daemon=True)
        process.start()
        process.join(60)
        assert process.exitcode == 0


def test_files_saved_on_windows(llm, toy_copy):
    write_tokenizer(toy_copy, chat_template=None)
    (toy_copy / "chat_template.jinja").write_text("{% if true %}\n" + PLAIN_TEMPLATE + "\n{% endif %}\n")
    (toy_copy / "generation_config.json").write_text('{\n"eos_token_id": [2, 3]\n}\n')
    for file in [*toy_copy.glob("*.json"), *toy_copy.glob("*.jinja")]:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    with LLM(str(toy_copy / "config.json"), "cpu") as changed:
        reply, expected = changed.chat(HI, **GREEDY), llm.chat(HI, **GREEDY)
        assert (reply.prompt_token_ids, reply.text) == (expected.prompt_token_ids, expected.text)
        assert sorted(changed.info["eos_token_ids"]) == [2, 3]


def test_token_ids_need_no_tokenizer(random_model):
    with LLM(random_model("qwen3"), "cpu") as bare:
        reply = bare.generate([1, 2, 3], **GREEDY)
        assert (reply.text, len(reply.token_ids)) == ("", 24)
        for needs_text in (lambda: bare.generate("a"), lambda: bare.chat(HI), lambda: bare.generate([1], stop="a")):
            with pytest.raises(anywarp.BadModelError, match=r"no tokenizer\.json"):
                needs_text()


def test_token_ids_import_nothing_heavy(random_model):
    code = "import sys, anywarp; anywarp.LLM(sys.argv[1], 'cpu').generate([1], max_tokens=2); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, random_model("qwen3")], text=True).split()
    assert not {"numpy", "tokenizers", "jinja2", "huggingface_hub", "rich", "typer"} & set(modules)


def test_a_damaged_tokenizer_is_reported_before_the_load(toy_copy):
    (toy_copy / "tokenizer.json").write_text("{")
    with pytest.raises(anywarp.BadModelError, match=r"tokenizer\.json"):
        LLM(toy_copy, "cpu", progress=lambda *_: pytest.fail("the load began"))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("max_tokens", [0, -1, 2**32 + 5, 1.5, "5", True]),
        ("temperature", [-0.1, float("nan"), float("inf"), 1e39, 10**400, "hot"]),
        ("top_k", [-2, 2**31]),
        ("top_p", [0, 1.01]),
        ("min_p", [-0.1, 2]),
        ("repetition_penalty", [0]),
        ("presence_penalty", [2.1]),
        ("frequency_penalty", [-2.1]),
        ("seed", [-1, 2**64]),
        ("ignore_eos", ["no"]),
        ("stop", ["", [""], [3], 3]),
        ("stop_token_ids", [3, "3", [-1], [2**32 + 3]]),
        ("max_new_tokens", [5, None]),
    ],
)
def test_bad_settings_are_refused_by_name(llm, name, values):
    for value in values:
        with pytest.raises(InvalidArgumentError, match=name):
            llm.generate("a", **{name: value})


@pytest.mark.parametrize("prompt", [[], [TOY_VOCAB], [-1], [2**32 + 1], [1.0], [1, "a"], None, b"a", "\udcff", HI])
def test_bad_prompts(llm, prompt):
    with pytest.raises(InvalidArgumentError):
        llm.generate(prompt)


@pytest.mark.parametrize(
    ("name", "value"),
    [("threads", 0), ("max_model_len", 2**32 + 64), ("gpu_memory_utilization", 90), ("dtype", "int3"), ("hub", "x")],
)
def test_bad_options(toy_model, name, value):
    with pytest.raises(InvalidArgumentError, match=f"{name}|{value}"):
        LLM(toy_model, **{name: value})


def test_a_named_device_never_falls_back(toy_model):
    with pytest.raises(anywarp.DeviceError):
        LLM(toy_model, device="gpu:99")


def test_the_end_of_the_context(toy_model):
    with LLM(toy_model, "cpu", max_model_len=40) as small:
        reply = small.generate([5] * 30, **ENDLESS)
        assert (len(reply.token_ids), reply.finish_reason) == (10, "length")
        with pytest.raises(InvalidArgumentError, match=r"41.*40|40.*41"):
            small.generate([[5], [5] * 41])


@pytest.fixture
def requests(llm, monkeypatch):
    """The engine's side of each request that `llm` submits."""
    submitted, submit = [], llm._model.submit
    monkeypatch.setattr(llm._model, "submit", lambda *args: submitted.append(submit(*args)) or submitted[-1])
    return submitted


def ending_of(request):
    while not (finish_reason := request.read()[1]):
        pass
    return finish_reason


def test_closing_a_stream_cancels(llm, requests):
    with llm.stream("a", **ENDLESS) as stream:
        next(stream)
    assert (list(stream), stream.reply.finish_reason) == ([], "cancelled")
    assert ending_of(requests[0]) == "cancelled"


def test_dropping_a_stream_frees_its_request_at_once(llm, requests):
    for _ in llm.stream("a", **ENDLESS):
        break
    request = weakref.ref(requests.pop())
    assert request() is None


def test_ctrl_c_cancels_the_whole_batch(llm, requests):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        llm.generate(["a"] * 6, **ENDLESS)
    signal.signal(signal.SIGINT, previous)
    assert list(map(ending_of, requests)) == ["cancelled"] * 6


def test_closing_under_other_threads(toy_model):
    shared, started = LLM(toy_model, "cpu", max_num_seqs=3), threading.Barrier(5)
    jobs = [lambda: shared.generate("a", **ENDLESS), lambda: shared.logits([1] * 50)] * 2

    def repeat(job):
        started.wait()
        while True:
            job()

    with ThreadPoolExecutor(4) as threads:
        outcomes = [threads.submit(repeat, job) for job in jobs]
        started.wait()
        shared.logits([1])
        shared.close()
    assert [type(outcome.exception()) for outcome in outcomes] == [anywarp.CancelledError] * 4
    shared.close()


def test_a_stream_keeps_its_model_open(toy_model):
    stream = LLM(toy_model, "cpu").stream("a", **GREEDY)
    gc.collect()
    assert len(stream.wait().token_ids) == 24


def test_progress_and_log(toy_model, caplog):
    seen = []
    with caplog.at_level(logging.DEBUG, "anywarp"), LLM(toy_model, "cpu", progress=lambda *pair: seen.append(pair)):
        assert seen[-1][0] == seen[-1][1] > 0
        assert any(record.name == "anywarp" for record in caplog.records)


def test_devices_and_config(llm, capsys):
    assert "cpu" in [device["id"] for device in anywarp.devices()]
    assert (llm.info["device"], llm.info["dtype"], llm.info["max_num_seqs"]) == ("cpu", "float32", 4)
    anywarp.show_config()
    assert "libanywarp.so" in capsys.readouterr().out
