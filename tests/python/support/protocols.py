"""Responses and messages through the official clients. All that the server sends is checked against their types."""

import functools
import json

import pydantic

from .server import MODEL


def events_in(text):
    """Each event's name must be its type."""
    events = []
    for event in text.removesuffix("\n\n").split("\n\n"):
        name, data = event.splitlines()
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


@functools.cache
def _adapter(kind):
    return pydantic.TypeAdapter(kind)


def checked(kind, value):
    return _adapter(kind).validate_python(value, strict=True)


def response_gist(response):
    """The output without its ids."""

    def gist(item):
        if item.type in ("reasoning", "message"):
            return item.type, "".join(part.text for part in item.content)
        return item.type, item.name, item.arguments if item.type == "function_call" else item.input

    return list(map(gist, response.output))


def respond(client, said, **fields):
    from openai.types.responses import Response

    raw = client.responses.with_raw_response.create(model=MODEL, input=said, **fields)
    return checked(Response, json.loads(raw.text))


def streamed_response(client, said, **fields):
    """The final response. The events before it must build just that."""
    from openai.types.responses import ResponseStreamEvent

    raw = client.responses.with_raw_response.create(model=MODEL, input=said, stream=True, **fields)
    events = [checked(ResponseStreamEvent, event) for event in events_in(raw.http_response.read().decode())]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.type for event in events[:2]] == ["response.created", "response.in_progress"]
    final, done, text = events[-1].response, [], None
    assert (events[-1].type, final.id) == (f"response.{final.status}", events[0].response.id)
    for event in (event for event in events[2:-1] if event.type != "response.in_progress"):
        assert event.output_index == len(done)
        assert (event.item.id if hasattr(event, "item") else event.item_id) == final.output[len(done)].id
        if event.type == "response.output_item.added":
            assert text is None
            text = ""
        elif event.type.endswith(".delta"):
            text += event.delta
        elif event.type == "response.output_item.done":
            assert text == response_gist(final)[len(done)][-1]
            done, text = [*done, event.item], None
        elif event.type.endswith(".done"):
            whole = getattr(event, "part", event).to_dict()
            assert text in (whole.get("text"), whole.get("arguments"), whole.get("input"))
    assert done == final.output
    return final


def respond_both_ways(client, said, **fields):
    whole, streamed = respond(client, said, **fields), streamed_response(client, said, **fields)
    assert (response_gist(whole), whole.status) == (response_gist(streamed), streamed.status)
    assert whole.usage.total_tokens == streamed.usage.total_tokens
    return response_gist(whole)


def _message_fields(said, fields):
    messages = [{"role": "user", "content": said}] if isinstance(said, str) else said
    return {"model": MODEL, "max_tokens": 2000, "messages": messages, **fields}


def message(client, said, **fields):
    from anthropic.types import Message

    raw = client.messages.with_raw_response.create(**_message_fields(said, fields))
    return checked(Message, json.loads(raw.http_response.read()))


def streamed_message(client, said, **fields):
    """As the client puts it together."""
    from anthropic.types import RawMessageStreamEvent

    raw = client.messages.with_raw_response.create(stream=True, **_message_fields(said, fields))
    events = [event for event in events_in(raw.http_response.read().decode()) if event["type"] != "ping"]
    kinds = [checked(RawMessageStreamEvent, event).type for event in events]
    blocks = ["content_block_start", "content_block_stop"] * kinds.count("content_block_start")
    outline = [kind for kind in kinds if kind != "content_block_delta"]
    assert outline == ["message_start", *blocks, "message_delta", "message_stop"]
    with client.messages.stream(**_message_fields(said, fields)) as stream:
        return stream.get_final_message()


def message_gist(reply):
    def gist(block):
        if block.type == "tool_use":
            return block.type, block.name, block.input
        return block.type, getattr(block, block.type)

    return list(map(gist, reply.content)), reply.stop_reason


def message_both_ways(client, said, **fields):
    whole, streamed = message(client, said, **fields), streamed_message(client, said, **fields)
    assert (message_gist(whole), whole.stop_sequence) == (message_gist(streamed), streamed.stop_sequence)
    assert whole.usage.output_tokens == streamed.usage.output_tokens
    return message_gist(whole)
