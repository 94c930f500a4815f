"""Chats through OpenAI's own client."""

import json

from openai.types.chat import ChatCompletion

from .server import MODEL


def user(text):
    return [{"role": "user", "content": text}]


def _request(said, extra):
    """A text also goes into a template variable, where the echo model finds its markers as tokens."""
    if not isinstance(said, str):
        return said, extra
    extra = extra or {}
    return user(said), extra | {"chat_template_kwargs": {"said": said, **extra.get("chat_template_kwargs", {})}}


def chat(client, said, extra=None, **fields):
    """`said` is a text or messages. The response is checked against the client's types."""
    messages, extra = _request(said, extra)
    raw = client.chat.completions.with_raw_response.create(model=MODEL, messages=messages, extra_body=extra, **fields)
    return ChatCompletion.model_validate(json.loads(raw.text), strict=True)


def streamed_chat(client, said, extra=None, **fields):
    """The same as a stream, put together by the client."""
    from openai.lib.streaming.chat import ChatCompletionStreamState

    messages, extra = _request(said, extra)
    state = ChatCompletionStreamState()
    options = {"stream": True, "stream_options": {"include_usage": True}}
    for chunk in client.chat.completions.create(model=MODEL, messages=messages, extra_body=extra, **options, **fields):
        type(chunk).model_validate(chunk.to_dict(), strict=True)
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def gist(choice):
    message = choice.message
    calls = [(call.function.name, call.function.arguments) for call in message.tool_calls or []]
    assert getattr(message, "reasoning", "") == getattr(message, "reasoning_content", "")
    return getattr(message, "reasoning_content", ""), message.content or "", calls, choice.finish_reason


def both_ways(client, *arguments, **fields):
    """(reasoning, content, calls, finish_reason), which must be the same whole and streamed."""
    whole, streamed = chat(client, *arguments, **fields), streamed_chat(client, *arguments, **fields)
    assert gist(streamed.choices[0]) == gist(whole.choices[0])
    assert streamed.usage.completion_tokens == whole.usage.completion_tokens
    return gist(whole.choices[0])


def tool(name, strict=False, **properties):
    parameters = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    return {"type": "function", "function": {"name": name, "parameters": parameters, "strict": strict}}
