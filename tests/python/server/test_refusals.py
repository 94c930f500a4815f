"""Bad requests, limits and access."""

import json
import os
import socket

import openai
import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as ChatParameters
from openai.types.completion_create_params import CompletionCreateParamsStreaming as TextParameters
from starlette.datastructures import Headers

from anywarp.server import limits
from anywarp.server.access import Access
from anywarp.server.body import parse_body
from anywarp.server.protocol import ChatRequest
from support.chats import chat, user
from support.commands import anywarp_cli
from support.server import Server

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
HELLO = {"messages": user("hello")}


def error_of(response, status=400):
    assert response.status == status, response.text
    assert set(response.json["error"]) == {"message", "type", "param", "code"}
    return response.json["error"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": None}, "messages: Field required"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot", "content": "x"}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "needs a content"),
        (
            {"messages": user([{"type": "image_url", "image_url": {"url": "x"}}])},
            "reads only text, not images",
        ),
        ({"messages": user([{"type": "text"}])}, "content[0]"),
        ({"messages": user("\ud800")}, "\\ud800"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": "hot"}, "temperature"),
        ({"top_p": 1.5}, "top_p"),
        ({"top_k": 2**40}, "top_k"),
        ({"presence_penalty": 3}, "presence_penalty"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": True}, "max_tokens"),
        ({"seed": 2**64}, "seed"),
        ({"n": 0}, "n"),
        ({"n": limits.ANSWERS + 1}, str(limits.ANSWERS)),
        ({"messages": user("x") * (limits.MESSAGES + 1)}, str(limits.MESSAGES)),
        ({"stop": [""]}, "stop[0]"),
        ({"stop": ["x"] * (limits.STOP_STRINGS + 1)}, str(limits.STOP_STRINGS)),
        ({"stop_token_ids": [999]}, "outside the vocabulary"),
        ({"logit_bias": {"a": 1}}, "logit_bias"),
        ({"logit_bias": {"999": 1}}, "outside the vocabulary"),
        ({"logit_bias": {"1": 101}}, "logit_bias"),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        ({"tools": [{"type": "custom", "custom": {"name": "x"}}]}, "tools[0].type"),
        ({"tools": [{"type": "function", "function": {"name": 'a"b'}}]}, "tools[0].function.name"),
        ({"tool_choice": "sometimes"}, "tool_choice"),
        ({"response_format": {"type": "yaml"}}, "response_format.type"),
        ({"reasoning_effort": "fierce"}, "reasoning_effort"),
        ({"guided_regex": "\ud800"}, "Unicode"),
        ({"messages": [{"role": "assistant", "function_call": {"name": "f"}}]}, "function_call"),
        ({"modalities": ["audio"]}, "modalities is not supported"),
        ({"best_of": 2}, "best_of is not supported"),
        ({"mirostat": 2}, "mirostat is not supported"),
        ({"structured_outputs": {"grammar": "root ::= x"}}, "structured_outputs.grammar is not supported"),
        ({"guided_regex": "a", "guided_choice": ["a"]}, "guided_choice is not supported"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_field_is_refused_by_name(server, fields, named, stream):
    assert named in error_of(server.call(CHAT, HELLO | {"stream": stream} | fields))["message"]


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        (TEXT, {"prompt": []}, "empty"),
        (TEXT, {"prompt": [1, "a"]}, "prompt"),
        (TEXT, {"prompt": [288]}, "287"),
        (TEXT, {"prompt": ["a"] * 65, "n": 2}, "128"),
        (TEXT, {"prompt": "a", "suffix": "b"}, "suffix is not supported"),
        (TEXT, {"prompt": "a", "max_tokens": 0}, "echo"),
        ("/tokenize", {}, "either a prompt or messages"),
        ("/detokenize", {"tokens": [-1]}, "token id"),
        (CHAT, b"", "not JSON"),
        (CHAT, b'{"messages": "\xff"}', "not JSON"),
        (CHAT, b'{"temperature": NaN}', "NaN"),
        (CHAT, b"[]", "JSON object"),
        (CHAT, b"[" * 1_000_000, "64 levels"),
        (CHAT, {"messages": user("") * 40_000}, "100000 arrays, objects and keys"),
        (CHAT, {"messages": [1] * 1_000_000}, "messages[0]"),
        (TEXT, {"prompt": [1.5] * 1_000_000}, "prompt[0]"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_bodies(server, path, body, named):
    assert named in error_of(server.call(path, body))["message"]


def test_the_depth_limit_is_exact(server):
    def nested(depth):
        return HELLO | {"metadata": json.loads("[" * (depth - 1) + "]" * (depth - 1))}

    assert server.call(CHAT, nested(limits.JSON_DEPTH)).status == 200
    assert "levels" in error_of(server.call(CHAT, nested(limits.JSON_DEPTH + 1)))["message"]


def test_nulls_neutral_values_and_a_byte_order_mark_change_nothing(server):
    neutral = {
        "user": "u",
        "store": False,
        "metadata": {},
        "best_of": 1,
        "modalities": ["text"],
        "logit_bias": [],
        "max_tokens": 99.0,
        "truncate_prompt_tokens": -1,
        "stop": "",
        "tools": [],
    }
    for path, parameters, asked in ((CHAT, ChatParameters, HELLO), (TEXT, TextParameters, {"prompt": "hello"})):
        nulls = dict.fromkeys(parameters.__annotations__)
        body = nulls | asked | (neutral if path == CHAT else {})
        saved = json.dumps(body, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
        assert server.call(path, saved).json["choices"] == server.call(path, asked).json["choices"]


@pytest.mark.parametrize(
    "fields",
    [{"response_format": {}}, {"reasoning_effort": "default"}, {"tool_choice": ""}, {"function_call": "auto"}],
)
def test_other_ways_to_ask_for_nothing(server, fields):
    assert server.call(CHAT, HELLO | fields).json["choices"][0]["message"]["content"] == "hello"


@pytest.mark.parametrize("thought", ["Hm.", [{"type": "text", "text": "Hm."}]])
def test_other_clients_messages_mean_the_same_as_ours(thought):
    def read(**fields):
        request = parse_body(json.dumps(fields).encode(), ChatRequest)
        return [message.for_template() for message in request.messages], request.tool_choice

    call, text = {"function": {"name": "f"}}, {"type": "text", "text": "So."}
    parts = [{"type": "thinking", "thinking": thought}, text | {"type": "output_text"}]
    theirs = {"role": "assistant", "content": parts, "tool_calls": [call | {"type": ""}]}
    ours = {"role": "assistant", "content": [text], "reasoning_content": "Hm.", "tool_calls": [call]}
    assert read(messages=[theirs], tool_choice="any") == read(messages=[ours], tool_choice="required")


def test_items_and_strings_are_counted_before_parsing(server):
    for item, count in ((b"1,", limits.JSON_ITEMS), (b'"",', limits.JSON_STRINGS)):
        response = server.call(TEXT, b'{"prompt": [' + item * count + b"not JSON")
        assert f"more than {count}" in error_of(response)["message"]
    assert server.call(CHAT, HELLO | {"user": "," * limits.JSON_ITEMS + '"' * 3 * limits.JSON_STRINGS}).status == 200


def test_a_large_body_is_refused_before_it_is_read(server):
    declared = server.call(CHAT, b"", {"Content-Length": str(limits.BODY_BYTES + 1)})
    assert error_of(declared, 413)["code"] == "request_too_large"
    error_of(server.call(CHAT, b" " * (limits.BODY_BYTES + 1)), 413)  # a client that reads only after it has sent
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as undeclared:
        head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n{1 << 30:x}\r\n"
        undeclared.sendall(head.encode() + b" " * (limits.BODY_BYTES + 1))
        assert undeclared.recv(12) == b"HTTP/1.1 413"


def test_headers_have_a_limit_even_if_they_arrive_at_once(server):
    assert server.call("/health", None, {"X-Long": "x" * (limits.HEADER_BYTES - 1000)}).status == 200
    assert server.call("/health", None, {"X-Long": "x" * limits.HEADER_BYTES}).status == 400


def test_the_names_of_ignored_fields_are_harmless_in_the_header_and_the_log(server):
    fields = {"odd\r\nSet-Cookie: \x1b[2J名": 1, "n" * 5000: 1} | {f"extra{i}": 1 for i in range(1000)}
    for path, body in ((CHAT, HELLO), (CHAT, HELLO | {"stream": True}), ("/tokenize", HELLO)):
        names = server.call(path, body | fields).getheader("x-ignored-fields").split(", ")
        assert (names[:2], len(names)) == (["odd??Set-Cookie???[2J?", "n" * 64], 16)
    server.logged("Set-Cookie")
    assert server.log.count("odd??Set-Cookie") == 1


def test_unknown_routes(server):
    assert "/v1" in error_of(server.call("/chat/completions", HELLO), 404)["message"]
    error_of(server.call(CHAT), 405)
    error_of(server.call("/docs"), 404)


def test_other_sites_are_kept_out_by_default(server):
    assert server.url.startswith("http://127.0.0.1:")
    foreign = {"Origin": "https://other.example", "Content-Type": "text/plain"}
    for response in (server.call(CHAT, HELLO, foreign), server.call(CHAT, None, foreign, "OPTIONS")):
        assert "--allowed-origins" in error_of(response, 403)["message"]
        assert response.getheader("access-control-allow-origin") is None
    rebound = {"Host": f"other.example:{server.port}", "Origin": f"http://other.example:{server.port}"}
    error_of(server.call(CHAT, HELLO, rebound), 403)
    assert server.call(CHAT, HELLO, {"Origin": server.url}).status == 200


def test_a_key_guards_all_but_health_and_the_page(echo_model):
    site = "https://app.example"
    with Server(echo_model, "--allowed-origins", site + "/", env=os.environ | {"ANYWARP_API_KEY": "s3cret"}) as server:
        for headers in (
            {},
            {"Authorization": "Bearer s3cre"},
            {"Authorization": "Bearer é"},
            {"Authorization": "s3cret"},
            {"x-api-key": "s3cre"},
        ):
            for path in (CHAT, TEXT, "/v1/responses", "/tokenize", "/detokenize", "/markdown"):
                error_of(server.call(path, HELLO, headers), 401)
            for path in ("/v1/models", "/v1/responses/resp_0", "/metrics", "/anything"):
                error_of(server.call(path, None, headers), 401)
        assert [server.call(path).status for path in ("/health", "/", "/static/../metrics")] == [200, 200, 404]
        with server.client(api_key="wrong") as client, pytest.raises(openai.AuthenticationError):
            chat(client, "x")
        with server.client(api_key="s3cret", default_headers={"Origin": site}) as client:
            assert chat(client, "x").choices[0].message.content == "x"
        asking = {
            "Origin": site,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        }
        assert server.call(CHAT, None, asking, "OPTIONS").getheader("access-control-allow-origin") == site
        assert "s3cret" not in server.log


def test_each_of_several_keys_is_a_caller_of_its_own(echo_model):
    access = Access(["red", "green"], [], True)
    callers = [
        access.check("POST", CHAT, Headers({"authorization": f"Bearer {key}"})) for key in ("red", "green", "red ")
    ]
    assert callers[0] == callers[2] != callers[1]
    assert Access([], [], True).check("POST", CHAT, Headers({"authorization": "Bearer red"})) == ""
    with Server(echo_model, "--api-key", "red", "--api-key", "green") as server:
        keys = ("red", "green", "blue", "redgreen")
        assert [server.call(CHAT, HELLO, {"Authorization": f"Bearer {k}"}).status for k in keys] == [200, 200, 401, 401]


def test_bad_flags_and_a_taken_port_are_found_before_the_model(server):
    assert "--port" in anywarp_cli("serve", "no-such-model", "--port", server.port, status=1).stderr
    assert "not empty" in anywarp_cli("serve", "no-such-model", "--api-key", "", status=2).stderr
    assert "https://" in anywarp_cli("serve", "no-such-model", "--allowed-origins", "app.example", status=2).stderr
