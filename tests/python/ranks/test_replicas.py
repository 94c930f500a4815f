"""Several copies of a model behind one LLM or one port."""

import contextlib

import numpy as np
import openai
import pytest

import anywarp
from support.chats import both_ways
from support.commands import TIMEOUT
from support.server import MODEL, Server, wait_until
from support.stand_ins import Machine

GREEDY = {"temperature": 0, "ignore_eos": True}


def prompt(number, pages=2):
    return [(7 * number + 3 * i) % 250 for i in range(32 * pages + 1)]


def each(llm, key):
    return [replica[key] for replica in llm.stats()["replicas"]]


def load(llm):
    return [replica["running"] + replica["waiting"] for replica in llm.stats()["replicas"]]


def hold(llm, stack, tokens, **sampling):
    """A request that stays, because nobody gives it a mask."""
    stack.callback(llm._model.submit(tokens, {"constrained": True, **sampling}).cancel)


def answer(llm, tokens, **sampling):
    """The replica that computed it, and the reply."""
    before, loads = each(llm, "steps"), load(llm)
    reply = llm.generate(tokens, max_tokens=1, **GREEDY, **sampling)
    wait_until(lambda: load(llm) == loads)
    return int(np.argmax(np.subtract(each(llm, "steps"), before))), reply


@pytest.fixture
def pair(toy_model):
    with anywarp.LLM(toy_model, "cpu", data_parallel_size=2, threads=2, max_num_seqs=4, max_model_len=576) as llm:
        yield llm


@pytest.mark.parametrize(("device", "ranks"), [("cpu", 1), ("cpu", 2), ("sim:gfx928,cpu", 1)])
def test_each_replica_gives_one_devices_answer(toy_model, device, ranks):
    sizes = {"dtype": "float32", "max_num_seqs": 1, "max_model_len": 64}
    with anywarp.LLM(toy_model, "cpu", threads=1, **sizes) as one:
        logits, tokens = one.logits([5, 6, 7], 2), one.generate([5, 6], max_tokens=3, **GREEDY).token_ids
        assert one.info["replicas"] is one.stats()["replicas"] is None
    with anywarp.LLM(toy_model, device, data_parallel_size=2, tensor_parallel_size=ranks, threads=2, **sizes) as llm:
        assert [replica["device"] for replica in llm.info["replicas"]] == (device.split(",") * 2)[:2]
        assert [len(replica["ranks"] or [0]) for replica in llm.info["replicas"]] == [ranks] * 2
        assert (llm.info["max_num_seqs"], llm.info["max_model_len"]) == (2, 64)
        for _ in range(2):
            wait_until(lambda: load(llm) == [0, 0])
            np.testing.assert_allclose(llm.logits([5, 6, 7], 2), logits, atol=1e-3)
        assert min(each(llm, "steps")) > 0
        assert [reply.token_ids for reply in llm.generate([[5, 6]] * 4, max_tokens=3, **GREEDY)] == [tokens] * 4
        assert llm.stats()["steps"] == sum(each(llm, "steps"))


def test_a_prompt_goes_where_its_prefix_is(pair):
    homes = [answer(pair, prompt(number))[0] for number in range(4)]
    assert homes == [0, 1, 0, 1]
    for number in (2, 0, 1, 1, 3):
        home, reply = answer(pair, [*prompt(number), 9])
        assert (home, reply.cached_tokens) == (homes[number], 64)
    assert answer(pair, prompt(3), cache_salt="other")[0] == 0


def test_a_prefix_that_the_cache_has_lost_draws_no_request(pair):
    pages = pair.info["replicas"][0]["cache_tokens"] // 32
    for number in range(2 * pages):
        answer(pair, prompt(number, 1))
    answer(pair, prompt(249, 1))
    assert answer(pair, prompt(0, 1))[0] == 1


def test_load_is_even_and_a_shared_prefix_spreads(pair):
    for prompts, first_two in (
        ([prompt(number) for number in range(6)], [1, 1]),
        ([prompt(50)] * 6, [1, 1]),
        ([prompt(51, 16)] * 6, [0, 2]),  # long enough to be worth a busier replica
    ):
        with contextlib.ExitStack() as stack:
            loads = []
            for tokens in prompts:
                hold(pair, stack, tokens)
                loads.append(sorted(load(pair)))
            assert (loads[1], loads[-1]) == (first_two, [3, 3])
        wait_until(lambda: load(pair) == [0, 0])


def test_a_free_slot_beats_a_cached_prefix(toy_model):
    with anywarp.LLM(toy_model, "cpu", data_parallel_size=2, max_num_seqs=1) as llm, contextlib.ExitStack() as stack:
        for _ in range(2):
            hold(llm, stack, prompt(0, 16))
        assert load(llm) == [1, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data_parallel_size": 0}, "data_parallel_size"),
        ({"data_parallel_size": 10**6}, "Use 1 to"),
        ({"device": "cpu,cpu", "tensor_parallel_size": 2}, "names 2 devices, but 2 replicas .* need 4"),
        ({"device": "gpu:0"}, "Two replicas would share gpu:0"),
        ({"device": "cpu,abacus"}, "Replica 1 of 2: .*abacus"),
    ],
)
def test_what_cannot_work_is_refused(toy_model, options, cause):
    with pytest.raises(anywarp.InvalidArgumentError, match=cause):
        anywarp.LLM(toy_model, **{"device": "cpu", "data_parallel_size": 2} | options)


def test_replicas_divide_the_hosts_memory(toy_model):
    """Each alone would find room for such a cache."""
    size = int(0.55 * anywarp.devices()[0]["memory_bytes"])
    with pytest.raises(anywarp.OutOfMemoryError, match=r"Replica \d of 2"):
        anywarp.LLM(toy_model, "cpu", data_parallel_size=2, kv_cache_memory_bytes=size)


def test_one_port_serves_them_and_sums_their_metrics(echo_model):
    with Server(echo_model, "-dp", 2, "--max-num-seqs", 1) as server, server.client() as client:
        assert "Replica 1: cpu" in server.log
        assert "up to 2 requests at once" in server.log
        assert both_ways(client, "One.")[1] == "One."
        body = {"prompt": "x", "max_tokens": 8000, "ignore_eos": True, "stream": True, "n": 3}
        with contextlib.closing(server.send("/v1/completions", body)):
            wait_until(lambda: server.metric("num_requests_running") == 2)


def test_each_takes_a_card_and_a_dead_one_ends_the_server(toy_model, tmp_path):
    machine = Machine(tmp_path)
    assert (
        "is not available" in machine.cli("run", toy_model, "-p", "x", "--device", "nvidia", "-dp", 2, status=1).stderr
    )
    machine.install("nvidia")
    machine.set(STAND_IN_CARDS=2, STAND_IN_DIES_WITH=tmp_path / "fault")
    flags = ["--device", "nvidia", "--max-num-seqs", 1, "--max-num-batched-tokens", 1]
    refusal = machine.cli("serve", toy_model, "--port", 0, *flags, "-dp", 3, status=1)
    assert "need 3 cards, but there are 2" in refusal.stderr
    with Server(toy_model, *flags, "-dp", 2, env=machine.env) as server, server.client() as client:
        assert "Replica 0: nvidia:0" in server.log
        assert "Replica 1: nvidia:1" in server.log
        client.completions.create(model=MODEL, prompt="x", max_tokens=1)
        (tmp_path / "fault").touch()
        with pytest.raises(openai.APIError, match="launch failure"):
            client.completions.create(model=MODEL, prompt="x", max_tokens=1)
        assert server.process.wait(TIMEOUT) == 1
        assert "Replica 1, on nvidia:1" in server.log
        assert "because one of its replicas has" in server.log
