"""Tokenizes a long text a window at a time, to the ids that one call would give.

`tokenizers` before 1.0 needs about 400 bytes for each byte that it is given. No place in a text is safe to cut for
every tokenizer, so windows overlap, and their ids are joined only where both agree.
"""

from collections.abc import Callable, Iterator

WINDOW = 1 << 15  # characters
_OVERLAP = 1 << 11
_SHIFTS = 256  # a run of one character is split from its start, into tokens of at most about this length
_LONGEST_RUN = 1 << 18

Encode = Callable[[str], list[int]]


def _window_end(text: str, end: int) -> int:
    """Beyond any long run of whitespace or digits there, since how such a run is split may depend on how it ends."""
    before = text[end - _OVERLAP // 8 : end]
    if not (before.isspace() or before.isdigit()):
        return end
    after = text[end : end + _LONGEST_RUN]
    rest = after.lstrip() if before.isspace() else after.lstrip("0123456789")
    return end + len(after) - len(rest) + _OVERLAP if rest else end


def _overlap(text: str, end: int, ids: list[int], encode: Encode) -> tuple[int, list[int]] | None:
    """A start shortly before `end`, and the ids from there to `end`, whose later half is also the end of `ids`."""
    for start in range(end - _OVERLAP, end - _OVERLAP - _SHIFTS, -1):
        tail = encode(text[start:end])
        half = tail[len(tail) // 2 :]
        if len(half) > 1 and ids[-len(half) :] == half:
            return start, tail
    return None


def encode_in_windows(text: str, encode: Encode) -> Iterator[list[int]]:
    start, end = 0, _window_end(text, WINDOW)
    ids, given = encode(text[:end]), 0  # of this window; the first `given` came from the one before
    while end < len(text):
        if overlap := _overlap(text, end, ids, encode):
            next_start, tail = overlap
            next_end = _window_end(text, end + WINDOW)
            following, middle, agreed = encode(text[next_start:next_end]), len(tail) // 2, (3 * len(tail) + 3) // 4
            # The overlap's first half may lack what came before it, and its last quarter what comes after.
            if following[:agreed] == tail[:agreed]:
                yield ids[given : len(ids) - len(tail) + middle]
                start, end, ids, given = next_start, next_end, following, middle
                continue
        end = _window_end(text, 2 * end - start)
        ids = encode(text[start:end])
    yield ids[given:]
