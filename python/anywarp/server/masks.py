"""The token masks of constrained answers. One worker computes all those of a request."""

import asyncio
import contextlib
import copy
import dataclasses
import itertools
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple, Protocol

from ..text.constraint import Matcher
from . import budget
from .pool import Pool, Process


class _Worker(Protocol):
    matchers: dict[int, Matcher]

    @property
    def mask_bytes(self) -> int: ...

    def matcher(self, lark: str) -> Matcher: ...


class _Ask(NamedTuple):
    answer: int
    token: int | None
    allow: Callable[[bytes], None]
    fail: Callable[[BaseException], None]


def _compute(worker: _Worker, lark: str | None, asks: list[tuple[int, int | None]]) -> list[bytes]:
    """In the worker. The grammar comes with the first asks only."""
    if lark is not None:
        worker.matchers = {0: worker.matcher(lark)}
    masks = []
    for answer, token in asks:
        budget.MASK.start_clock()
        if token is None:
            worker.matchers[answer] = worker.matchers[0].copy()
        masks.append(worker.matchers[answer].mask_after(token)[: worker.mask_bytes])
    return masks


class Constraint:
    """A grammar that is known to compile. While it is open, each answer follows a copy of it."""

    def __init__(self, lark: str, compiling: budget.Budget) -> None:
        self._lark = lark
        # Another worker may have to compile it again, and must not fail where the first just succeeded.
        self._compiling = dataclasses.replace(budget.MASK, seconds=2 * compiling.seconds)
        self._answer = 0

    @contextlib.asynccontextmanager
    async def open(self, workers: Pool) -> AsyncIterator[None]:
        self._asks: asyncio.Queue[_Ask] = asyncio.Queue()
        self._numbers = itertools.count(1)
        async with workers.hold() as process:
            serving = asyncio.create_task(self._serve(process))
            try:
                yield
            finally:
                serving.cancel()

    def copy(self) -> "Constraint":
        own = copy.copy(self)
        own._answer = next(self._numbers)
        return own

    def ask_for_mask(
        self, token: int | None, allow: Callable[[bytes], None], fail: Callable[[BaseException], None]
    ) -> None:
        """Calls `allow` later, with the tokens that may follow `token`. None stands for the start."""
        self._asks.put_nowait(_Ask(self._answer, token, allow, fail))

    async def _serve(self, process: Process) -> None:
        lark: str | None = self._lark
        while True:
            asks = [await self._asks.get()]
            asks += [self._asks.get_nowait() for _ in range(self._asks.qsize())]
            try:
                allowed = budget.MASK if lark is None else self._compiling
                masks = await process.call(allowed, _compute, lark, [(ask.answer, ask.token) for ask in asks])
                for ask, mask in zip(asks, masks, strict=True):
                    ask.allow(mask)
            except Exception as error:
                asks[0].fail(error)  # which fails the whole request
                return
            lark = None
