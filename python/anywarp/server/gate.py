"""Every request passes here, for its id, the check of its access, the shape of its errors, and its log line."""

from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from . import limits
from .access import Access
from .errors import ApiError, json_response
from .log import Record
from .service import Service

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


def speaks_anthropic(scope: Scope) -> bool:
    """Both protocols have /v1/models, and there only a header tells them apart."""
    return scope["path"].startswith("/v1/messages") or "anthropic-version" in Headers(scope=scope)


def _is_routine(path: str) -> bool:
    return path in ("/", "/health", "/metrics", "/markdown") or path.startswith("/static/")


def _check_size(headers: Headers) -> None:
    """h11 limits only headers that are still arriving."""
    if sum(len(name) + len(value) for name, value in headers.raw) > limits.HEADER_BYTES:
        raise ApiError(400, f"The headers are larger than the limit of {limits.HEADER_BYTES >> 10} KiB. Send less.")


class Gate:
    def __init__(self, app: ASGIApp, access: Access, service: Service, routes: Sequence[BaseRoute]) -> None:
        self._app, self._access, self._service, self._routes = app, access, service, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        record = scope.setdefault("state", {})["record"] = Record(self._service, headers.get("x-request-id", ""))

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                record.status = message["status"]
                ids = [(name, record.id.encode()) for name in (b"x-request-id", b"request-id")]  # OpenAI's, Anthropic's
                message["headers"] = [*message.get("headers", ()), *ids]
            await send(message)

        try:
            _check_size(headers)
            record.caller = self._access.check(scope["method"], scope["path"], headers)
            await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            pass
        except Exception as error:
            failure = ApiError.of(error)
            record.note_failure(failure)
            body = failure.anthropic_body() | {"request_id": record.id} if speaks_anthropic(scope) else failure.body()
            await json_response(body, failure.status)(scope, receive, send_with_id)
        finally:
            if record.status >= 400 or not _is_routine(scope["path"]):
                method = scope["method"] if scope["method"] in _METHODS else "-"
                record.log(method, self._route_of(scope), (scope.get("client") or "-")[0])
            record.answers = []  # a connection keeps its last scope
        return None

    def _route_of(self, scope: Scope) -> str:
        """Its pattern, because the path itself is a client's text."""
        found = (route for route in self._routes if route.matches(scope)[0] is not Match.NONE)
        return str(getattr(next(found, None), "path", "-"))
