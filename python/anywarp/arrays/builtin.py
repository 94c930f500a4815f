"""Defines the elementwise functions that the library has for real types, and the two that indexing is built on."""

from collections.abc import Callable
from typing import Any

import numpy

from .operations import Operation

# NumPy's letters for types, in the order in which loops are tried.
INTEGERS, FLOATS, COMPLEX = "bBhHiIlL", "efd", "FD"
NUMBERS = INTEGERS + FLOATS + COMPLEX
EVERY = "?" + NUMBERS


def loops(letters: str, pattern: str) -> tuple[str, ...]:
    """One for each letter, which takes the place of T in the pattern. R is the type of its real part."""
    return tuple(pattern.replace("T", one).replace("R", one.lower() if one in COMPLEX else one) for one in letters)


def builtin(
    name: str,
    types: tuple[str, ...],
    function: str,
    for_complex: str = "",
    *,
    library: str = "",
    host: Callable[..., Any] | None = None,
    for_bools: str = "",
    **traits: Any,
) -> Operation:
    """`function` is its value of Function in array_functions.h, and `library` its name for aw_array_apply."""
    inputs = [f"in{number}" for number in range(types[0].index("-"))]
    work = f"{inputs[-1]}_type"
    code = {
        "b": f"out0 = {for_bools}" if for_bools else f"out0 = evaluate<int>({function}, {', '.join(inputs)})",
        "iuf": f"out0 = out0_type(evaluate<{work}>({function}, {', '.join(inputs)}))",
        "c": f"out0 = {for_complex}",
    }
    return Operation(
        name, types, code, host or getattr(numpy, name, None), builtin=(library or name).encode(), **traits
    )


ADD = builtin("add", loops(EVERY, "TT->T"), "kAdd", "in0 + in1", identity=0, reorderable=True)
WHERE = builtin("where", loops(EVERY, "?TT->T"), "kWhere", for_bools="in0 ? in1 : in2")
