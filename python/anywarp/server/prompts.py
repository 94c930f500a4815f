"""From a request's fields to its prompt's token ids, its sampling, and the rule that its answer must follow."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from .. import settings
from ..errors import InvalidArgumentError
from ..images.pictures import Picture, TooManyTokensError, take_pictures
from ..images.prompt import ImagePrompt, place_tiles
from ..images.tiles import Tile
from ..text import grammar
from ..text.control_tokens import ChatPrompt
from ..text.image_marks import has_pictures
from ..text.infill import Gap
from . import budget
from .errors import ApiError
from .masks import Constraint
from .protocol import ChatFields, ChatRequest, GenerationRequest, Tool
from .service import Service


def _without_pictures(service: Service, messages: list[Any], must_fit: bool) -> tuple[list[Any], list[Picture]]:
    if not has_pictures(messages):
        return messages, []
    try:
        with service.within(budget.IMAGES):
            return take_pictures(messages, service.model.info, must_fit=must_fit)
    except TooManyTokensError as error:
        raise TooLongError(service.context, error.count, "messages", is_exact=False) from None


def render_chat(service: Service, fields: ChatFields, tools: Sequence[Tool], must_fit: bool = True) -> ChatPrompt:
    """If it `must_fit`, images that would fill the context are refused before they are decoded."""
    given = fields.chat_template_kwargs
    wish = given.get("enable_thinking")
    switches = service.style.traits.thinking_variables(
        wish if isinstance(wish, bool) else fields.wants_thinking, fields.effort
    )
    variables = {"add_generation_prompt": fields.add_generation_prompt, **switches, **given}
    messages, pictures = _without_pictures(service, [message.for_template() for message in fields.messages], must_fit)
    with service.within(budget.for_template(len(messages), len(tools))):
        declared = [tool.as_sent for tool in tools]
        prompt = service.style.render(messages, declared, variables, fields.continue_final_message)
    return ImagePrompt.around(prompt, pictures, service.model.info, service.tokenizer)


def sampling_of(
    service: Service, request: GenerationRequest, max_tokens: int | None, logprobs: int | None
) -> dict[str, Any]:
    sampling = request.sampling(max_tokens, logprobs)
    if "temperature" not in service.model.info["sampling"]:
        sampling.setdefault("temperature", 1.0)  # as OpenAI's clients expect
    # Never empty, so no request matches the unsalted pages that scoring a prompt may leave.
    sampling["cache_salt"] = hashlib.sha256(json.dumps([service.caller, request.cache_salt]).encode()).hexdigest()
    return sampling


class TooLongError(ApiError):
    """Agents shorten their history when they hear of this, if it is said in their protocol's way."""

    def __init__(self, context: int, count: int, param: str, is_exact: bool = True) -> None:
        message = (
            f"The prompt has {count if is_exact else f'over {count}'} tokens, but the model's maximum context length "
            f"is {context} tokens, the answer included. Shorten it, or set truncate_prompt_tokens."
        )
        super().__init__(400, message, param, "context_length_exceeded")
        self.count = count


def _is_far_too_long(service: Service, request: GenerationRequest, characters: int) -> bool:
    """Probably. Megabytes take seconds to tokenize, and their start is enough to refuse them."""
    return characters > max(16 * service.context, 200_000) and not request.truncate_prompt_tokens


def check_chat_fits(service: Service, request: ChatRequest) -> None:
    """Refuses megabytes before they are rendered. An assistant's turns do not count: templates drop old reasoning."""
    texts = [text.strip() for message in request.messages if message.role != "assistant" for text in message.texts]
    if _is_far_too_long(service, request, sum(map(len, texts))):
        most = service.context + len(texts)  # each space that joins them may be a token
        if (count := len(service.tokenizer.encode_as_text(" ".join(texts), limit=most))) > most:
            raise TooLongError(service.context, count - len(texts) - 1, "messages", is_exact=False)


def prompt_ids(
    service: Service, request: GenerationRequest, prompt: str | list[int] | Gap, add_special: bool
) -> list[int]:
    param = "messages" if isinstance(request, ChatFields) else "prompt"
    if isinstance(prompt, list):
        ids = prompt
    else:
        is_long = _is_far_too_long(service, request, len(prompt))
        limit = service.context if is_long else None
        if isinstance(prompt, Gap):
            ids = prompt.encode(add_special, limit)
        else:
            ids = service.tokenizer.encode(prompt, add_special_tokens=add_special, limit=limit)
        if is_long and len(ids) > service.context:
            raise TooLongError(service.context, len(ids) - 1, param, is_exact=False)
    room = service.context - (getattr(request, "max_tokens", None) != 0)
    if wanted := request.truncate_prompt_tokens:
        ids = ids[-(min(wanted, room) if wanted > 0 else room) :]
    if len(ids) > room:
        raise TooLongError(service.context, len(ids), param)
    if not ids:
        raise ApiError(400, "The prompt is empty. Give at least one token.", param)
    return settings.token_ids("the prompt", ids, service.model.vocab_size)


def chat_ids(service: Service, request: ChatRequest, prompt: ChatPrompt) -> tuple[list[int], list[Tile]]:
    """With the tiles of its images."""
    if not isinstance(prompt, ImagePrompt):
        return prompt_ids(service, request, prompt, request.add_special_tokens), []
    whole = request.model_copy(update={"truncate_prompt_tokens": None})
    ids, tiles = place_tiles(prompt, prompt_ids(service, whole, prompt, request.add_special_tokens))
    kept = prompt_ids(service, request, ids, add_special=False)
    dropped = len(ids) - len(kept)
    # An image that truncation would cut is left out whole.
    if cut := next((t for t in tiles if t.position < dropped < t.position + prompt.tokens_of(t)), None):
        dropped = cut.position + prompt.tokens_of(cut)
    return ids[dropped:], [t._replace(position=t.position - dropped) for t in tiles if t.position >= dropped]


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
    budget.check_grammar_size(len(outputs.regex or "") + sum(map(len, outputs.choice or ())))
    if outputs.regex is not None:
        rules.append(grammar.regex_rule(outputs.regex))
    if outputs.choice:
        rules.append(grammar.choice_rule(outputs.choice))
    if len(rules) > 1:
        raise ApiError(400, "An answer can follow only one format. Leave the others out.", "structured_outputs")
    budget.check_grammar_size(sum(map(len, rules)))
    return rules[0] if rules else None


def constrain(service: Service, request: GenerationRequest, wanted: grammar.Grammar) -> Constraint:
    if request.ignore_eos:
        raise ApiError(400, "An answer that follows a format has to end. Leave ignore_eos out.", "ignore_eos")
    try:
        return service.constraint(wanted.lark(), len(wanted.tools))
    except InvalidArgumentError as error:
        raise InvalidArgumentError(grammar.in_users_terms(str(error))) from None
