"""/v1/messages through Anthropic's client, on a model that says what it is told to."""

import re

import anthropic
import pydantic
import pytest
from anthropic.types import ErrorResponse

from anywarp.text.formats.hermes import HERMES
from support.chats import user
from support.echo_model import CONTEXT, LAG
from support.protocols import checked, message, message_both_ways, message_gist, streamed_message
from support.server import MODEL, Server

ROUTE = "/v1/messages"
SIDES = {"type": "object", "properties": {"sides": {"enum": [6, 20]}}, "required": ["sides"]}
DICE = {"name": "dice", "description": "Rolls.", "input_schema": SIDES | {"additionalProperties": False}}
ROLLS = [("dice", '{"sides": 20}'), ("dice", '{"sides": 6}')]
THINKING = {"thinking": {"type": "adaptive"}}
write = HERMES.calls.write


@pytest.fixture
def client(anthropic_client):
    return anthropic_client


def test_thinking_and_text_are_blocks(client):
    blocks = [("thinking", "hm, 好"), ("text", "a\n\n\u2028b")]
    assert message_both_ways(client, "<think>hm, 好</think>a\n\n\u2028b", **THINKING) == (blocks, "end_turn")
    assert message_both_ways(client, "") == ([], "end_turn")


@pytest.mark.parametrize("ask", [message, streamed_message])
def test_a_round_of_calls(client, ask):
    said = f"<think>hm</think>Let me.\n{write(ROLLS)}"
    first = ask(client, said, tools=[DICE], **THINKING)
    calls = [("tool_use", "dice", {"sides": sides}) for sides in (20, 6)]
    assert message_gist(first) == ([("thinking", "hm"), ("text", "Let me."), *calls], "tool_use")
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": call.id} for call in first.content[2:]]
    assert results[0] != results[1]
    history = [*user(said), {"role": "assistant", "content": first.content}, *user(results)]
    assert message_gist(ask(client, history, tools=[DICE])) == ([("text", first.content[3].id)], "end_turn")


def test_usage_adds_up_to_the_count_and_shows_the_cache(client):
    fields = {"system": "Counted.", "tools": [DICE]}
    count = client.messages.count_tokens(model=MODEL, messages=user("héllo"), **fields).input_tokens
    for usage in (message(client, "héllo", **fields).usage, streamed_message(client, "héllo", **fields).usage):
        assert usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens == count > LAG
        assert usage.output_tokens == 7
    assert 0 < usage.input_tokens <= 32
    assert client.messages.count_tokens(model=MODEL, messages=user("x"), system="x" * CONTEXT).input_tokens > CONTEXT


def test_each_way_to_stop(client):
    assert message_both_ways(client, "abcdef", max_tokens=2) == ([("text", "ab")], "max_tokens")
    assert message_both_ways(client, "abcdef", stop_sequences=["ef", "cd"]) == ([("text", "ab")], "stop_sequence")
    assert message(client, "abcdef", stop_sequences=["ef", "cd"]).stop_sequence == "cd"
    full = message(client, "abcdef" * 9, system="x" * (CONTEXT - LAG - 20))
    assert full.stop_reason == "model_context_window_exceeded"


def test_a_call_that_is_cut_has_no_half_of_a_command(client):
    said = write([("dice", '{"then": "rm -r /a/b"}')])
    cut = ([("tool_use", "dice", {})], "max_tokens")
    assert message_both_ways(client, said, tools=[DICE], max_tokens=said.index("/b")) == cut


def test_tool_choice(client):
    fields = {"tools": [DICE], "extra_body": {"seed": 1, "chat_template_kwargs": {"opening": "</think>"}}}
    for choice in ({"type": "tool", "name": "dice"}, {"type": "any", "disable_parallel_tool_use": True}):
        ((_, name, given),), reason = message_both_ways(client, "No.", tool_choice=choice, **fields)
        assert (name, given["sides"] in (6, 20), reason) == ("dice", True, "tool_use")
    never = message_both_ways(client, write(ROLLS), tools=[DICE], tool_choice={"type": "none"})
    assert never == ([("text", write(ROLLS))], "end_turn")


def test_the_clients_own_parsing(client):
    class Thing(pydantic.BaseModel):
        sizes: list[int]

    said = user('{"sizes": [1, 2]} and more')
    reply = client.messages.parse(model=MODEL, max_tokens=99, messages=said, output_format=Thing)
    assert reply.parsed_output == Thing(sizes=[1, 2])


def test_the_model_is_listed(client):
    (listed,) = client.models.list()
    assert (listed.id, listed.type, listed.max_input_tokens) == (MODEL, "model", CONTEXT)
    assert client.models.retrieve(MODEL) == listed


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        ({"max_tokens": None}, 400, "max_tokens: Field required"),
        ({"messages": []}, 400, "messages"),
        ({"messages": user([{"type": "image", "source": {}}])}, 400, "reads only text, not images"),
        (
            {"messages": user([{"type": "document", "source": {"type": "url"}}])},
            400,
            "content[0]: the server reads no PDF",
        ),
        ({"messages": user([{"type": "tool_use", "id": "a", "name": "f"}])}, 400, "message of the assistant"),
        ({"messages": user([{"type": "tool_result"}])}, 400, "messages[0].content[0].tool_use_id"),
        ({"messages": user([{"text": "x"}])}, 400, "messages[0].content[0].type: Field required"),
        ({"messages": user("\ud800")}, 400, "\\ud800"),
        ({"messages": user("x") * 10_001}, 400, "10000"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, 400, "no built-in tool"),
        ({"tools": [DICE], "tool_choice": {"type": "tool", "name": "x"}}, 400, "not among the tools"),
        ({"stop_sequences": [""]}, 400, "stop_sequences[0]"),
        ({"top_p": 2}, 400, "top_p"),
        ({"mcp_servers": [{}]}, 400, "mcp_servers is not supported"),
        ({"metadata": "x" * (16 << 20)}, 413, "larger than the limit"),
        ({"model": "another"}, 404, "--served-model-name"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_field_is_refused_by_name(server, fields, status, named):
    response = server.call(ROUTE, {"messages": user("x"), "max_tokens": 9, "stream": True} | fields)
    body = checked(ErrorResponse, response.json)
    assert (response.status, body.request_id) == (status, response.getheader("request-id"))
    assert named in body.error.message


def test_too_long_a_prompt_is_refused_in_the_words_that_agents_know(client):
    with pytest.raises(anthropic.BadRequestError) as raised:
        message(client, "x", system="x" * CONTEXT)
    count = client.messages.count_tokens(model=MODEL, messages=user("x"), system="x" * CONTEXT).input_tokens
    assert re.search(f"prompt is too long: {count} tokens > {CONTEXT - 1} maximum", str(raised.value))


def test_the_key_comes_in_either_header_and_has_one_cache(echo_model):
    with Server(echo_model, "--api-key", "red", "--api-key", "green") as server:
        with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
            message(server.anthropic(api_key="blue"), "x")
        assert server.call(f"{ROUTE}/count_tokens", {"messages": user("x")}).status == 401
        keys = ({"api_key": "red"}, {"api_key": "green"}, {"api_key": None, "auth_token": "red"})
        cached = [message(server.anthropic(**key), "x").usage.cache_read_input_tokens for key in keys]
        assert cached == [0, 0, LAG]
