"""Inside the forker and its workers. All work whose cost a client chooses is done here, and not in the server."""

import contextlib
import functools
import gc
import importlib
import logging
import logging.handlers
import os
import queue
import resource
import signal
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from ..errors import Error
from ..text.constraint import Grammars, Matcher
from ..text.tokenizer import Tokenizer
from . import budget, channel
from .errors import ApiError
from .masks import Constraint
from .planner import Planner

# The modules of the jobs. The forker imports them, or each new worker would.
_JOBS = (
    "jobs",
    "chat_completions",
    "completions",
    "messages.route",
    "responses.route",
    "markdown",
    "pooling",
    "tokenize",
)


class Worker(Planner):
    matchers: dict[int, Matcher]  # of the answers whose masks it computes
    _socket: socket.socket
    _budget: budget.Budget  # of the job or step in hand
    _compiled: tuple[str, Matcher] | None = None

    @functools.cached_property
    def grammars(self) -> Grammars:
        return Grammars(self.tokenizer, self.model.vocab_size, self.end_tokens, self.markers)

    @property
    def mask_bytes(self) -> int:
        """A bit for each token, in whole words of 32."""
        return (self.model.vocab_size + 31) // 32 * 4

    def matcher(self, lark: str) -> Matcher:
        """At the grammar's start. The last one is kept: the worker that checks a grammar mostly computes its masks."""
        if not self._compiled or self._compiled[0] != lark:
            self._compiled = None
            self._compiled = lark, self.grammars.compile(lark)
        return self._compiled[1]

    @contextlib.contextmanager
    def within(self, step: budget.Budget) -> Iterator[None]:
        outer, memory = self._budget, resource.getrlimit(resource.RLIMIT_AS)
        self._budget = step
        self._send(step.refusal)
        seconds = step.enforce(budget.memory_of()[0] if step.memory else 0)
        try:
            yield
        except (MemoryError, RecursionError):
            raise ApiError(400, step.refusal, code="request_too_complex") from None
        finally:
            signal.setitimer(signal.ITIMER_PROF, seconds)
            resource.setrlimit(resource.RLIMIT_AS, memory)
            self._budget = outer
            self._send(outer.refusal)

    def allow_retry(self) -> None:
        self._send(channel.OverreachedError)

    def constraint(self, lark: str, tools: int) -> Constraint:
        budget.check_grammar_size(len(lark.encode(errors="replace")))
        with self.within(compiling := budget.for_compiling(tools)):
            self.matcher(lark)
        return Constraint(lark, compiling)

    def warm_up(self) -> None:
        """Makes what all workers can share. A request that needs what fails here gets the error itself."""
        for name in _JOBS:
            importlib.import_module(f"{__package__}.{name}")
        for make in (lambda: self.grammars, lambda: self.style):
            with contextlib.suppress(Error, ApiError):
                make()

    def serve(self, connection: socket.socket) -> NoReturn:
        self._socket = connection
        records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        logging.getLogger().handlers = [logging.handlers.QueueHandler(records)]
        size, resident = budget.memory_of()
        file = connection.makefile("rb")
        while True:
            if (job := channel.read(file)) is None:  # the server asks whether this worker is alive
                self._send(os.getpid())
                continue
            self._budget, work, arguments = job
            self._budget.enforce(size)
            result = failure = None
            try:
                result = work(self, *arguments)
            except (MemoryError, RecursionError):
                failure = ApiError(400, self._budget.refusal, code="request_too_complex")
            except Exception as error:
                failure = ApiError.of(error)
            grown = budget.memory_of()[1] - resident
            try:
                log = [records.get() for _ in range(records.qsize())]
                message = channel.pack(channel.Reply(result, failure, log, grown), self)
            except (MemoryError, RecursionError):
                raise
            except Exception as error:  # a result that cannot be pickled is our fault, not the client's
                message = channel.pack(channel.Reply(None, ApiError.of(error), [records.get()], grown))
            signal.setitimer(signal.ITIMER_PROF, 0)
            connection.sendall(message)
            del job, arguments, result, failure, message

    def _send(self, value: object) -> None:
        self._socket.sendall(channel.pack(value))


def _become(worker: Worker, descriptor: int) -> NoReturn:
    try:
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), 0)  # in place of the forker's socket
            os.dup2(nothing.fileno(), 2)  # native code reports its own crash, which is no fault of the server
        with contextlib.suppress(OSError):  # if the machine runs out of memory, workers go before the model
            Path("/proc/self/oom_score_adj").write_text("1000")
        worker.serve(socket.socket(fileno=descriptor))
    finally:
        os._exit(0)


def _fork_workers(control: socket.socket) -> NoReturn:
    file = control.makefile("rb", buffering=1)  # reading ahead would drop the descriptors that follow
    tokenizer = Tokenizer.find(*channel.read(file))
    model, names = channel.read(file)
    worker = Worker(model, tokenizer, names)
    worker.warm_up()
    gc.freeze()  # or a worker's collections would write to, and so copy, every shared page
    control.sendall(b"r")
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with contextlib.suppress(OSError):  # the server sees the socket close, and says so
            if not os.fork():
                _become(worker, descriptors[0])
        os.close(descriptors[0])
    raise EOFError


def main() -> None:
    """The forker. Its standard input is a socket from the server."""
    for number in (signal.SIGINT, signal.SIGTERM):  # a service manager sends these to every process at once
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    logging.getLogger().addHandler(logging.NullHandler())  # the server has shown the tokenizer's warnings
    with contextlib.suppress(EOFError, ConnectionError, Error):  # the server reports a damaged tokenizer itself
        _fork_workers(socket.socket(fileno=0))
    os.killpg(os.getpid(), signal.SIGKILL)  # the server has gone
