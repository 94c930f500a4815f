"""The routes."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import prometheus_client
from fastapi import FastAPI, Request, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from . import chat_page
from .access import Access
from .call import Computation
from .chat import plan_chat
from .completions import plan_completion
from .errors import ApiError, json_response
from .exchange import Exchange
from .markdown import markdown
from .protocol import ChatRequest, CompletionRequest, DetokenizeRequest, MarkdownRequest, TokenizeRequest
from .service import Service
from .tokenize import detokenize, tokenize


class _Gate:
    """Checks access before a request, and turns whatever it raises into an error that clients can read."""

    def __init__(self, app: ASGIApp, access: Access, service: Service) -> None:
        self._app, self._access, self._service = app, access, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            caller = self._access.check(scope["method"], scope["path"], Headers(scope=scope))
            scope.setdefault("state", {})["caller"] = caller
            await self._app(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            failure = ApiError.of(error)
            self._service.metrics.errors.labels(failure.status).inc()
            await failure.response()(scope, receive, send)
        return None


async def _no_such_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 404
    message = f"There is no route {request.method} {request.url.path[:200]}. A client's base URL ends in /v1."
    raise ApiError(status, message, code="unknown_url")


def _describe_model(service: Service, name: str) -> dict[str, Any]:
    facts = {"created": service.started, "owned_by": "anywarp", "max_model_len": service.context}
    return {"id": name, "object": "model", **facts}


def make_app(service: Service, access: Access) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.dispatcher.attach()
        await service.workers.start()
        yield
        service.workers.close()

    app = FastAPI(openapi_url=None, lifespan=lifespan)  # its pages of documentation load scripts from the network
    app.add_exception_handler(HTTPException, _no_such_route)
    app.add_middleware(_Gate, access=access, service=service)
    if access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["X-Ignored-Fields"],
        )
    app.include_router(chat_page.router)

    @app.post("/v1/chat/completions")
    async def chat() -> Response:
        return Exchange(service, ChatRequest, plan_chat)

    @app.post("/v1/completions")
    async def complete() -> Response:
        return Exchange(service, CompletionRequest, plan_completion)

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
    async def models() -> Response:
        return json_response({"object": "list", "data": [_describe_model(service, name) for name in service.names]})

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Response:
        return json_response(_describe_model(service, service.name_for(name)))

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
