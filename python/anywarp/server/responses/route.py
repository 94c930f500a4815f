"""/v1/responses: its request as a chat."""

import json
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...text.messages import Message
from ..chat import plan_answers
from ..errors import ApiError, to_json
from ..fields import KnownFields
from ..prompts import TooLongError
from ..protocol import ContentPart
from ..service import Service
from ..translation import LEFT_OUT, Turns, as_chat, unpack_reasoning
from ..writer import Plan, StreamedRefusal
from . import request as fields
from .tools import Toolbox, full_name
from .writer import Envelope, ResponseWriter, response_id_of


class Lookup(NamedTuple):
    """A worker has no store. It asks the server for these responses, and is given the request again with them."""

    previous: str | None
    referred: set[str]  # whose output items the input refers to


class Recalled(NamedTuple):
    """JSON lists of items."""

    history: tuple[bytes, ...]
    outputs: Mapping[str, bytes]  # by the response's id


def _items_in(text: bytes) -> list[fields.Item]:
    return fields.History.model_validate({"items": json.loads(text)}).items


def _resolved(items: list[fields.Item], outputs: Iterable[bytes]) -> list[fields.Item]:
    """With each reference replaced by its item. None may come twice, so references cannot multiply a request's size."""
    known = {getattr(item, "id", ""): item for output in outputs for item in _items_in(output)}
    resolved = []
    for index, item in enumerate(items):
        if isinstance(item, fields.Reference) and item.id not in known:
            message = f"input[{index}] refers to an item that is not stored, or to one twice. Send the item itself."
            raise ApiError(400, message, f"input[{index}].id", "item_not_found")
        resolved.append(known.pop(item.id) if isinstance(item, fields.Reference) else item)
    return resolved


def _joined(parts: list[fields.Part]) -> str:
    return "\n".join(LEFT_OUT if part.text is None else part.text for part in parts)


def _said(turns: Turns, parts: str | list[ContentPart]) -> str:
    if isinstance(parts, str):
        return parts
    return "\n".join((part.text or part.refusal) if part.url is None else turns.image(part.url) for part in parts)


def _result(turns: Turns, parts: str | list[fields.Part]) -> str:
    if isinstance(parts, str):
        return parts
    return "\n".join(turns.result_image(part.image_url) if part.text is None else part.text for part in parts)


def _messages(instructions: str | None, items: Iterable[fields.Item], sees: bool) -> list[Message]:
    turns = Turns(sees)
    turns.say("system", instructions or "")
    for item in items:
        if isinstance(item, fields.Message):
            turns.say(item.role, _said(turns, item.content))
        elif isinstance(item, fields.Thought):
            turns.think(_joined(item.content) or unpack_reasoning(item.encrypted_content) or _joined(item.summary))
        elif isinstance(item, fields.Call):
            arguments = item.arguments if item.type == "function_call" else {"input": item.input}
            turns.call(item.call_id, full_name(item.namespace, item.name), arguments)
        elif isinstance(item, fields.CallOutput):
            turns.result(item.call_id, _result(turns, item.output))
    return turns.messages()


def _as_sent(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_sent, value))
    if not isinstance(value, KnownFields):
        return value
    return value.model_dump(by_alias=True, exclude_none=True, exclude_unset=True)


def _settings(request: fields.ResponsesRequest, model: str) -> bytes:
    """What a response repeats of its request."""
    same = ("instructions", "previous_response_id", "store", "metadata", "max_output_tokens", "temperature", "top_p")
    same_too = ("tool_choice", "parallel_tool_calls", "reasoning")
    return to_json(
        {
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "tools": _as_sent([tool for tool in request.tools if not isinstance(tool, fields.BuiltInTool)]),
            "text": {"format": _as_sent(request.text.format)},
            "truncation": "disabled",
            **{name: _as_sent(getattr(request, name)) for name in (*same, *same_too)},
        }
    )


def plan_response(
    service: Service, request: fields.ResponsesRequest, recalled: Recalled | None = None
) -> Plan | StreamedRefusal | Lookup:
    name = service.name_for(request.model)
    referred = {response_id_of(item.id) for item in request.input if isinstance(item, fields.Reference)}
    if not recalled and (request.previous_response_id or referred):
        return Lookup(request.previous_response_id, referred)
    history, outputs = recalled or Recalled((), {})
    new = _resolved(request.input, outputs.values())
    items = [*(item for part in history for item in _items_in(part)), *new]
    if not (messages := _messages(request.instructions, items, service.sees)):
        raise ApiError(400, "input is empty. Give a text, or a list of items.", "input")
    form = request.text.format
    if form.type == "json_schema" and form.definition is None:
        raise ApiError(400, "text.format lacks its schema.", "text.format.schema")
    added = (tool for item in items if isinstance(item, fields.AdditionalTools) for tool in item.tools)
    toolbox = Toolbox([*request.tools, *added])
    chat = as_chat(
        service,
        request,
        messages,
        max_tokens=request.max_output_tokens,
        tools=toolbox.functions,
        tool_choice=toolbox.choice(request.tool_choice),
        parallel_tool_calls=request.parallel_tool_calls,
        reasoning_effort=request.reasoning.effort,
        response_format={"type": form.type, "schema": form.definition},
        chat_template_kwargs=request.chat_template_kwargs,
    )
    envelope = Envelope(_settings(request, name))
    try:
        answers = plan_answers(service, chat)
    except TooLongError as error:
        message = f"The input has {error.count} tokens, but the model's maximum context length is {service.context}"
        refusal = ApiError(400, f"{message} tokens, the answer included. Shorten it.", "input", error.code)
        if not request.stream:
            raise refusal from None
        return StreamedRefusal(refusal, envelope.failure(refusal))  # only there does Codex look for it
    writer = ResponseWriter(
        answers[0],
        envelope,
        toolbox.callees,
        packs_reasoning="reasoning.encrypted_content" in request.include,
        stored_input=to_json(_as_sent(new)) if request.store else None,
    )
    return Plan(answers, writer, request.stream)
