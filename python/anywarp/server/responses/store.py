"""The responses that a later request may continue. They are kept in memory only."""

import collections
from typing import NamedTuple

from ..errors import ApiError

_ENTRY_BYTES = 512  # about what Python needs to hold one, beyond its texts
_PART_BYTES = 8  # for each place in a history


class Stored(NamedTuple):
    history: tuple[bytes, ...]  # JSON lists of items: each turn's input, and then its output
    response: bytes  # as it was sent

    @property
    def own_bytes(self) -> int:
        return _ENTRY_BYTES + _PART_BYTES * len(self.history) + len(self.response)


class Store:
    """The responses of one conversation share its earlier turns, which count once. The least recently used go first."""

    def __init__(self, capacity: int) -> None:
        self.size = 0
        self._capacity = capacity
        self._entries: collections.OrderedDict[str, Stored] = collections.OrderedDict()
        self._uses: collections.Counter[int] = collections.Counter()  # of each part of a history, by its id()

    def put(self, name: str, entry: Stored) -> None:
        self._entries[name] = entry
        self._count(entry, 1)
        while self.size > self._capacity:
            self._count(self._entries.popitem(last=False)[1], -1)

    def get(self, name: str) -> Stored | None:
        if entry := self._entries.get(name):
            self._entries.move_to_end(name)
        return entry

    def require(self, name: str) -> Stored:
        if not (entry := self.get(name)):
            raise ApiError(404, "No response with that id is stored. It may have given way to newer ones.")
        return entry

    def delete(self, name: str) -> None:
        self._count(self.require(name), -1)
        del self._entries[name]

    def _count(self, entry: Stored, change: int) -> None:
        self.size += change * entry.own_bytes
        for part in entry.history:
            was_held = id(part) in self._uses
            self._uses[id(part)] += change
            if not self._uses[id(part)]:
                del self._uses[id(part)]
            self.size += ((id(part) in self._uses) - was_held) * len(part)
