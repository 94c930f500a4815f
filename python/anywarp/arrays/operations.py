"""What an elementwise function is, and which of its loops serves given types."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy

from . import dtypes, rules
from .dtypes import BY_CHAR, WEAK, AnyDType, bfloat16, float16


class Loop(NamedTuple):
    inputs: tuple[AnyDType, ...]
    outputs: tuple[AnyDType, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Operation:
    name: str
    types: tuple[str, ...]  # its loops in NumPy's letters, such as "ff->f", in the order in which they are tried
    code: Mapping[str, str]  # snippets, each under the kinds of first input that it serves
    host: Callable[..., Any] | None = None  # the same for NumPy arrays
    preamble: str = ""
    builtin: bytes | None = None  # its name for aw_array_apply, which serves the real types
    identity: Any = None
    reorderable: bool = False  # its reductions may combine elements in any order
    refuses_bools: bool = False
    narrows_builtin: bool = False  # it has fewer loops than the library's function, so its operands are converted first
    integers_as: str = ""  # the letter that integers and bools take if no operand is a float

    @functools.cached_property
    def loops(self) -> list[Loop]:
        parts = (text.split("->") for text in self.types)
        return [Loop(*(tuple(BY_CHAR[letter] for letter in side) for side in sides)) for sides in parts]

    @functools.cached_property
    def numpys(self) -> Any:
        """`host`, if that is a ufunc of NumPy's."""
        return self.host if isinstance(self.host, numpy.ufunc) else None

    def snippet(self, dtype: AnyDType) -> str:
        return next(code for kinds, code in self.code.items() if dtype.kind in kinds)


def _stand_in(dtype: AnyDType) -> AnyDType:
    return float16 if dtype is bfloat16 else dtype


@functools.cache
def loop_for(operation: Operation, letters: str, wanted: AnyDType = None) -> Loop:
    """For operands with these letters of dtypes.letter_of, and a result of the type `wanted`, if one is.

    bfloat16 takes the loops of float16.
    """
    together = dtypes.common(letters)
    given = [together if letter in WEAK else BY_CHAR[letter] for letter in letters]
    names = ", ".join(map(str, given))
    if operation.refuses_bools and (together if wanted is None else wanted) is dtypes.bool_:
        raise rules.refusal(
            TypeError, f"{operation.name} does not take bools. Use a logical function, or convert them to integers."
        )
    if operation.integers_as and together.kind in "biu" and wanted is None:
        given = [BY_CHAR[operation.integers_as]] * len(given)
    has_bfloat16 = bfloat16.char in letters or wanted is bfloat16
    if has_bfloat16 and "e" in letters:
        given = [dtypes.computed(one) for one in given]

    def takes(loop: Loop) -> bool:
        return all(
            numpy.can_cast(_stand_in(own), taken) or (letter == "1" and own.kind == "f" and taken is dtypes.int64)
            for letter, own, taken in zip(letters, given, loop.inputs, strict=True)
        )

    loops = [loop for loop in operation.loops if wanted is None or loop.outputs[0] is _stand_in(wanted)]
    forced = [loop for loop in loops if wanted is not None and loop.inputs[0] is _stand_in(wanted)]
    found = next(filter(takes, loops), None) or next(iter(forced), None)
    if found is None:
        result = "" if wanted is None else f" with a result of {wanted}"
        raise rules.refusal(TypeError, f"{operation.name} does not take {names}{result}. Convert them with astype.")
    if has_bfloat16 and wanted is not float16:
        return Loop(*(tuple(bfloat16 if one is float16 else one for one in side) for side in found))
    return found
