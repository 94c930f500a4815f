"""/v1/responses through OpenAI's client, on a model that says what it is told to."""

import json
import random

import openai
import pydantic
import pytest

from anywarp.server.responses.store import Store, Stored
from anywarp.server.responses.tools import CustomInput
from anywarp.text.formats import GLM_47, HERMES, QWEN_XML
from anywarp.text.lenient_json import is_json
from support.chats import user
from support.devices import FULL
from support.echo_model import CONTEXT, LAG, write_echo_model
from support.protocols import events_in, respond, respond_both_ways, response_gist, streamed_response
from support.server import MODEL, Server, with_limits

ROUTE = "/v1/responses"
SIDES = {"type": "object", "properties": {"sides": {"enum": [6, 20]}}, "required": ["sides"]}
DICE = {"type": "function", "name": "dice", "parameters": SIDES, "strict": False}
PATCH = {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"}}
ROLL = ("dice", '{"sides": 20}')
TEXT = '*** "Begin"\n\\ 🎉\u2028'
write = HERMES.calls.write


def test_reasoning_and_text_are_items(client):
    said = "<think>hm, 好</think>data: [DONE]\n\n\u2028"
    assert respond_both_ways(client, said) == [("reasoning", "hm, 好"), ("message", "data: [DONE]\n\n\u2028")]
    usage = respond(client, said, instructions="Once.").usage
    again = respond(client, said, instructions="Once.").usage
    assert (again.input_tokens, again.output_tokens) == (usage.input_tokens, len(said.encode()) + 1)
    assert again.output_tokens_details.reasoning_tokens == len("hm, 好</think>".encode()) + 1
    assert again.input_tokens - 32 <= again.input_tokens_details.cached_tokens < again.input_tokens


@pytest.mark.parametrize("ask", [respond, streamed_response])
@pytest.mark.parametrize("carry", ["items", "previous_response_id", "references"])
def test_a_round_of_calls(client, ask, carry):
    said = f"<think>hm</think>Let me.\n{write([ROLL, ('patch', json.dumps({'input': TEXT}))])}"
    first = ask(client, said, tools=[DICE, PATCH])
    calls = [("function_call", *ROLL), ("custom_tool_call", "patch", TEXT)]
    assert response_gist(first) == [("reasoning", "hm"), ("message", "Let me."), *calls]
    results = [{"type": f"{c.type}_output", "call_id": c.call_id, "output": c.call_id} for c in first.output[2:]]
    assert results[0]["call_id"] != results[1]["call_id"]

    replayed = [*user(said), *(item.to_dict() for item in first.output), *results]
    items, fields = {
        "items": (replayed, {}),
        "previous_response_id": (results, {"previous_response_id": first.id}),
        "references": ([*user(said), *({"id": item.id} for item in first.output), *results], {}),
    }[carry]
    second = ask(client, items, tools=[DICE, PATCH], **fields)
    assert second.output_text == results[-1]["call_id"]
    # However the history came, the prompt is the same, and so all of it is in the cache now.
    usage = respond(client, replayed, tools=[DICE, PATCH]).usage
    assert usage.input_tokens == second.usage.input_tokens <= usage.input_tokens_details.cached_tokens + 32


def test_the_clients_own_stream_and_parsing(client):
    class Thing(pydantic.BaseModel):
        sizes: list[int]

    said = '<think>{}</think>{"sizes": [1, 2]}'
    with client.responses.stream(model=MODEL, input=said, text_format=Thing) as stream:
        assert stream.get_final_response().output_parsed == Thing(sizes=[1, 2])
    form = {"format": {"type": "json_schema", "name": "roll", "schema": SIDES | {"additionalProperties": False}}}
    assert json.loads(respond(client, '{"sides": 7}', text=form).output_text)["sides"] in (6, 20)


def test_tool_choice(client):
    code = {"type": "custom", "name": "code", "format": {"type": "grammar", "syntax": "regex", "definition": "[ab]{3}"}}
    fields = {"tools": [DICE | {"parameters": SIDES | {"additionalProperties": False}}, code], "temperature": 20}
    fields["extra_body"] = {"seed": 1, "chat_template_kwargs": {"opening": "</think>"}}
    ((_, name, text),) = respond_both_ways(client, "No.", tool_choice={"type": "custom", "name": "code"}, **fields)
    assert (name, len(text), text.strip("ab")) == ("code", 3, "")
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "dice"}]}
    ((_, name, text),) = respond_both_ways(client, "No.", tool_choice=allowed, parallel_tool_calls=False, **fields)
    assert (name, json.loads(text)["sides"] in (6, 20)) == ("dice", True)
    assert respond_both_ways(client, write([ROLL]), tools=[DICE], tool_choice="none") == [("message", write([ROLL]))]


def test_a_tool_in_a_namespace_comes_back_in_it(client):
    tools = [{"type": "namespace", "name": "games", "description": "Games.", "tools": [DICE]}]
    (call,) = streamed_response(client, write([("games.dice", ROLL[1])]), tools=tools).output
    assert (call.namespace, call.name, call.arguments) == ("games", *ROLL)


def test_a_call_with_an_empty_name_is_still_a_call(client):
    said = '<tool_call>{"arguments": {}, "name": ""}</tool_call>'
    assert respond_both_ways(client, said, tools=[DICE]) == [("function_call", "", "{}")]


@pytest.mark.parametrize("family", ["qwen3.5", "glm4.7"] if FULL else ["qwen3.5"])
def test_tagged_calls_give_a_custom_tools_text_and_stay_open_wherever_they_are_cut(tmp_path, family):
    syntax = (QWEN_XML if family == "qwen3.5" else GLM_47).calls
    said = syntax.write([("patch", json.dumps({"input": TEXT}))])
    with Server(write_echo_model(tmp_path, family)) as server, server.client() as client:
        assert respond_both_ways(client, said, tools=[PATCH]) == [("custom_tool_call", "patch", TEXT)]
        said = syntax.write([("dice", '{"a": "b", "sides": 20}')])
        for limit in range(said.index("dice"), len(said), 3):
            for call in respond(client, said, tools=[DICE], max_output_tokens=limit).output:
                if call.type == "function_call":
                    assert is_json(call.arguments) == (call.status == "completed")
                    assert call.status == "incomplete" or call.arguments == '{"a": "b", "sides": 20}'


def test_a_built_in_tool_is_named_as_ignored(server):
    response = server.call(ROUTE, {"input": "x", "tools": [{"type": "web_search"}], "truncation": "auto"})
    assert (response.json["tools"], response.getheader("x-ignored-fields")) == ([], "truncation, tools.web_search")


def test_a_call_that_is_cut_cannot_be_run_but_may_be_sent_back(client):
    said = write([("dice", '{"sides": 20, "then": "rm -r /a/b"}')])
    fields = {"tools": [DICE], "max_output_tokens": said.index("/b")}
    assert respond_both_ways(client, said, **fields) == [("function_call", "dice", '{"sides": 20, "then": "rm -r /a')]
    cut = respond(client, said, **fields)
    assert (cut.status, cut.output[0].status) == ("incomplete", "incomplete")
    assert cut.incomplete_details.reason == "max_output_tokens"
    assert respond(client, "Go on.", previous_response_id=cut.id, tools=[DICE]).output_text == "Go on."


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (json.dumps({"input": TEXT}), TEXT),
        (json.dumps({"input": TEXT, "more": "x"}, ensure_ascii=False, indent=1), TEXT),
        (json.dumps({"why": "x", "input": TEXT}), TEXT),
        (json.dumps({"patch": TEXT}), TEXT),
        ('{"input": "a\\ud83cb and more than that"}', "a\ud83cb and more than that"),
        ('{"input": [1]}', "[1]"),
        ('{"a": 1, "b": 2}', '{"a": 1, "b": 2}'),
        ('{"input": "cut', "cut"),
        ("", ""),
    ],
)
def test_a_custom_tools_input_does_not_depend_on_the_chunks(arguments, text):
    for size in (1, 2, 5, 1000):
        reader = CustomInput()
        streamed = "".join(reader.feed(arguments[at : at + size]) for at in range(0, len(arguments), size))
        whole, rest = reader.finish(arguments)
        assert (whole, streamed + rest) == (text, text)
        assert streamed == TEXT or not arguments.startswith('{"input": "***')


def test_a_stored_response_can_be_read_and_deleted(client):
    first = respond(client, "one")
    second = respond(client, "two", previous_response_id=first.id)
    assert client.responses.retrieve(first.id).to_dict() == first.to_dict()
    client.responses.delete(first.id)
    third = respond(client, "three", previous_response_id=second.id)
    assert third.usage.input_tokens - second.usage.input_tokens == len("user: two.assistant: two.")
    for gone in (first.id, respond(client, "x", store=False).id):
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(gone)
        with pytest.raises(openai.BadRequestError, match="not stored") as raised:
            respond(client, "x", previous_response_id=gone)
        assert raised.value.code == "previous_response_not_found"


def test_each_key_has_its_own_bounded_store(echo_model):
    command = with_limits(STORED_BYTES=8000, BODY_BYTES=2000)
    with Server(echo_model, "--api-key", "red", "--api-key", "green", command=command) as server:
        red, green = server.client(api_key="red"), server.client(api_key="green")
        kept = respond(red, "secret")
        for fields in ({"said": "x", "previous_response_id": kept.id}, {"said": [{"id": kept.output[0].id}]}):
            with pytest.raises(openai.BadRequestError, match="not stored"):
                respond(green, **fields)
        for use in (green.responses.retrieve, green.responses.delete):
            with pytest.raises(openai.NotFoundError):
                use(kept.id)
        flood = [respond(green, "x").id for _ in range(8)]
        with pytest.raises(openai.NotFoundError):
            green.responses.retrieve(flood[0])
        assert red.responses.retrieve(kept.id).output_text == "secret"
        long = respond(red, "x" * 600, previous_response_id=kept.id)
        with pytest.raises(openai.APIStatusError, match="With its earlier turns"):
            respond(red, "x" * 600, previous_response_id=long.id)


def test_the_store_counts_shared_turns_once_and_never_passes_its_size():
    rng, store, held = random.Random(0), Store(50_000), {}
    for number in range(500):
        parent = store.get(str(rng.randrange(max(number - 9, 0), number + 1)))
        held[str(number)] = entry = Stored((*(parent.history if parent else ()), rng.randbytes(900)), b"{}")
        store.put(str(number), entry)
        if number % 7 == 0:
            store.delete(str(number))
        held = {name: entry for name, entry in held.items() if store.get(name)}
        parts = {part for entry in held.values() for part in entry.history}
        assert store.size == sum(entry.own_bytes for entry in held.values()) + 900 * len(parts) <= 50_000
    assert len(held) > 10


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"input": []}, "input is empty"),
        ({"input": user([{"type": "input_image", "image_url": "x"}])}, "reads only text, not images"),
        ({"input": [{"type": "web_search_call"}]}, "input[0].type: 'web_search_call' is not supported"),
        ({"input": [{"type": "function_call", "name": "f"}]}, "input[0].call_id"),
        ({"input": "\ud800"}, "\\ud800"),
        ({"input": user("x") * 10_001}, "10000"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "name at its top level"),
        ({"tools": [DICE | {"name": 'a"b'}]}, "tools[0].name"),
        ({"tools": [DICE] * 2}, "same name"),
        ({"tools": [{"type": "namespace", "name": "n", "tools": [DICE] * 257}]}, "256"),
        ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tool_choice must name"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format lacks its schema"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"temperature": -1}, "temperature"),
        ({"background": True}, "background is not supported"),
        ({"conversation": "c"}, "conversation is not supported"),
        ({"include": ["message.output_text.logprobs"]}, "no logprobs"),
    ],
)
def test_a_bad_field_is_refused_by_name(server, fields, named):
    response = server.call(ROUTE, {"input": "x", "stream": True} | fields)
    assert (response.status, response.json["error"]["type"]) == (400, "invalid_request_error")
    assert named in response.json["error"]["message"]


def test_every_field_of_the_client_may_be_null(server):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Parameters

    response = server.call(ROUTE, dict.fromkeys(Parameters.__annotations__) | {"input": "x"})
    assert (response.status, response.getheader("x-ignored-fields")) == (200, None)


def test_too_long_an_input_is_reported_where_each_client_looks(server, client):
    fields = {"instructions": "x" * (CONTEXT - LAG)}
    with pytest.raises(openai.BadRequestError, match="maximum context length") as raised:
        respond(client, "x", **fields)
    assert raised.value.code == "context_length_exceeded"
    with pytest.raises(openai.APIError, match="maximum context length"):
        list(client.responses.create(model=MODEL, input="x", stream=True, **fields))
    last = events_in(server.call(ROUTE, {"input": "x", "stream": True, **fields}).text)[-1]
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")
