"""Expressions and names in C++."""

import math
import re
import sys
from collections.abc import Hashable

from ..ir.arithmetic import COMPARISONS, apply, bounds, convert, edge_tests, flattened
from ..ir.nodes import OF_BLOCK, OF_WARP, Buffer, Const, Expr, Load, Op, Var, integer
from ..ir.types import NIBBLES, ROUNDED, TYPES, computed_type, is_float
from ..planning.memory import Memory

# C++'s words, compilers' macros, and what the source itself uses.
_TAKEN = """
alignas alignof asm auto bitand bitor bool case catch char compl const constexpr decltype default delete do double enum
explicit export extern false float friend goto inline int long mutable namespace new noexcept nullptr operator private
protected public register restrict short signed sizeof static struct switch template this throw true typedef typeid
typename union unsigned using virtual void volatile xor linux unix NAN INFINITY NULL EOF errno assert threadIdx blockIdx
blockDim gridDim warpSize args Arguments Run f16 bf16 u16 u32 u64 i64 barrier gemm gemm_chained least greatest rounded
infinity to_float from_float floor_divide floor_remainder load_wide store_wide shared_tile reduce_rows leads_row
copy_async commit_copies await_copies depth_first depth_last block_x block_y block_z grid_x grid_y thread_index slot
permuted aligned_tile start_gemm start_chained narrow Unit GroupUnit e4m3 e5m2 e4m3_uz e5m2_uz e2m1 e8m0 reinterpreted
load_packed store_packed value_in_lane lanes_with threads_with any_lane_with count_bits change_atomically found operand
and or not if else for while break continue
return class try typeof requires concept thread_local viewed_as from_nibble i8x2 workspace first_block
first at fetch stage leads own_group exp2_fast take_band_order
atomicAdd atomicMax atomicMin atomicAnd atomicOr atomicXor atomicExch
"""
# Each is also taken with an f at its end.
_FUNCTIONS = """
exp exp2 expm1 log log2 log10 log1p sqrt rsqrt pow erf sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh
atanh hypot copysign fmod floor ceil trunc rint fabs
"""
_BINDING = {"*": 5, "/": 5, "%": 5, "+": 6, "-": 6}  # the other operators always get brackets
_SUFFIXES = {"int64": "LL", "uint32": "u", "uint64": "ull", "float32": "f"}


class Identifiers:
    def __init__(self) -> None:
        self._taken = {*_TAKEN.split(), *_FUNCTIONS.split(), *(f"{name}f" for name in _FUNCTIONS.split())}
        self._given: dict[Hashable, str] = {}

    def of(self, thing: Hashable, wish: str) -> str:
        if thing not in self._given:
            stem = re.sub(r"\W|^_+|^(?=k[A-Z]|AW_|aw_)", "v", wish, flags=re.ASCII) or "value"
            candidates = (f"{stem}{number if number > 1 else ''}" for number in range(1, len(self._taken) + 2))
            self._given[thing] = next(name for name in candidates if name not in self._taken)
            self._taken.add(self._given[thing])
        return self._given[thing]

    def release(self, thing: Hashable) -> None:
        """At the end of its scope."""
        self._taken.discard(self._given.pop(thing, ""))


def _constant(constant: Const) -> str:
    value, dtype = constant.value, constant.dtype
    if dtype == "bool":
        return "true" if value else "false"
    if is_float(dtype) and not abs(value) <= (3.4028235e38 if dtype == "float32" else sys.float_info.max):
        return "(infinity() * 0.0f)" if math.isnan(value) else "infinity()" if value > 0 else "(-infinity())"
    if dtype == "int64" and value == -(2**63):  # without its sign, the literal would be unsigned
        return f"({value + 1}LL - 1)"
    text = f"{value!r}{_SUFFIXES.get(dtype, '')}"
    return f"({text})" if text.startswith("-") else text


class Speller:
    def __init__(self, memory: Memory) -> None:
        self.names = Identifiers()
        self.memory = memory
        self.ready: dict[Load, str] = {}  # elements of fragments that are in registers
        self.fetched: dict[Load, str] = {}  # elements that a wide access has brought, as they are stored

    def name(self, thing: Buffer | Var) -> str:
        return self.names.of(thing, thing.name)

    def pointer(self, buffer: Buffer) -> str:
        name = self.name(buffer.root)
        return name if buffer.dtype == buffer.root.dtype else f"viewed_as<{TYPES[buffer.dtype].stored}>({name})"

    def text(self, expr: Expr, within: int = 99) -> str:
        """`within` is how loosely the surrounding operator binds."""
        match expr:
            case Const():
                return _constant(expr)
            case Var():
                return self.name(expr)
            case Load():
                return self._load(expr)
        text, binding = self._operation(expr)
        return f"({text})" if binding >= within else text

    def _operation(self, op: Op) -> tuple[str, int]:
        name, args = op.name, op.args
        natural = name in ("//", "%") and not is_float(op.dtype) and bounds(args[0])[0] >= 0 < bounds(args[1])[0]
        if natural or name in ("+", "-", "*", "/", "&", "|", "^", "<<", ">>", "&&", "||", *COMPARISONS):
            binding = _BINDING.get(name[0], 9)
            left, right = self.text(args[0], min(binding + 1, 9)), self.text(args[1], binding)
            return f"{left} {name.replace('//', '/')} {right}", binding
        if name == "select":
            return "{} ? {} : {}".format(*(self.text(arg, 10) for arg in args)), 10
        if name in ("negate", "!"):
            return f"{name.replace('negate', '-')}{self.text(args[0], 1)}", 3
        if name.startswith("reinterpret "):
            return self._reinterpreted(args[0], *name.split()[1:]), 0
        if name.startswith("cast "):
            return self.converted(args[0], name.removeprefix("cast ")), 0
        listed, suffix = ", ".join(map(self.text, args)), "f" if op.dtype == "float32" else ""
        if name in (*OF_WARP, *OF_BLOCK, "count_bits"):
            return f"{name}({listed})", 0
        if name in ("//", "%") and is_float(op.dtype):
            quotient = Op("floor", (apply("/", *args),), op.dtype)
            return self.text(quotient if name == "//" else apply("-", args[0], apply("*", quotient, args[1])), 1), 0
        if template := {"//": "floor_divide", "%": "floor_remainder", "min": "least", "max": "greatest"}.get(name):
            return f"{template}<{computed_type(op.dtype)}>({listed})", 0
        return f"exp2_fast({listed})" if name + suffix == "exp2f" else f"{name}{suffix}({listed})", 0

    def converted(self, expr: Expr, dtype: str) -> str:
        """To the values that `dtype` has, in the type in which it is computed."""
        stored, computed = TYPES[dtype].stored, computed_type(dtype)
        if dtype in ROUNDED:
            return f"rounded<{stored}>({self.text(expr)})"
        if dtype in NIBBLES:
            return f"int(from_nibble<{stored}>(int({self.text(expr)})))"
        text = f"static_cast<{stored}>({self.text(expr)})" if " " in stored else f"{stored}({self.text(expr)})"
        return text if stored == computed else f"{computed}({text})"

    def _as_stored(self, expr: Expr, dtype: str) -> str:
        """An element in memory keeps its very bits."""
        if isinstance(expr, Load) and expr.buffer.dtype == dtype and self.memory.in_memory(expr.buffer):
            element, inside = self._stored_element(expr)
            return f"({inside} ? {element} : Run<{TYPES[dtype].stored}, 1>{{}}.at[0])" if inside else element
        if dtype in ROUNDED:
            return f"from_float<{TYPES[dtype].stored}>({self.text(convert(expr, 'float32'))})"
        return f"static_cast<{TYPES[dtype].stored}>({self.text(expr)})"

    def _reinterpreted(self, expr: Expr, source: str, target: str) -> str:
        return _widened(f"reinterpreted<{TYPES[target].stored}>({self._as_stored(expr, source)})", target)

    def to_store(self, expr: Expr, buffer: Buffer, in_registers: bool) -> str:
        exact = isinstance(expr, Load) and expr.buffer.dtype == buffer.dtype
        if buffer.dtype in ROUNDED and not in_registers:
            return self._as_stored(expr, buffer.dtype)
        return self.text(expr if exact else convert(expr, buffer.dtype))

    def offset(self, load: Load) -> str:
        buffer = load.buffer
        if self.memory.is_permuted(buffer):
            return "permuted<{}, {}>({}, {})".format(*buffer.sizes, *map(self.text, load.indices))
        shape = (
            (*buffer.shape[:-1], integer(self.memory.pitch(buffer))) if self.memory.is_shared(buffer) else buffer.shape
        )
        small = len(buffer.sizes) == len(shape) and math.prod(buffer.sizes) < 2**30
        first = load.indices[0] if small else convert(load.indices[0], "int64")
        return self.text(flattened((first, *load.indices[1:]), shape))

    def element(self, load: Load) -> str:
        return f"{self.pointer(load.buffer)}[{self.offset(load)}]"

    def place(self, load: Load) -> str:
        """The arguments of a wide access that say where."""
        return (
            f"{self.pointer(load.buffer)}, {self.offset(load)}" if load.buffer.is_packed else f"&{self.element(load)}"
        )

    def inside(self, load: Load) -> str:
        """The condition that the element exists. Empty if it always does."""
        return " && ".join(map(self.text, edge_tests(load)))

    def _stored_element(self, load: Load) -> tuple[str, str]:
        """And the condition under which it may be read."""
        if load in self.fetched:
            return self.fetched[load], ""
        element = f"load_packed<1>({self.place(load)}).at[0]" if load.buffer.is_packed else self.element(load)
        return element, self.inside(load)

    def _load(self, load: Load) -> str:
        if load in self.ready:
            return self.ready[load]
        value, inside = self._stored_element(load)
        value = value if load.buffer.scope == "local" else _widened(value, load.buffer.dtype)
        return f"({inside} ? {value} : {computed_type(load.buffer.dtype)}(0))" if inside else value


def _widened(text: str, dtype: str) -> str:
    if TYPES[dtype].computed == dtype:
        return text
    return f"to_float({text})" if dtype in ROUNDED else f"int({text})"
