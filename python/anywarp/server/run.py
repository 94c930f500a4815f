"""The listening socket and the life of the process."""

import asyncio
import contextlib
import ctypes
import gc
import ipaddress
import resource
import signal
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn

from ..errors import DeviceError, InvalidArgumentError
from . import limits
from .access import Access
from .app import make_app
from .connection import Connection
from .log import Throughput
from .service import Service

_TRIM_TICKS = 20
_OWN_DESCRIPTORS = 64  # for the engine, the log and the workers that prepare requests


def _give_back_free_memory() -> None:
    """glibc keeps freed pages that lie between used ones, so without this the server seems to grow for ever."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _most_connections(service: Service) -> int:
    with contextlib.suppress(ValueError, OSError):  # a connection takes a descriptor
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    free: int = descriptors - _OWN_DESCRIPTORS - service.model.info["max_num_seqs"]
    return min(service.queue.capacity + limits.SPARE_CONNECTIONS, max(free, descriptors // 2))


def reserve_port(host: str, port: int) -> socket.socket:
    """Bound but not yet listening, so that a port in use is found before the model loads."""
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        family, kind, protocol, _, address = min(addresses, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.socket(family, kind, protocol)  # asyncio turns Nagle's delay off only if it sees the protocol
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise InvalidArgumentError(f"Cannot listen on {host}, port {port}: {error}. Change --host or --port.") from None
    with contextlib.suppress(OSError):  # frees the buffers of a client that has vanished or never reads
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(2000 * limits.CLIENT_SECONDS))
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _DrainingServer(uvicorn.Server):
    """When time is up it fails the requests that are left, so that their clients hear why."""

    def __init__(self, config: uvicorn.Config, drain_seconds: int, service: Service) -> None:
        super().__init__(config)
        self._drain_seconds, self._service = drain_seconds, service
        self._throughput = Throughput(service)
        self.parts = next((parts for parts in ("replicas", "ranks") if service.model.info[parts]), None)
        self.lost_part = False

    async def on_tick(self, counter: int) -> bool:
        """Ten a second. One device stays up to explain a fault; several ranks or replicas give theirs back."""
        if counter % 5 == 0 and self.parts and self._service.failure():
            self.lost_part = self.should_exit = True
            if self.parts == "ranks":  # otherwise the sound replicas finish their answers
                self._drain_seconds = 1
        self._service.workers.tend()
        self._throughput.log_if_due()
        if counter % _TRIM_TICKS == 0:
            await asyncio.to_thread(_give_back_free_memory)
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit:  # a second signal
            asyncio.get_running_loop().call_soon_threadsafe(self._give_up)
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(self._drain_seconds, self._give_up)
        await super().shutdown(sockets)

    def _give_up(self) -> None:
        self._service.dispatcher.cancel_all()
        self._service.workers.close()
        asyncio.get_running_loop().call_later(1, self._drop_connections)

    def _drop_connections(self) -> None:
        for connection in list(self.server_state.connections):
            if transport := getattr(connection, "transport", None):
                transport.abort()


def run(
    service: Service, access: Access, listener: socket.socket, drain_seconds: int, announce: Callable[[], object]
) -> None:
    """Serves until SIGTERM or Ctrl-C, and then lets the requests under way finish."""
    Connection.most = _most_connections(service)
    config = uvicorn.Config(
        make_app(service, access),
        http=Connection,
        h11_max_incomplete_event_size=limits.HEADER_BYTES,
        ws="none",
        lifespan="on",
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients keep an idle connection, or they race its closing
        timeout_graceful_shutdown=drain_seconds + 5,
    )
    server = _DrainingServer(config, drain_seconds, service)
    for number in (signal.SIGINT, signal.SIGTERM):  # until uvicorn sets its own handlers
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    gc.freeze()  # or each full collection walks the libraries, and every stream pauses
    listener.listen(config.backlog)
    announce()
    server.run([listener])
    if server.lost_part:
        raise DeviceError(f"The server has stopped, because one of its {server.parts} has. Start the job again.")
