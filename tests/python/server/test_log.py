"""What the operator sees, and the id that joins it to a response."""

import http.client
import re
import subprocess

from support.chats import user
from support.commands import ANYWARP, TIMEOUT
from support.echo_model import LAG
from support.server import Server, with_limits

SECRET = "s3cret"
BODIES = {
    "/v1/chat/completions": {"messages": user(SECRET)},
    "/v1/responses": {"input": SECRET},
    "/v1/messages": {"messages": user(SECRET), "max_tokens": 99},
}


def line_of(server, response):
    assert response.getheader("x-request-id") == response.getheader("request-id")
    return server.logged(rf"(?m)^[\d-]+ [\d:]+ INFO (.* id={response.getheader('x-request-id')} .*)$")[1]


def test_each_request_has_a_line_without_its_text(echo_model):
    with Server(echo_model, key=SECRET, command=with_limits(THROUGHPUT_SECONDS=0.2)) as server:
        for number, (route, body) in enumerate(BODIES.items()):
            line = line_of(server, server.call(route, body | {"stream": number > 0}))
            counts = f"prompt={LAG + 1} cached={LAG if number else 0} output=7 finish=stop"
            assert re.fullmatch(
                rf"POST {route} 200 id=req_\w+ client=127.0.0.1 {counts} first_token=\S+ total=\S+", line
            )
        assert line_of(server, server.call(route, body | {"model": SECRET})).endswith("error=model_not_found")
        refused = server.call(f"{route}?key={SECRET}", body, {"Authorization": f"Bearer {SECRET}x"})
        assert line_of(server, refused).startswith(f"POST {route} 401")
        assert line_of(server, server.call(f"/{SECRET}%0A", method=SECRET)).startswith("- - 404")
        assert line_of(server, server.call(f"/v1/responses/{SECRET}")).startswith("GET /v1/responses/{name} 404")
        assert server.call("/health").getheader("x-request-id")
        server.logged(
            r"prefill=[\d.]+/s output=[\d.]+/s running=\d waiting=0 preempted=0 cache_held=\d+% cache_hits=\d"
        )
        assert SECRET not in server.log
        assert "/health" not in server.log


def test_vllms_flags_silence_both_kinds_of_line(toy_model):
    flags = ["--disable-uvicorn-access-log", "--disable-log-stats"]
    with Server(toy_model, *flags, command=with_limits(THROUGHPUT_SECONDS=0)) as server:
        assert server.call("/v1/completions", {"prompt": "x", "max_tokens": 2}).status == 200
        server.process.terminate()
        assert server.process.wait(TIMEOUT) == 0
        assert "INFO" not in server.log


def test_a_proxys_id_is_kept_if_it_is_harmless(server):
    for given, is_kept in (("trace-1", True), ("a status=200", False), ("\x9b2J", False), ("x" * 65, False)):
        response = server.call("/v1/models", None, {"X-Request-Id": given})
        assert (response.getheader("x-request-id") == given) == is_kept
        assert line_of(server, response).startswith("GET /v1/models 200")


def test_a_log_that_nobody_reads_stalls_nothing(echo_model):
    command = [*ANYWARP, "serve", echo_model, "--port", "0", "--device", "cpu", "--threads", "1"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, pipesize=4096, text=True)
    try:
        port = next(int(found[1]) for line in process.stderr if (found := re.search(r":(\d+)/v1,", line)))
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
        for _ in range(200):
            connection.request("GET", "/v1/models")
            assert connection.getresponse().read()
        process.terminate()
        assert process.wait(TIMEOUT) == 0
    finally:
        process.kill()
        process.communicate()
