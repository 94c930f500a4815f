"""/tokenize and /detokenize, with the fields of both vLLM and llama-server."""

import collections
from typing import Any

from .. import settings
from ..images.prompt import place_tiles
from . import limits
from .errors import ApiError
from .prompts import render_chat
from .protocol import ChatFields, DetokenizeRequest, TokenizeRequest
from .service import Service


def check_length(length: int, param: str) -> None:
    if length > limits.TEXT_LENGTH:
        message = f"The text's length is {length}, and the limit is {limits.TEXT_LENGTH}. Send it in parts."
        raise ApiError(400, message, param, "text_too_long")


def check_chat_length(chat: ChatFields) -> None:
    """Before it is rendered."""
    check_length(sum(len(text) for message in chat.messages for text in message.texts), "messages")


def tokenize(service: Service, request: TokenizeRequest) -> dict[str, Any]:
    service.name_for(request.model)
    if (request.prompt is None) == (not request.messages):
        raise ApiError(400, "Give either a prompt or messages.", "prompt")
    check_chat_length(request)
    text = render_chat(service, request, request.tools, must_fit=False) if request.prompt is None else request.prompt
    check_length(len(text), "messages" if request.prompt is None else "prompt")
    add_special = (
        request.add_special_tokens if "add_special_tokens" in request.model_fields_set else request.add_special
    )
    tokens = service.tokenizer.encode(
        text, add_special_tokens=not request.messages if add_special is None else add_special
    )
    tokens, _ = place_tiles(text, tokens)
    spellings = list(map(service.tokenizer.spelling, tokens)) if request.return_token_strs else None
    return {"count": len(tokens), "max_model_len": service.context, "tokens": tokens, "token_strs": spellings}


def detokenize(service: Service, request: DetokenizeRequest) -> dict[str, Any]:
    service.name_for(request.model)
    counts = collections.Counter(request.tokens)
    settings.token_ids("tokens", list(counts), service.model.vocab_size)
    check_length(sum(len(service.tokenizer.shown_bytes(token)) * count for token, count in counts.items()), "tokens")
    text = service.tokenizer.decode(request.tokens)
    return {"prompt": text, "content": text}
