"""T.print and assertions in a kernel. Not every card has printf, so threads write records, which the host reads."""

import struct
from collections.abc import Sequence

from ._arithmetic import convert, flattened
from ._builder import Builder
from ._ir import ZERO, Expr, Load, Message, Op, Program, Store, integer
from ._types import is_float
from ._values import TensorType

MOST_RECORDS = 1 << 16
_FIELDS = 5  # the message, the block, the thread, the element or -1, and the value's bits


def send(builder: Builder, message: Message, value: Expr = ZERO, index: Expr | None = None) -> None:
    program, launch = builder.program, builder.launch
    if program.log is None:
        count = builder.tensor("messages", TensorType(2, "int32"))  # all of them, and then a failure's number + 1
        program.log = count, builder.tensor("records", TensorType((MOST_RECORDS, _FIELDS), "int64"))
        program.scratch += program.log
    count, records = program.log
    program.messages.append(message)
    if message.is_failure:
        builder.add(Store(builder.where, Load(count, (integer(1),)), integer(len(program.messages)), "Exch"))
        return
    if is_float(value.dtype):
        bits = value.dtype.replace("float", "int")
        value = Op(f"reinterpret {value.dtype} {bits}", (value,), bits)
    slot = builder.variable("int32", "record")
    builder.add(Store(builder.where, Load(count, (ZERO,)), integer(1), "Add", slot.buffer))
    block = flattened([convert(var, "int64") for var in launch.blocks[::-1]], launch.grid[::-1])
    sizes = [integer(int(var.high) + 1) for var in launch.thread_indices]
    thread = flattened(launch.thread_indices[::-1], sizes[::-1])
    for place, field in enumerate((integer(len(program.messages) - 1), block, thread, index or integer(-1), value)):
        builder.store(Load(records, (slot, integer(place))), field)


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
