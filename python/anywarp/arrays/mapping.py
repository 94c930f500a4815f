"""Writes and launches an elementwise kernel around a snippet of C."""

import functools
import math
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import dtypes, views
from .core import Array
from .devices import Device
from .dtypes import AnyDType
from .launching import THREADS, Source, c_type, launch, loaded, target_of

_SMALL_RANK = 4  # small arrays of up to so many axes share one kernel
_ELEMENTS_PER_CORE = 2048
_MOST_BLOCKS = 1 << 22  # HIP counts a grid in threads, with 32 bits
_NONE: Mapping[str, Any] = {}


class _Operand(NamedTuple):
    name: str
    role: str  # "number", "input", "output" or "pointer"
    stored: str  # the letter of its type in memory
    seen: str  # and in the snippet


def is_large(count: int, device: Device) -> bool:
    """Whether so many elements are worth a kernel of their own."""
    return count >= _ELEMENTS_PER_CORE * target_of(device).cores


def _c(letter: str) -> str:
    return c_type(dtypes.BY_CHAR[letter])


@functools.cache
def _source(code: str, preamble: str, operands: tuple[_Operand, ...], rank: int, turns: int) -> Source:
    """A thread takes `turns` elements, and loads them all before it computes the first."""
    arrays = [one for one in operands if one.role != "number"]
    types, members, held, loads, names, stores = [], [], [], [], [], []
    for one in operands:
        name, seen = one.name, f"{one.name}_type"
        computed = one.seen if one.role == "pointer" else dtypes.computed(dtypes.BY_CHAR[one.seen]).char
        types.append(f"using {seen} = {_c(computed)}; using {name}_stored = {_c(one.seen)};")
        if one.role == "number":
            parts = _c(dtypes.real_of(dtypes.BY_CHAR[computed]).char)
            members.append(f"alignas(8) {parts} {name}[2];")  # a kernel's struct is aligned to 8 bytes at most
            value = f"{seen}(args.{name}[0], args.{name}[1])" if computed in "FD" else f"args.{name}[0]"
            names.append(f"const {seen} {name} = {value};")
            continue
        members.append(f"char* {name};")
        address = f"reinterpret_cast<{_c(one.stored)}*>(args.{name} + aw_at[aw_turn][{arrays.index(one)}])"
        if one.role == "input":
            held.append(f"{_c(one.stored)} aw_{name}[{turns}];")
            loads.append(f"aw_{name}[aw_turn] = *{address};")
            names.append(f"const {seen} {name} = convert<{seen}>(convert<{name}_stored>(aw_{name}[aw_turn]));")
        elif one.role == "pointer":
            names.append(f"{seen}* const {name} = {address};")
        else:
            held.append(f"{seen} aw_{name}[{turns}];")
            names.append(f"{seen}& {name} = aw_{name}[aw_turn];")
            stores.append(f"*{address} = convert<{_c(one.stored)}>(convert<{name}_stored>(aw_{name}[aw_turn]));")

    def each_turn(statements: list[str], guarded: bool) -> str:
        head = f"AW_UNROLL\nfor (int aw_turn = 0; aw_turn < {turns}; ++aw_turn) {{"
        guard = "if (i >= args.aw_walk.count) continue;" * guarded
        return "\n".join([head, "const Long i = aw_first + aw_turn * kThreads;", guard, *statements, "}"])

    lines = [
        '#include "kernels/gpu/arrays/primitives/snippet_map.h"',
        "namespace anywarp::arrays {",
        *types,
        preamble,
        f"struct SnippetArguments {{\nWalk<{rank}, {max(len(arrays), 1)}> aw_walk;",
        *members,
        "};\nAW_DEVICE void map_snippet(const SnippetArguments& args, Long aw_first) {",
        f"Long aw_at[{turns}][{max(len(arrays), 1)}];",
        *held,
        each_turn(["args.aw_walk.locate(aw_at[aw_turn], i < args.aw_walk.count ? i : aw_first);", *loads], False),
        each_turn([*names, "{", code, ";}"], True),
        each_turn(stores, True),
        "}\n}\nnamespace anywarp {",
        "AW_KERNEL array_snippet(const arrays::SnippetArguments args) {",
        f"for (i64 first = i64(block_x()) * {turns} * kThreads + thread_index(); first < args.aw_walk.count;",
        f"     first += i64(grid_x()) * {turns} * kThreads) arrays::map_snippet(args, first);",
        "}\n}\n",
    ]
    return Source("\n".join(lines), "array_snippet", THREADS)


@functools.lru_cache(4096)
def _plan(
    code: str, preamble: str, shape: views.Shape, device: Device, *described: tuple[Any, ...]
) -> tuple[int, tuple[int], bytes]:
    """The kernel, its grid and its Walk. An operand is described by an _Operand's fields, its shape and its strides."""
    count = math.prod(shape)
    strides = [views.spread_strides(one[4], one[5], shape) for one in described if one[1] != "number"]
    sizes, steps = views.merged_axes(shape, strides or [(0,) * len(shape)])
    large = is_large(count, device)
    rank = max(len(sizes), 1 if large else _SMALL_RANK)
    turns = 1 if not large else 2 if any(one[2] == "D" for one in described) else 4
    padding = rank - len(sizes)
    walk = [count, *sizes[::-1], *[1] * padding, *(step for own in steps for step in [*own[::-1], *[0] * padding])]
    source = _source(code, preamble, tuple(_Operand(*one[:4]) for one in described), rank, turns)
    blocks = min(-(-count // (THREADS * turns)), _MOST_BLOCKS)
    return loaded(source, device), (blocks,), struct.pack(f"{len(walk)}q", *walk)


def run_map(
    code: str,
    shape: views.Shape,
    device: Device,
    inputs: Mapping[str, Any] = _NONE,
    outputs: Mapping[str, Array] = _NONE,
    pointers: Mapping[str, Array] = _NONE,
    preamble: str = "",
    types: Mapping[str, AnyDType] = _NONE,
) -> None:
    """Runs `code` for each element `i` of `shape`, to which all arrays are broadcast.

    An input is an array or a NumPy scalar. A pointer is the address of its array's element, to be indexed by hand. An
    operand that `types` names is converted from or to that type. The snippet sees 16-bit floats as floats.
    """
    if 0 in shape:
        return
    described: list[tuple[Any, ...]] = []
    data, arrays = b"", []
    for role, group in (("input", inputs), ("output", outputs), ("pointer", pointers)):
        for name, one in group.items():
            if isinstance(one, Array):
                view = one._view
                stored = view.dtype.char
                seen = types[name].char if name in types else stored
                described.append((name, role, stored, seen, view.shape, view.strides))
                data += one.data_ptr.to_bytes(8, "little")
                arrays.append(one)
            else:
                described.append((name, "number", one.dtype.char, one.dtype.char))
                raw = dtypes.computed(one.dtype).type(one).tobytes()
                data += raw.ljust(16 if dtypes.real_of(one.dtype).itemsize == 8 else 8, b"\0")
    kernel, grid, walk = _plan(code, preamble, shape, device, *described)
    launch(kernel, grid, walk + data, arrays)
