"""The few names of TVM's that programs use for numbers. TileLang makes `import tvm` give its own copy too."""

from types import SimpleNamespace

import anywarp.tile.language as T

DataType = T.dtype
_SAME = [
    "Cast",
    "Select",
    "And",
    "Or",
    "Not",
    "all",
    "any",
    "reinterpret",
    "if_then_else",
    "max",
    "min",
    "abs",
    "ceildiv",
    "floordiv",
    "floormod",
    "truncdiv",
    "truncmod",
    "shift_left",
    "shift_right",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "max_value",
    "min_value",
    "exp",
    "exp2",
    "log",
    "log2",
    "sqrt",
    "PrimFunc",
]

target = SimpleNamespace(Target=str)  # the tensors tell which card is meant
tirx = tir = SimpleNamespace(
    **{name: getattr(T, name) for name in _SAME},
    PrimExpr=T.PrimExpr,
    const=lambda value, dtype=None: value if dtype is None else T.cast(value, dtype),
    IntImm=T.Cast,
    FloatImm=T.Cast,
)
