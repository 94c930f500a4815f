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


def _too_deep() -> ApiError:
    return ApiError(400, f"The request nests deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it.")


def _check_shape(value: dict[str, Any]) -> None:
    level: list[Any] = [value]
    parts = 0
    for _ in range(limits.JSON_DEPTH):
        parts += len(level) + sum(len(item) for item in level[: limits.JSON_PARTS] if type(item) is dict)
        if parts > limits.JSON_PARTS:
            raise ApiError(400, f"The request has more than {limits.JSON_PARTS} arrays, objects and keys. Send less.")
        insides = (item.values() if type(item) is dict else item for item in level)
        level = [inner for inside in insides for inner in inside if type(inner) in (dict, list)]
        if not level:
            return
    raise _too_deep()


def _load(body: bytes) -> dict[str, Any]:
    try:
        value = json.loads(body, parse_constant=_refuse_constant)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise ApiError(400, f"The request is not JSON in UTF-8: {error}.") from None
    if not isinstance(value, dict):
        raise ApiError(400, "The request must be a JSON object.")
    _check_shape(value)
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
        problem = max(error.errors(include_url=False)[:100], key=lambda each: len(_path_in(value, each["loc"])))
    path = _path_in(value, problem["loc"])
    if problem["type"] == "extra_forbidden":
        raise ApiError(400, f"{path} is not supported by this server. Leave it out.", path, "unsupported_parameter")
    if problem["type"] == "missing":
        path = f"{path}.{problem['loc'][-1]}".removeprefix(".")
    raise ApiError(400, f"{path or 'The request'}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}.", path)
