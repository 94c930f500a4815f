"""From a request's fields to the token ids of its prompt, and to the rule that its answer must follow."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from .. import settings
from ..text import grammar
from .errors import ApiError
from .masks import Constraint
from .protocol import ChatFields, GenerationRequest, Tool
from .service import Service


def render_chat(service: Service, fields: ChatFields, tools: Sequence[Tool], more: Mapping[str, Any]) -> str:
    """`more` are variables of the template that chat_template_kwargs may override."""
    variables = {"add_generation_prompt": fields.add_generation_prompt, **more, **fields.chat_template_kwargs}
    render = service.style.render_open if fields.continue_final_message else service.style.render
    return render([message.for_template() for message in fields.messages], [tool.as_sent for tool in tools], variables)


def _too_long(service: Service, count: str, param: str) -> ApiError:
    message = (
        f"The prompt has {count} tokens, but the model's maximum context length is {service.context} tokens, the "
        "answer included. Shorten it, or set truncate_prompt_tokens."
    )
    return ApiError(400, message, param, "context_length_exceeded")


def prompt_ids(service: Service, request: GenerationRequest, prompt: str | list[int], add_special: bool) -> list[int]:
    param = "messages" if isinstance(request, ChatFields) else "prompt"
    if isinstance(prompt, str):
        # Megabytes take seconds to tokenize, and their start is enough to refuse them.
        start = prompt[: max(16 * service.context, 200_000)]
        ids = service.tokenizer.encode(start, add_special_tokens=add_special)
        if start != prompt:
            if len(ids) > service.context + 16 and not request.truncate_prompt_tokens:
                raise _too_long(service, f"over {len(ids) - 16}", param)
            ids = service.tokenizer.encode(prompt, add_special_tokens=add_special)
    else:
        ids = prompt
    room = service.context - (getattr(request, "max_tokens", None) != 0)
    if wanted := request.truncate_prompt_tokens:
        ids = ids[-(min(wanted, room) if wanted > 0 else room) :]
    if len(ids) > room:
        raise _too_long(service, str(len(ids)), param)
    if not ids:
        raise ApiError(400, "The prompt is empty. Give at least one token.", param)
    return settings.token_ids("the prompt", ids, service.model.vocab_size)


def _schema_in(text: str) -> dict[str, Any]:
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError, RecursionError):
        raise ApiError(400, "The schema is not a JSON object.", "structured_outputs.json") from None


def answer_rule(request: GenerationRequest) -> str | None:
    """None if the answer is free."""
    form, outputs = request.response_format, request.structured_outputs
    rules = []
    if form.type != "text":
        schema = (form.json_schema.definition or form.definition or {}) if form.json_schema else form.definition
        if schema is None and form.type == "json_schema":
            raise ApiError(400, "response_format lacks its json_schema.", "response_format.json_schema")
        rules.append(grammar.json_rule(schema or {"type": "object"}))
    if (given := outputs.definition) is not None:
        rules.append(grammar.json_rule(_schema_in(given) if isinstance(given, str) else given))
    if outputs.json_object:
        rules.append(grammar.json_rule({"type": "object"}))
    if outputs.regex is not None:
        rules.append(grammar.regex_rule(outputs.regex))
    if outputs.choice:
        rules.append(grammar.choice_rule(outputs.choice))
    if len(rules) > 1:
        raise ApiError(400, "An answer can follow only one format. Leave the others out.", "structured_outputs")
    return rules[0] if rules else None


def constrain(service: Service, request: GenerationRequest, wanted: grammar.Grammar) -> Constraint:
    if request.ignore_eos:
        raise ApiError(400, "An answer that follows a format has to end. Leave ignore_eos out.", "ignore_eos")
    return service.constraint(wanted.lark())
