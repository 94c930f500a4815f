"""Tool calls and formats, from the request to the grammar and back."""

import json
import os
import re
import uuid
from pathlib import Path

import jsonschema
import openai
import pydantic
import pytest

from anywarp.text import formats
from support.chats import both_ways, chat, gist, tool, user
from support.devices import FULL
from support.echo_model import write_echo_model
from support.server import MODEL, Server
from support.texts import write_tokenizer

SYNTAX = {form.name: form.calls for form in formats.FORMATS}
HERMES = SYNTAX["hermes"]
FORMATS = {
    **{name: SYNTAX[name] for name in ("hermes", "llama", "deepseek-v3.1", "kimi", "mistral-list", "mistral")},
    "deepseek": SYNTAX["deepseek-v3"],
    "none": HERMES,
    "qwen3.5": SYNTAX["qwen-xml"],
    "glm4.5": SYNTAX["glm-4.5"],
    "glm4.7": SYNTAX["glm-4.7"],
    "glm4": SYNTAX["glm-4"],
    "minimax": SYNTAX["minimax-m2"],
    "dsml": SYNTAX["deepseek-v4"],
}
# Each has a near relative above. test_parsers.py covers all formats without a server.
VARIANTS = ("deepseek", "glm4.5", "minimax", "mistral")
TOOLS = [tool("weather", city={"type": "string", "maxLength": 12}), tool("dice", sides={"enum": [6, 20]})]
CALLS = [("weather", '{"city": "北京 \\"}"}'), ("dice", '{"sides": 20}')]
NO_THOUGHTS = {"chat_template_kwargs": {"opening": "</think>"}}
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 4}, "size": {"$ref": "#/$defs/size"}},
    "required": ["name", "size"],
    "additionalProperties": False,
    "$defs": {"size": {"type": "integer", "minimum": 10, "maximum": 99}},
}


def following(schema):
    return {"type": "json_schema", "json_schema": {"name": "thing", "schema": schema}}


def check_call(name, arguments):
    jsonschema.validate(
        json.loads(arguments), next(t for t in TOOLS if t["function"]["name"] == name)["function"]["parameters"]
    )


@pytest.mark.parametrize("family", [family for family in FORMATS if FULL or family not in VARIANTS])
def test_a_round_of_calls_in_each_format(tmp_path, family):
    form = FORMATS[family]
    calls = CALLS if form.separator is not None else CALLS[:1]
    with Server(write_echo_model(tmp_path, family)) as server, server.client() as client:
        preamble = "Let me look." if form.trigger else ""
        said = f"<think>hm</think>{preamble}\n{form.write(calls)}"
        assert both_ways(client, said, tools=TOOLS) == ("hm", preamble, calls, "tool_calls")
        assert both_ways(client, said, tools=TOOLS, parallel_tool_calls=False)[2:] == (calls[:1], "tool_calls")
        assert both_ways(client, '{"name": 1} is no call ', tools=TOOLS)[1:3] == ('{"name": 1} is no call ', [])
        assert both_ways(client, form.write(calls), tools=TOOLS, tool_choice="none")[1:3] == (form.write(calls), [])

        # The model is shown the tools, and its own calls as it wrote them.
        message = chat(client, said, tools=TOOLS).choices[0].message
        assert len({call.id for call in message.tool_calls}) == len(calls)
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "RAIN"}
        history = [*user("?"), message.model_dump(), result, *user("!")]
        prompt = chat(client, history, {"return_token_ids": True}, tools=TOOLS).choices[0].prompt_token_ids
        text = server.call("/detokenize", {"tokens": prompt}).json["prompt"]
        arguments = form.spell(CALLS[0][1])
        assert all(part in text for part in (form.head_of("weather") + arguments, '"maxLength": 12', "RAIN")), text

        forced = {"type": "function", "function": {"name": "dice"}}
        only_dice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [forced]}}
        for seed, choice in enumerate(["required", "required", forced, only_dice]):
            sampling = {"temperature": 20, "seed": seed, "tools": TOOLS, "tool_choice": choice}
            _, content, made, finish = both_ways(client, "Never!", NO_THOUGHTS, **sampling)
            assert (content, finish) == ("", "tool_calls")
            assert choice == "required" or {name for name, _ in made} == {"dice"}
            assert len(made) == 1 or (made and choice != forced and form.separator is not None)
            for call in made:
                check_call(*call)

        strict = [tool("dice", True, sides={"enum": [6, 20]})]
        assert both_ways(client, "Only words.", tools=strict)[1:] == ("Only words.", [], "stop")
        mention = f"I could write {form.trigger}."
        said = f"<think>{mention}</think>\n\n{form.write(CALLS[1:])}"
        assert both_ways(client, said, tools=strict) == (mention, "", CALLS[1:], "tool_calls")
        check_call(*both_ways(client, form.write([("dice", '{"sides": 7}')]), tools=strict)[2][0])


def test_tagged_arguments_follow_a_strict_schema(tmp_path):
    form = SYNTAX["qwen-xml"]
    properties = {
        "text": {"type": "string"},
        "unit": {"type": "string", "enum": ["c", "f"]},
        "size": SCHEMA["properties"]["size"],
    }
    strict = tool("note", True, **properties)
    strict["function"]["parameters"] |= {"$defs": SCHEMA["$defs"], "required": ["text", "size"]}
    free = {"type": "function", "function": {"name": "free", "parameters": {"type": "object"}}}
    with Server(write_echo_model(tmp_path, "qwen3.5")) as server, server.client() as client:
        calls = [
            ("note", '{"text": "1\\n</par \\"", "size": 12}'),
            ("note", '{"text": "2", "unit": "f", "size": 99}'),
            ("free", '{"a": 1}'),
        ]
        assert both_ways(client, form.write(calls), tools=[strict, free])[2] == calls
        made = both_ways(client, form.write([("note", '{"text": "x", "unit": "k", "size": 12}')]), tools=[strict])[2]
        jsonschema.validate(json.loads(made[0][1]), strict["function"]["parameters"])
        strict["function"]["parameters"]["minProperties"] = 3
        with pytest.raises(openai.BadRequestError, match="minProperties"):
            chat(client, "x", tools=[strict])


def test_tagged_strings_keep_their_text_whatever_says_that_they_are_strings(tmp_path):
    text = {"$ref": "#/$defs/text"}
    offered = tool("f", version=text, maybe={"anyOf": [text, {"type": "null"}]}, size={"enum": ["1", "2"]}, xml=text)
    offered["function"]["parameters"]["$defs"] = {"text": {"type": "string", "format": "semver"}}
    calls = [("f", '{"version": "1.10", "maybe": "007", "size": "2", "xml": "<parameter>a</parameter> b"}')]
    with Server(write_echo_model(tmp_path, "qwen3.5")) as server, server.client() as client:
        for choice in ("auto", "required"):
            assert both_ways(client, SYNTAX["qwen-xml"].write(calls), tools=[offered], tool_choice=choice)[2] == calls


@pytest.mark.parametrize(("limit", "arguments"), [(40, "{}"), (48, '{"city": "北"}')])
def test_a_call_cut_short_is_json_says_length_and_may_be_sent_back(client, limit, arguments):
    said = HERMES.write([("weather", '{"city": "北 and more"}')])
    _, _, calls, finish = both_ways(client, said, tools=TOOLS, max_tokens=limit)
    assert (calls, finish) == ([("weather", arguments)], "length")
    message = chat(client, said, tools=TOOLS, max_tokens=limit).choices[0].message.model_dump()
    assert both_ways(client, [*user("?"), message, {"role": "tool"}, *user("!")], tools=TOOLS)[1] == "!"


def test_a_call_cut_by_a_stop_string_is_not_called_whole(client):
    cut = both_ways(client, HERMES.write(CALLS), tools=TOOLS, stop="京")
    assert cut[2:] == ([("weather", '{"city": "北"}')], "stop")


def test_a_call_in_unclosed_thinking_is_delivered(client):
    said = f"<think>I will roll.\n{HERMES.write(CALLS[1:])}"
    assert both_ways(client, said, tools=TOOLS) == ("I will roll.", "", CALLS[1:], "tool_calls")


def test_a_forced_tool_without_strict_takes_any_schema(client):
    awkward = tool("f", mail={"type": "string", "pattern": "^(?!x)"}, pattern={"type": "integer", "maximum": 2**63})
    calls = [("f", '{"mail": "a", "pattern": 1}')]
    assert both_ways(client, HERMES.write(calls), tools=[awkward], tool_choice="required")[2] == calls


def test_the_clients_own_parsing(client):
    class Thing(pydantic.BaseModel):
        name: str
        sizes: list[int]

    said = '<think>{"not": "this"}</think>\n\n{"name": "é<|x|>", "sizes": [1, 2]}'
    message = client.chat.completions.parse(model=MODEL, messages=user(said), response_format=Thing).choices[0].message
    assert (message.reasoning_content, message.parsed) == ('{"not": "this"}', Thing(name="é<|x|>", sizes=[1, 2]))


def test_a_format_that_is_not_known_is_a_note(client):
    class Job(pydantic.BaseModel):
        format: Path
        id: pydantic.UUID4

    job = Job(format=Path("/a b"), id=uuid.UUID(int=7, version=4))
    reply = client.chat.completions.parse(model=MODEL, messages=user(job.model_dump_json()), response_format=Job)
    assert reply.choices[0].message.parsed == job


def test_a_model_that_is_thinking_may_finish_first(client):
    opened = {"chat_template_kwargs": {"opening": "<think>\n"}}
    fields = {"response_format": following(SCHEMA), "seed": 1}  # the model has no favourite among the allowed tokens
    reasoning, content, _, finish = both_ways(client, "so</think>No JSON", opened, **fields)
    assert (reasoning, finish) == ("so", "stop")
    jsonschema.validate(json.loads(content), SCHEMA)


def test_a_format_leaves_tools_open(client):
    fields = {"tools": TOOLS, "response_format": {"type": "json_object"}}
    assert both_ways(client, HERMES.write(CALLS[1:]), **fields)[2] == CALLS[1:]
    assert both_ways(client, '{"a": [true]}', **fields)[1:3] == ('{"a": [true]}', [])


def test_random_weights_follow_formats_with_either_kind_of_tokenizer(toy_server, toy_copy):
    with Server(write_tokenizer(toy_copy, "sentencepiece")) as other:
        for server in (toy_server, other):
            with server.client() as client:
                for choice in chat(client, "x", response_format=following(SCHEMA), n=6, temperature=2, seed=1).choices:
                    jsonschema.validate(json.loads(choice.message.content), SCHEMA)
                pattern = r" the/[a-c]{3}[0-9]"
                assert re.fullmatch(pattern, gist(chat(client, "x", {"guided_regex": pattern}).choices[0])[1])
                choices = {"structured_outputs": {"choice": ['say "<|end|>"', "你好\\"]}}
                reply = client.completions.create(model=MODEL, prompt="x", max_tokens=30, extra_body=choices)
                assert reply.choices[0].text in choices["structured_outputs"]["choice"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"response_format": following({"type": "array", "uniqueItems": True})}, "uniqueItems"),
        ({"response_format": following({"$ref": "#/nowhere"})}, "nowhere"),
        ({"response_format": {"type": "json_schema"}}, "lacks its json_schema"),
        ({"extra": {"guided_regex": "("}}, "cannot be held"),
        ({"extra": {"guided_regex": "a"}, "response_format": {"type": "json_object"}}, "only one format"),
        ({"extra": {"ignore_eos": True}, "response_format": {"type": "json_object"}}, "ignore_eos"),
        ({"tool_choice": "required"}, "no tools"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "x"}}}, "not among the tools"),
        ({"tools": TOOLS, "tool_choice": {"type": "function"}}, "lacks"),
        ({"extra": {"guided_regex": "a", "continue_final_message": True}}, "cannot be continued"),
        ({"tools": TOOLS * 2}, "same name"),
    ],
)
def test_what_cannot_be_followed_is_refused(client, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as raised:
        chat(client, "x", **fields)
    assert not re.search(r"%json|x-guidance|start:|at \d+\(", str(raised.value)), "it speaks of our grammar"


def test_without_llguidance_only_constraints_are_refused(echo_model, tmp_path):
    (tmp_path / "llguidance.py").write_text("raise ImportError")
    with Server(echo_model, env=os.environ | {"PYTHONPATH": str(tmp_path)}) as server, server.client() as client:
        assert both_ways(client, HERMES.write(CALLS), tools=TOOLS)[2] == CALLS
        with pytest.raises(openai.BadRequestError, match=r"anywarp\[grammar\]"):
            chat(client, "x", tools=TOOLS, tool_choice="required")
