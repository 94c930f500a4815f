"""HTTP connections, with a limit on their number and on the time for headers. uvicorn has neither."""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.http.h11_impl import H11Protocol

from . import limits
from .errors import ApiError, to_json


def _refusal(most: int) -> bytes:
    body = to_json(ApiError(503, f"The server has its limit of {most} connections. Try again shortly.").body())
    head = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\nContent-Type: application/json"
    return f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


class Connection(H11Protocol):
    """Of uvicorn's parsers, only h11 limits the size of headers."""

    most: ClassVar[int]  # connections
    # Those on which it is the client's turn to send, with the one that has been silent longest first.
    _waiting: ClassVar[dict["Connection", None]] = {}
    _header_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(self.connections) > self.most and not self._make_room():
            transport.write(_refusal(self.most))
            transport.close()
        self._note_turn()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._note_turn()

    def on_response_complete(self) -> None:
        super().on_response_complete()  # type: ignore[no-untyped-call, unused-ignore]
        if not self._has_request:  # uvicorn's keep-alive timer runs until the next byte
            self._waiting[self] = None

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._waiting.pop(self, None)
        self._stop_timer()

    @property
    def _has_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _note_turn(self) -> None:
        self._waiting.pop(self, None)
        if not self._has_request or self.cycle.more_body:
            self._waiting[self] = None
        if self._has_request:
            self._stop_timer()
        elif not self._header_timer:  # this also ends the unread body of a request that was refused
            self._header_timer = self.loop.call_later(limits.HEADER_SECONDS, self.transport.close)

    def _stop_timer(self) -> None:
        if self._header_timer:
            self._header_timer.cancel()
            self._header_timer = None

    def _make_room(self) -> bool:
        """Silent connections give way, or they could keep every other client out."""
        silent = next((other for other in self._waiting if not other.transport.get_write_buffer_size()), None)
        if silent:
            del self._waiting[silent]
            silent.transport.close()
        return silent is not None
