"""A request's body, read within the limits and checked against its type."""

import asyncio
import itertools
import json
import time
from typing import Any, NoReturn, TypeVar

import pydantic
from starlette.requests import ClientDisconnect, Request

from . import limits
from .errors import ApiError
from .service import Allowance

Fields = TypeVar("Fields", bound=pydantic.BaseModel)

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}:,'))
_DEPTH_STEP = dict(zip(b"[{]}:", (1, 1, -1, -1, 0), strict=True))


def _check_size(size: int) -> None:
    if size > limits.BODY_BYTES:
        message = f"The request is larger than the limit of {limits.BODY_BYTES} bytes. Send less."
        raise ApiError(413, message, code="request_too_large")


async def read_body(request: Request, allowance: Allowance, holder: object) -> bytes:
    """Only bytes that have come are held in `allowance`: a declared length costs a client nothing."""
    declared = int(request.headers.get("content-length", 0))
    _check_size(declared)
    allowance.check(holder, declared)
    body, more, began = bytearray(), True, time.monotonic()
    while more:
        ahead = began + len(body) / limits.BODY_BYTES_PER_SECOND - time.monotonic()
        try:
            message = await asyncio.wait_for(request.receive(), limits.CLIENT_SECONDS + min(ahead, 0))
        except asyncio.TimeoutError:
            raise ApiError(408, "The request's body stopped coming, or came too slowly. Send it again.") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        more = message.get("more_body", False)
        _check_size(len(body))
        allowance.hold(holder, len(body))
    return bytes(body)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _check_shape(text: str) -> None:
    """Before parsing, which takes about 70 bytes for each array, and the stack for each level."""
    unescaped = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 2 * limits.JSON_STRINGS:
        raise ApiError(400, f"The request has more than {limits.JSON_STRINGS} strings. Send less.")
    # Dropping two quotes in a row changes nothing about which other marks are inside a string.
    marks = unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    structure = b"".join(marks.split(b'"')[::2])
    if structure.count(b",") >= limits.JSON_ITEMS:
        raise ApiError(400, f"The request has more than {limits.JSON_ITEMS} items in its arrays. Send less.")
    structure = structure.translate(None, b",")
    steps = map(_DEPTH_STEP.__getitem__, structure[: 2 * limits.JSON_PARTS])
    if max(itertools.accumulate(steps), default=0) > limits.JSON_DEPTH:
        raise ApiError(400, f"The request nests deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it.")
    if sum(map(structure.count, b"[{:")) > limits.JSON_PARTS:
        raise ApiError(400, f"The request has more than {limits.JSON_PARTS} arrays, objects and keys. Send less.")


def _load(body: bytes) -> dict[str, Any]:
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")  # as json.loads does
        _check_shape(text)
        value = json.loads(text, parse_constant=_refuse_constant)
    except ValueError as error:
        raise ApiError(400, f"The request is not JSON in UTF-8: {error}.") from None
    if not isinstance(value, dict):
        raise ApiError(400, "The request must be a JSON object.")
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
    return validate(_load(body), kind)


def validate(value: dict[str, Any], kind: type[Fields]) -> Fields:
    try:
        return kind.model_validate(value)
    except pydantic.ValidationError as error:
        # Of a union's members, the one that got furthest is the one that was meant.
        problem = max(error.errors(include_url=False)[:100], key=lambda each: len(_path_in(value, each["loc"])))
    path = _path_in(value, problem["loc"])
    if problem["type"] == "extra_forbidden":
        raise ApiError(400, f"{path} is not supported by this server. Leave it out.", path, "unsupported_parameter")
    if problem["type"] == "union_tag_invalid":
        kind, kinds = problem["ctx"]["tag"][:40], problem["ctx"]["expected_tags"]
        raise ApiError(400, f"{path}.type: {kind!a} is not supported here. Use one of {kinds}.", f"{path}.type")
    if problem["type"] == "union_tag_not_found":
        raise ApiError(400, f"{path}.type: Field required.", f"{path}.type")
    if problem["type"] == "missing":
        path = f"{path}.{problem['loc'][-1]}".removeprefix(".")
    raise ApiError(400, f"{path or 'The request'}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}.", path)
