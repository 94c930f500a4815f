"""Prints the messages that a kernel has left, and raises its failed assertions."""

import struct
from collections.abc import Sequence

from .ir.nodes import Message, Program


def report(program: Program, count: int, failure: int, records: Sequence[list[int]]) -> None:
    """Prints by block and thread, and then raises if an assertion failed."""
    for number, block, thread, index, bits in sorted(records, key=lambda record: record[1:3]):
        message = program.messages[number]
        words = [f"block {block}, thread {thread}:", message.text + (f"[{index}]" if index >= 0 else "")]
        if message.dtype:
            code = {"float32": "f4x", "float64": "d", "uint64": "Q"}.get(message.dtype, "q")
            value = struct.unpack(f"<{code}", struct.pack("<q", bits))[0]
            words.append(f"{value:.9g}" if message.dtype == "float32" else str(value))
        print(*filter(None, words))
    if count > len(records):
        print(f"{count - len(records)} more messages were left out.")
    if failure:
        raise failed(program.messages[failure - 1])


def failed(message: Message) -> AssertionError:
    return AssertionError(str(message.where.error(message.text or "This assertion does not hold.")))
