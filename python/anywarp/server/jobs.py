"""What workers do with a request's body."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from .body import Fields, parse_body
from .errors import to_json
from .planner import Planner
from .service import Service

T = TypeVar("T")

_MOST_IGNORED = 16


@dataclass(frozen=True)
class Done(Generic[T]):
    result: T
    ignored: list[str]  # the request's unknown fields, safe to put in a header or a log


def as_json(work: Callable[[Service, Fields], object], service: Service, request: Fields) -> bytes:
    return to_json(work(service, request))


def on_body(
    planner: Planner, caller: str, body: bytes, kind: type[Fields], work: Callable[[Service, Fields], T], is_retry: bool
) -> Done[T]:
    request = parse_body(body, kind)
    planner.caller, planner.is_retry = caller, is_retry
    # The work uses only what a Planner has. In its result, the server's Service then takes the planner's place.
    result = work(cast(Service, planner), request)
    names = getattr(request, "ignored", [])[:_MOST_IGNORED]
    return Done(result, [re.sub(r"[^\w.\[\]-]", "?", name[:64], flags=re.ASCII) or "?" for name in names])
