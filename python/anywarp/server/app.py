"""The routes."""

import contextlib
import datetime
import functools
from collections.abc import AsyncIterator
from typing import Any

import prometheus_client
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from . import chat_page
from .access import Access
from .call import Computation
from .chat_completions import plan_chat
from .completions import plan_completion
from .errors import ApiError, json_response
from .exchange import Exchange
from .gate import Gate, speaks_anthropic
from .markdown import markdown
from .messages.request import CountRequest, MessagesRequest
from .messages.route import count_tokens, plan_message
from .pooling import EmbeddingRequest, Pooling, RerankRequest, plan_embeddings, plan_rerank
from .protocol import ChatRequest, CompletionRequest, DetokenizeRequest, MarkdownRequest, TokenizeRequest
from .responses.calls import ResponsesExchange, Retrieval
from .service import Service
from .tokenize import detokenize, tokenize


async def _no_such_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 404
    remedy = "The base URL ends in /v1 for OpenAI's clients, and before it for Anthropic's."
    message = f"There is no route {request.method} {request.url.path[:200]}. {remedy}"
    raise ApiError(status, message, code="unknown_url")


def _describe_model(service: Service, name: str, request: Request) -> dict[str, Any]:
    if speaks_anthropic(request.scope):
        started = datetime.datetime.fromtimestamp(service.started, datetime.timezone.utc).isoformat()
        about = {"display_name": name, "created_at": started, "lifecycle": "active"}
        return {"id": name, "type": "model", **about, "max_input_tokens": service.context}
    facts = {"created": service.started, "owned_by": "anywarp", "max_model_len": service.context}
    return {"id": name, "object": "model", **facts, "input_modalities": ["text", "image"] if service.sees else ["text"]}


def make_app(service: Service, access: Access) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.dispatcher.attach()
        await service.workers.start()
        yield
        service.workers.close()

    app = FastAPI(openapi_url=None, lifespan=lifespan)  # its pages of documentation load scripts from the network
    app.add_exception_handler(HTTPException, _no_such_route)
    app.add_middleware(Gate, access=access, service=service, routes=app.routes)
    if access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["X-Ignored-Fields", "X-Request-Id", "Request-Id"],
        )
    app.include_router(chat_page.router)

    @app.post("/v1/chat/completions")
    async def chat() -> Response:
        return Exchange(service, ChatRequest, plan_chat)

    @app.post("/v1/completions")
    async def complete() -> Response:
        return Exchange(service, CompletionRequest, plan_completion)

    @app.post("/v1/responses")
    async def respond() -> Response:
        return ResponsesExchange(service)

    @app.get("/v1/responses/{name}")
    async def retrieve(name: str) -> Response:
        return Retrieval(service, name)

    @app.delete("/v1/responses/{name}")
    async def delete(name: str, request: Request) -> Response:
        service.stores[request.state.record.caller].delete(name)
        return json_response({"id": name, "object": "response", "deleted": True})

    @app.post("/v1/messages")
    async def message() -> Response:
        return Exchange(service, MessagesRequest, plan_message)

    @app.post("/v1/messages/count_tokens")
    async def count() -> Response:
        return Computation(service, CountRequest, count_tokens)

    @app.post("/v1/embeddings")
    async def embed() -> Response:
        return Pooling(service, "embed", EmbeddingRequest, functools.partial(plan_embeddings, service.tiktoken_file))

    @app.post("/rerank")
    @app.post("/v1/rerank")
    @app.post("/v2/rerank")
    async def rerank() -> Response:
        return Pooling(service, "rerank", RerankRequest, plan_rerank)

    @app.post("/tokenize")
    async def to_tokens() -> Response:
        return Computation(service, TokenizeRequest, tokenize)

    @app.post("/detokenize")
    async def to_text() -> Response:
        return Computation(service, DetokenizeRequest, detokenize)

    @app.post("/markdown")
    async def to_html() -> Response:
        return Computation(service, MarkdownRequest, markdown)

    @app.get("/v1/models")
    @app.get("/v1/models/")
    async def models(request: Request) -> Response:
        data = [_describe_model(service, name, request) for name in service.names]
        page = {"has_more": False, "first_id": service.names[0], "last_id": service.names[-1]}
        return json_response((page if speaks_anthropic(request.scope) else {"object": "list"}) | {"data": data})

    @app.get("/v1/models/{name:path}")
    async def model(name: str, request: Request) -> Response:
        return json_response(_describe_model(service, service.name_for(name), request))

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        if service.failure():  # the cause is for those with the key
            raise ApiError(503, "The model has stopped after a fault. Restart the server.", code="model_stopped")
        return json_response({"status": "ok"})

    @app.get("/metrics")
    async def metrics() -> Response:
        text = prometheus_client.generate_latest(service.metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    return app
