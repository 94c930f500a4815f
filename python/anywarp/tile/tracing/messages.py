"""T.print and assertions in a kernel. Not every card has printf, so threads write records, which the host reads."""

from ..ir.arithmetic import convert, flattened
from ..ir.nodes import ZERO, Expr, Load, Message, Op, Store, integer
from ..ir.types import is_float
from .builder import Builder
from .values import TensorType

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
