"""Clients that leave or stall, a full queue, a small cache, SIGTERM, and a card that fails."""

import itertools
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from anthropic.types import ErrorResponse
from openai.types.responses import ResponseStreamEvent

from support.chats import chat, streamed_chat, user
from support.commands import TIMEOUT
from support.protocols import checked, events_in
from support.server import MODEL, Server, wait_until, with_limits
from support.stand_ins import Machine

TEXT = "/v1/completions"
ENDLESS = {"prompt": [5], "max_tokens": 32000, "ignore_eos": True}  # minutes of work for the toy model
SHORT = {"prompt": [5], "max_tokens": 3, "ignore_eos": True}
ENDLESS_CHATS = {
    "/v1/responses": {"input": "x", "ignore_eos": True},
    "/v1/messages": {"messages": user("x"), "max_tokens": 32000, "ignore_eos": True},
}


def wait_for_load(server, running, waiting=0):
    wait_until(
        lambda: [server.metric(f"num_requests_{state}") for state in ("running", "waiting")] == [running, waiting]
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_is_cancelled_in_any_state(toy_model, stream):
    with Server(toy_model, "--max-num-seqs", 1, "--max-num-batched-tokens", 1, "--max-queue", 2) as server:
        decoding = server.send(TEXT, ENDLESS | {"stream": stream})
        wait_until(lambda: server.metric("generation_tokens_total") > 0)
        prefilling = server.send(TEXT, {"prompt": [6] * 32000, "stream": stream})
        wait_for_load(server, 1, 1)
        queued = server.send(TEXT, SHORT | {"stream": stream})
        wait_for_load(server, 1, 2)

        full = server.call(TEXT, SHORT)
        assert (full.status, full.getheader("retry-after"), full.json["error"]["code"]) == (429, "1", "queue_full")
        assert server.call("/health").status == 200

        for connection, load in ((queued, (1, 1)), (decoding, (1, 0)), (prefilling, (0, 0))):
            connection.close()
            wait_for_load(server, *load)
        assert server.metric("answers_total", finish_reason="abort") == server.metric("answers_total") == 3
        assert server.metric("steps_total") < 32000
        assert server.metric("kv_cache_usage_ratio") == 0
        assert server.call(TEXT, SHORT | {"n": 3}).status == 200
        assert "Lower n" in server.call(TEXT, SHORT | {"n": 4}).json["error"]["message"]


def test_responses_and_messages_queue_stay_alive_and_are_cancelled(toy_model):
    with Server(toy_model, "--max-num-seqs", 1, "--max-queue", 3, command=with_limits(KEEP_ALIVE_SECONDS=0)) as server:
        connections = []
        for stream in (False, True):
            for route, body in ENDLESS_CHATS.items():
                connections.append(server.send(route, body | {"stream": stream}))
                wait_for_load(server, 1, len(connections) - 1)
        for route, body in ENDLESS_CHATS.items():
            full = server.call(route, body)
            assert (full.status, full.getheader("retry-after")) == (429, "1")
            assert full.json["error"]["type"] == "rate_limit_error"
        for connection, name in zip(connections[2:], (b"response.in_progress", b"ping"), strict=True):
            with connection.getresponse() as waiting:
                beats = (line for line in waiting if line == b"event: %b\n" % name)
                assert len(list(itertools.islice(beats, 2))) == 2
        for connection in connections:
            connection.close()
        wait_for_load(server, 0)
        assert server.metric("answers_total", finish_reason="abort") == server.metric("answers_total") == 4
        server.logged(r"POST /v1/responses 499 .* finish=abort")


def test_clients_that_stall_hold_up_no_other_and_are_dropped(echo_model):
    with Server(echo_model, "--max-num-seqs", 2, "--max-queue", 1, command=with_limits(CLIENT_SECONDS=2)) as server:
        silent = server.send(TEXT, b"{", {"Content-Length": "100"})
        # Tens of megabytes, far more than sockets hold.
        talkative = {"messages": user("x"), "stream": True, "ignore_eos": True, "logprobs": True, "top_logprobs": 20}
        deaf = server.send("/v1/chat/completions", talkative | {"n": 2})
        deaf.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        assert silent.getresponse().status == 408
        wait_until(lambda: server.metric("answers_total") == 2)
        assert server.call(TEXT, SHORT).status == 200
        wait_until(lambda: server.call(TEXT, SHORT | {"n": 3}).status == 200)  # it has lost its places
        deaf.close()
        silent.close()


def test_a_small_cache_refuses_what_can_never_fit_and_finishes_the_rest(echo_model):
    page_bytes = 2 * 64 * 32 * 4
    with Server(echo_model, "--kv-cache-memory-bytes", 70 * page_bytes) as server, server.client() as client:
        with pytest.raises(openai.BadRequestError, match="2240 tokens"):
            client.completions.create(model=MODEL, prompt=[7] * 2240)
        texts = [f"{i} " * 450 for i in range(6)]  # two prompts fit at once, and then outgrow the cache
        with ThreadPoolExecutor(6) as pool:
            for _ in range(20):
                assert [r.choices[0].message.content for r in pool.map(lambda t: chat(client, t), texts)] == texts
                if server.metric("num_preemptions_total"):
                    break
        assert server.metric("num_preemptions_total") > 0
        to_the_end = chat(client, "x", {"ignore_eos": True}, max_tokens=10**6)
        assert (to_the_end.usage.total_tokens, to_the_end.choices[0].finish_reason) == (2240, "length")


def test_sigterm_lets_running_and_queued_requests_finish(toy_model):
    with Server(toy_model, "--max-num-seqs", 1) as server:
        running = server.send(TEXT, ENDLESS)
        wait_for_load(server, 1)
        queued = [server.send(TEXT, SHORT | {"stream": stream}) for stream in (False, True)]
        wait_for_load(server, 1, 2)
        server.process.send_signal(signal.SIGTERM)

        def refuses_connections():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        wait_until(refuses_connections)
        assert server.process.poll() is None
        running.close()
        assert json.load(queued[0].getresponse())["usage"]["completion_tokens"] == 3
        assert queued[1].getresponse().read().endswith(b'"length"}]}\n\ndata: [DONE]\n\n')
        assert server.process.wait(TIMEOUT) == 0


def test_what_outlasts_the_drain_gets_an_error(toy_model):
    with Server(toy_model, "--shutdown-timeout", 1) as server:
        whole, stream = (server.send(TEXT, ENDLESS | {"n": 8, "stream": stream}) for stream in (False, True))
        stalled = server.send(TEXT, b"{", {"Content-Length": "100"})
        responses, messages = (server.send(route, body | {"stream": True}) for route, body in ENDLESS_CHATS.items())
        wait_for_load(server, 18)
        server.process.send_signal(signal.SIGTERM)
        assert b"shutting down" in stream.getresponse().read().split(b"\n\n")[-3]
        assert whole.getresponse().status == 503
        error, failed = events_in(responses.getresponse().read().decode())[-2:]
        assert [checked(ResponseStreamEvent, event).type for event in (error, failed)] == ["error", "response.failed"]
        assert "shutting down" in failed["response"]["error"]["message"]
        assert checked(ErrorResponse, events_in(messages.getresponse().read().decode())[-1]).error.type == "api_error"
        assert server.process.wait(TIMEOUT) == 0
        stalled.close()


def test_after_a_device_fault_health_fails_and_nothing_hangs(toy_model, tmp_path):
    machine = Machine(tmp_path)
    machine.install("nvidia")
    machine.set(STAND_IN_DIES_WITH=tmp_path / "fault")
    flags = ["--device", "nvidia", "--max-num-seqs", 1, "--max-num-batched-tokens", 1]
    with Server(toy_model, *flags, env=machine.env) as server, server.client() as client:
        stream = client.completions.create(
            model=MODEL, prompt="x", max_tokens=9999, stream=True, extra_body={"ignore_eos": True}
        )
        next(stream)
        queued = server.send(TEXT, SHORT)
        wait_for_load(server, 1, 1)
        assert server.call("/health").status == 200
        (tmp_path / "fault").touch()
        with pytest.raises(openai.APIError, match="launch failure"):
            list(stream)
        assert queued.getresponse().status == 503
        assert server.call("/health").status == 503
        with pytest.raises(openai.InternalServerError, match="Restart the server"):
            streamed_chat(client, "x")
        server.logged("launch failure")


@pytest.mark.parametrize(
    ("config", "shown"),
    [
        ({}, "Sampling: temperature 1\n"),
        ({"temperature": 0.4, "top_k": 9}, "temperature 0.4 (the model's default), top-k 9 (the model's default)\n"),
    ],
)
def test_the_sampling_defaults_are_printed_at_the_start(toy_copy, config, shown):
    (toy_copy / "generation_config.json").write_text(json.dumps(config))
    with Server(toy_copy) as server:
        assert shown in server.log


def test_a_faulty_template_is_reported_at_the_start_and_spoils_only_chats(toy_copy):
    (toy_copy / "chat_template.jinja").write_text("{% for %}")
    with Server(toy_copy) as server:
        assert "Chats will be refused" in server.log
        assert "faulty at line 1" in server.call("/v1/chat/completions", {"messages": user("x")}).text
        assert server.call(TEXT, SHORT).status == 200


def test_metrics_count_what_was_served(toy_model):
    with Server(toy_model) as server:
        for _ in range(2):
            server.call(TEXT, SHORT | {"prompt": [5] * 40})
        server.call(TEXT, {})
        names = [
            "prompt_tokens_total",
            "cached_tokens_total",
            "generation_tokens_total",
            "time_to_first_token_seconds_count",
        ]
        assert [server.metric(name) for name in names] == [80, 32, 6, 2]
        assert server.metric("answers_total", finish_reason="length") == 2
        assert server.metric("errors_total", status="400") == 1
