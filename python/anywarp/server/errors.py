"""Errors in the shapes that OpenAI's and Anthropic's clients read."""

import json
import logging
from typing import Any

from starlette.responses import Response

from ..errors import BadModelError, CancelledError, DeviceError, Error, InvalidArgumentError, UnsupportedError

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = _TYPES | {404: "not_found_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def to_json(value: object) -> bytes:
    return _encode(value).encode(errors="replace")  # a client's lone surrogate may be quoted back


def with_member(members: bytes, key: str, value: bytes) -> bytes:
    """Adds to a JSON object, which is not empty, a value that is JSON already."""
    return b'%b,"%b":%b}' % (members[:-1], key.encode(), value)


def json_response(value: object, status: int = 200) -> Response:
    return Response(to_json(value), status, _HEADERS.get(status), "application/json")


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    def __reduce__(self) -> tuple[Any, ...]:
        return ApiError, (self.status, str(self), self.param, self.code)

    @classmethod
    def of(cls, error: BaseException) -> "ApiError":
        if isinstance(error, ApiError):
            return error
        if isinstance(error, InvalidArgumentError | UnsupportedError | BadModelError):
            return cls(400, str(error))
        if isinstance(error, UnicodeEncodeError):
            return cls(400, "The request has text that is not valid Unicode. Send whole characters.")
        if isinstance(error, Error):
            return cls(503 if isinstance(error, DeviceError | CancelledError) else 500, str(error))
        logging.getLogger("uvicorn.error").error("A request failed.", exc_info=error)
        return cls(500, "anywarp failed on this request. Please report it, with the server's log.")

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def anthropic_body(self) -> dict[str, Any]:
        kind = _ANTHROPIC_TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": str(self)}}
