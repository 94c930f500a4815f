"""No request's preparation or grammar can end the server, hold up other requests, or outlive its client."""

import json
import os
import shutil
import signal
from unittest import mock

import pytest

from anywarp.server import limits
from anywarp.server.markdown import markdown
from anywarp.server.protocol import MarkdownRequest
from support.chats import tool, user
from support.commands import TIMEOUT
from support.server import Server, live_processes, wait_until, with_limits

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
SHORT = {"messages": user("hello"), "max_tokens": 2}
ENDLESS_DIGITS = {"prompt": [5], "max_tokens": 32000, "guided_regex": "[0-9]{30000}"}

# Variables make it spin for hours, or take memory.
TEMPLATE = """{% set taken = 'x' * (mib | default(0) * 2**20) %}
{%- for _ in range(spins | default(0)) %}{% for _ in range(100000) %}{% endfor %}{% endfor %}
{{- messages[0].content }}"""


def spinning(padding=0, seconds=0, **variables):
    """Only messages buy a template more CPU time."""
    messages = user("x") * max(round(seconds / limits.SECONDS_PER_MESSAGE), 1)
    return SHORT | {
        "messages": messages,
        "user": "p" * padding,
        "chat_template_kwargs": {"spins": 100_000, **variables},
    }


@pytest.fixture(scope="module")
def spinning_model(toy_model, tmp_path_factory):
    folder = shutil.copytree(toy_model, tmp_path_factory.mktemp("spinning") / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


def chain(length):
    links = {f"n{i}": {"type": "array", "items": {"$ref": f"#/$defs/n{i + 1}"}} for i in range(length)}
    return {"type": "object", "properties": {"a": {"$ref": "#/$defs/n0"}}, "$defs": links | {f"n{length}": {}}}


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"guided_json": chain(15_000)}, id="deep references"),
        pytest.param({"guided_regex": "[bc]?" * 200_000}, id="a long pattern"),
        pytest.param({"guided_choice": [f"{i:x}!" for i in range(150_000)]}, id="many choices"),
        pytest.param({"guided_json": {"const": "z" * (3 << 20)}}, id="a large schema"),
    ],
)
def test_a_grammar_past_its_limits_fails_only_its_request(server, fields):
    response = server.call(CHAT, SHORT | fields)
    assert (response.status, response.json["error"]["code"]) == (400, "request_too_complex")
    assert "limit of" in response.json["error"]["message"]
    answer = server.call(CHAT, SHORT | {"guided_choice": ["he", "she"]}).json["choices"][0]
    assert answer["message"]["content"] == "he"


def test_an_agents_many_tools_are_within_the_limits(toy_server):
    properties = {"path": {"type": "string"}, "lines": {"type": "array", "items": {"type": "integer"}}}
    tools = [tool(f"tool_{i}", i % 2 == 0, **properties) for i in range(128)]
    assert toy_server.call(CHAT, SHORT | {"tools": tools, "truncate_prompt_tokens": 64}).status == 200


def test_descriptions_do_not_count_towards_a_grammars_size(server):
    schema = {"properties": {"title": {"const": 1, "description": "x" * limits.GRAMMAR_BYTES}}, "required": ["title"]}
    body = {"messages": user("{}"), "guided_json": schema | {"type": "object", "additionalProperties": False}}
    assert json.loads(server.call(CHAT, body).json["choices"][0]["message"]["content"]) == {"title": 1}


def test_a_worker_that_dies_while_it_tries_tools_without_strict_costs_only_their_schemas(toy_server):
    faulty, deadly = tool("f", a={"$ref": "#/nowhere"}), tool("g", a={"type": "string", "pattern": "[bc]?" * 100_000})
    body = SHORT | {"tools": [faulty, deadly], "tool_choice": "required", "truncate_prompt_tokens": 64}
    assert toy_server.call(CHAT, body).status == 200
    faulty["function"]["strict"] = True
    assert "nowhere" in toy_server.call(CHAT, body).json["error"]["message"]


def test_markdown_gets_no_more_time_for_being_long():
    worker = mock.MagicMock()
    markdown(worker, MarkdownRequest(text="x" * 190_000))
    assert worker.within.call_args.args[0].seconds == limits.MARKDOWN_SECONDS


def test_a_template_past_its_time_or_memory_fails_only_its_request(spinning_model):
    with Server(spinning_model) as server:
        for path in (CHAT, "/tokenize"):
            body = {"messages": user("x"), "chat_template_kwargs": {"spins": 100_000}}
            assert "limit of 0.6 s" in server.call(path, body).json["error"]["message"]
        assert "limit of 0.6 s" in server.call(CHAT, spinning(4 << 20)).json["error"]["message"]
        assert server.call(CHAT, spinning(spins=0, mib=2000)).status == 400
        assert server.call(CHAT, spinning(spins=0, mib=20)).status == 200


def test_sizes_are_refused_before_the_costly_work(spinning_model):
    """The template never ends, so any other refusal has come before the rendering."""
    wide = [tool(f"t{i}", True, a={"const": "z" * 5000}) for i in range(256)]
    unread = ["\ud800"]  # tokenizing this prompt would fail
    with Server(spinning_model) as server:
        for path, fields, words in (
            (CHAT, {"guided_regex": "a" * (limits.GRAMMAR_BYTES + 1)}, "limit of 1 MiB"),
            (CHAT, {"guided_json": {"const": "z" * limits.GRAMMAR_BYTES}}, "limit of 1 MiB"),
            (CHAT, {"tools": wide}, "limit of 1 MiB"),
            (CHAT, {"messages": user("some words " * 100) * 500}, "maximum context length"),
            ("/tokenize", {"messages": user("x" * (1 << 20)) * 9}, f"limit is {limits.TEXT_LENGTH}"),
            (TEXT, {"prompt": ["x" * 30_000] * 20 + unread, "echo": True, "logprobs": 20}, "would repeat"),
        ):
            assert words in server.call(path, spinning() | fields).json["error"]["message"]


def test_one_slow_tool_among_many_gets_only_a_steps_time(toy_server):
    tools = [tool(f"t{i}", True, a={"type": "string", "pattern": "[bc]?" * 100_000 * (i == 99)}) for i in range(256)]
    response = toy_server.call(CHAT, SHORT | {"tools": tools, "truncate_prompt_tokens": 64})
    assert "pattern or choices takes more than the limit of 0.6 s" in response.json["error"]["message"]


def test_slow_preparation_holds_up_no_other_and_ends_with_its_client_or_the_server(spinning_model):
    with Server(spinning_model, "--shutdown-timeout", 1) as server:
        slow = [server.send(CHAT, spinning(8 << 20, seconds=10)) for _ in range(5)]
        slow += [server.send(CHAT, spinning(seconds=5)) for _ in range(10)]  # these start among the quick ones
        wait_until(lambda: len(server.workers("R")) >= 4)
        assert server.call(CHAT, SHORT).status == server.call("/health").status == 200
        assert server.metric("errors_total") == 0  # so it did not wait for any of them
        for connection in slow:
            connection.close()
        wait_until(lambda: not server.workers("R"))
        assert server.metric("errors_total") == 0

        last, session = server.send(CHAT, spinning(8 << 20, seconds=10)), server.forker
        wait_until(lambda: server.workers("R"))
        server.process.send_signal(signal.SIGTERM)
        assert last.getresponse().status == 503
        assert server.process.wait(TIMEOUT) == 0
        wait_until(lambda: all(own != session for _, own, _ in live_processes().values()))


def test_workers_together_have_a_limit_on_memory(spinning_model):
    with Server(spinning_model, command=with_limits(WORKERS_MEMORY=50 << 20)) as server:
        response = server.call(CHAT, spinning(4 << 20, seconds=10, mib=150))
        assert (response.status, response.json["error"]["code"]) == (429, "memory_full")
        assert server.call(CHAT, SHORT).status == 200


def test_a_request_does_not_fail_for_processes_that_died_before_they_took_it(toy_model):
    with Server(toy_model) as server:
        processes = (*server.workers(), server.forker)
        for process in processes:  # stopped, they seem alive to the server until the request is theirs
            os.kill(process, signal.SIGSTOP)
        waiting = server.send(TEXT, ENDLESS_DIGITS | {"max_tokens": 3})
        assert server.call("/health").status == 200
        for process in processes:
            os.kill(process, signal.SIGKILL)
            wait_until(lambda process=process: process not in live_processes())
        assert json.load(waiting.getresponse())["choices"][0]["text"].isdigit()


def test_a_worker_that_dies_over_a_mask_fails_one_answer_and_a_dead_forker_is_replaced(toy_model):
    with Server(toy_model) as server:
        free = server.send(TEXT, {"prompt": [5], "max_tokens": 32000, "ignore_eos": True})
        wait_until(lambda: server.metric("num_requests_running") == 1)
        held = server.send(TEXT, ENDLESS_DIGITS | {"stream": True}).getresponse()
        held.readline()
        forker = server.forker
        for process in (*server.workers(), forker):
            os.kill(process, signal.SIGKILL)
        last = json.loads(held.read().split(b"\n\n")[-3].strip().removeprefix(b"data: "))
        assert last["error"]["code"] == "request_too_complex"
        wait_until(lambda: forker not in live_processes())
        assert server.call(TEXT, ENDLESS_DIGITS | {"max_tokens": 3}).json["choices"][0]["text"].isdigit()
        assert server.metric("answers_total", finish_reason="error") == 1
        free.close()

        session = server.forker
        server.process.kill()
        wait_until(lambda: all(own != session for _, own, _ in live_processes().values()))
