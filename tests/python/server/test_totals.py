"""Limits on what requests hold together, on what they can make the server send, and on connections."""

import json
import random
import select
import socket

import pydantic
import pytest

from anywarp.server import limits
from anywarp.server.body import parse_body
from anywarp.server.errors import ApiError
from support.commands import TIMEOUT
from support.server import Server, wait_until, with_limits

TEXT = "/v1/completions"
SHORT = {"prompt": [5], "max_tokens": 1}


def connect(server, sent=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=TIMEOUT)
    connection.sendall(sent)
    return connection


def head(length):
    return f"POST {TEXT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def trickle(connection):
    """Sends a byte now and then. Returns the start of the server's reply, which is empty if it closes."""
    try:
        wait_until(lambda: select.select([connection], [], [], 0.05)[0] or not connection.send(b"a"))
        return connection.recv(12)
    except ConnectionError:
        return b""


def code_of(response):
    return response.status, response.json.get("error", {}).get("code")


def test_bodies_and_prompts_have_limits_in_sum_that_short_requests_pass(toy_model):
    command = with_limits(BUFFERED_BYTES=1 << 20, PREPARED_BYTES=200_000)
    with Server(toy_model, "--max-num-seqs", 1, "--max-queue", 8, command=command) as server:
        large = SHORT | {"user": "u" * 600_000}
        with connect(server, head(900_000)):  # a declared length alone takes nothing
            assert server.call(TEXT, large).status == 200
        with (
            connect(server, head(900_000) + b" " * 800_000) as one,
            connect(server, head(900_000) + b" " * 800_000) as two,
        ):
            refused = select.select([one, two], [], [], TIMEOUT)[0][0]
            assert refused.recv(12) == b"HTTP/1.1 429"
            assert server.call(TEXT, SHORT).status == 200
        wait_until(lambda: server.call(TEXT, large).status == 200)

        long = {"prompt": [[7] * 30_000] * 3, "max_tokens": 2000, "ignore_eos": True}  # 180 kB when prepared
        first = server.send(TEXT, long)
        wait_until(lambda: server.metric("num_requests_waiting") == 2)
        assert code_of(server.call(TEXT, long)) == (429, "memory_full")
        first.close()


def test_headers_and_bodies_have_deadlines_however_they_trickle(toy_model):
    with Server(toy_model, command=with_limits(HEADER_SECONDS=2, CLIENT_SECONDS=2)) as server:
        running = server.send(TEXT, {"prompt": [5], "max_tokens": 32000, "ignore_eos": True})
        reused = server.send("/health")
        reused.getresponse().read()
        reused.sock.sendall(b"GET /health HTTP/1.1\r\nX-Slow: ")
        with connect(server) as silent, connect(server, head(10**6)) as body, connect(server, head(10**9)) as refused:
            assert refused.recv(1000).startswith(b"HTTP/1.1 413")
            refused.sendall(b"a")
            assert trickle(reused.sock) == silent.recv(1) == b""
            assert trickle(body) == b"HTTP/1.1 408"
            wait_until(lambda: not trickle(refused))
        assert server.metric("num_requests_running") == 1  # a request that has arrived has no deadline
        running.close()
        reused.close()


def test_silent_connections_give_way_and_busy_ones_do_not(toy_model):
    flags = ["--max-num-seqs", 1, "--max-queue", 5]
    with Server(toy_model, *flags, command=with_limits(SPARE_CONNECTIONS=0, HEADER_SECONDS=3600)) as server:
        endless = {"prompt": [5], "max_tokens": 32000, "ignore_eos": True, "stream": True}
        busy = [server.send(TEXT, endless).getresponse()]
        silent = [connect(server, head(9) if i % 2 else b"") for i in range(20)]
        assert server.call("/health").status == 200
        assert [each.recv(1) for each in silent[:4:2]] == [b"", b""]
        assert server.metric("num_requests_running") == 1
        busy += [server.send(TEXT, endless).getresponse() for _ in range(5)]
        assert [response.status for response in busy] == [200] * 6
        with connect(server) as extra:
            assert extra.recv(12) == b"HTTP/1.1 503"
        for each in busy + silent:
            each.close()


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        (TEXT, {"prompt": [9] * 8000, "echo": True, "logprobs": 20, "n": 100, "max_tokens": 0}, "response_too_large"),
        ("/detokenize", {"tokens": [1] * 1_000_000}, "text_too_long"),  # a token of nine bytes
        ("/tokenize", {"prompt": "a" * (limits.TEXT_LENGTH + 1)}, "text_too_long"),
        ("/markdown", {"text": "<" * (limits.TEXT_LENGTH + 1)}, "text_too_long"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_response_far_larger_than_its_request_is_refused(server, path, body, code):
    assert code_of(server.call(path, body)) == (400, code)


def test_a_long_response_arrives_whole(server):
    text = "".join(random.Random(0).choices("ab 你", k=200_000))
    tokens = server.call("/tokenize", {"prompt": text, "add_special_tokens": False}).json["tokens"]
    assert server.call("/detokenize", {"tokens": tokens}).json["prompt"] == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_parts_are_counted_exactly_whatever_the_strings_hold(monkeypatch, encoding):
    rng = random.Random(encoding)

    def text():
        return "".join(rng.choices('[]{}:"\\≛a', k=rng.randint(0, 5)))  # in UTF-16, ≛ has the bytes of [ and "

    def value(depth):
        items = [value(depth - 1) if depth and rng.random() < 0.6 else text() for _ in range(rng.randint(0, 3))]
        return items if rng.random() < 0.5 else {text(): item for item in items}

    def parts(given):
        if isinstance(given, dict):
            return len(given) + parts(list(given.values()))
        return 1 + sum(map(parts, given)) if isinstance(given, list) else 0

    anything = pydantic.create_model("Anything")
    for _ in range(200):
        given = {"a": value(4)}
        body = json.dumps(given, ensure_ascii=False).encode(encoding)
        monkeypatch.setattr(limits, "JSON_PARTS", parts(given))
        parse_body(body, anything)
        monkeypatch.setattr(limits, "JSON_PARTS", parts(given) - 1)
        with pytest.raises(ApiError, match="arrays, objects and keys"):
            parse_body(body + " is not parsed".encode(encoding.removesuffix("-sig")), anything)
