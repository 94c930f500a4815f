"""A request's body, read within the limits and checked against its type."""

import asyncio
import json
from typing import Any, NoReturn, TypeVar

import pydantic
from starlette.requests import ClientDisconnect, Request

from . import limits
from .errors import ApiError

Fields = TypeVar("Fields", bound=pydantic.BaseModel)


async def read_body(request: Request) -> bytes:
    too_large = f"The request is larger than the limit of {limits.BODY_BYTES} bytes. Send less."
    if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
        raise ApiError(413, too_large, code="request_too_large")
    body, more = bytearray(), True
    while more:
        try:
            message = await asyncio.wait_for(request.receive(), limits.CLIENT_SECONDS)
        except asyncio.TimeoutError:
            raise ApiError(408, f"The request stopped coming for {limits.CLIENT_SECONDS:g} s. Send it again.") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > limits.BODY_BYTES:
            raise ApiError(413, too_large, code="request_too_large")
    return bytes(body)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _nests_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        insides = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        level = [inner for inside in insides for inner in inside]
    return any(isinstance(item, dict | list) for item in level)


def _load(body: bytes) -> dict[str, Any]:
    too_deep = f"The request nests deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it."
    try:
        value = json.loads(body, parse_constant=_refuse_constant)
    except RecursionError:
        raise ApiError(400, too_deep) from None
    except ValueError as error:
        raise ApiError(400, f"The request is not JSON in UTF-8: {error}.") from None
    if not isinstance(value, dict):
        raise ApiError(400, "The request must be a JSON object.")
    if body.count(b"{") + body.count(b"[") > limits.JSON_DEPTH and _nests_too_deep(value):
        raise ApiError(400, too_deep)
    return value


def _path_in(value: Any, location: tuple[int | str, ...]) -> str:
    """Pydantic's locations name the members of unions too; this keeps only the steps that the request has."""
    path = ""
    for step in location:
        if isinstance(value, list) and isinstance(step, int):
            path, value = f"{path}[{step}]", value[step]
        elif isinstance(value, dict) and step in value:
            path, value = f"{path}.{step}", value[step]
    return path.removeprefix(".")[:200]


def parse_body(body: bytes, kind: type[Fields]) -> Fields:
    value = _load(body)
    try:
        return kind.model_validate(value)
    except pydantic.ValidationError as error:
        # Of a union's members, the one that got furthest is the one that was meant.
        problem = max(error.errors(), key=lambda each: len(_path_in(value, each["loc"])))
    path = _path_in(value, problem["loc"])
    if problem["type"] == "extra_forbidden":
        raise ApiError(400, f"{path} is not supported by this server. Leave it out.", path, "unsupported_parameter")
    if problem["type"] == "missing":
        path = f"{path}.{problem['loc'][-1]}".removeprefix(".")
    raise ApiError(400, f"{path}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}.", path)
