"""The types of elements, which are NumPy's own but for bfloat16, and NumPy 2's rules for mixing them."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import rules

HAS_NUMPY_2 = not numpy.__version__.startswith("1.")

DType = numpy.dtype
AnyDType = Any  # a DType, or bfloat16
DTypeLike = Any  # one of those, its name, or whatever numpy.dtype takes


class _BFloat16:
    """NumPy has no such type. It holds the bits for us as a record, whose type is `dtype`."""

    name, kind, itemsize = "bfloat16", "f", 2
    dtype = numpy.dtype([("bfloat16", "uint16")])
    char = dtype.char

    def __eq__(self, other: object) -> bool:
        return other is self or str(getattr(other, "__name__", other)) == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return "anywarp.bfloat16"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


bool_: AnyDType = DType("bool")
int8, int16, int32, int64 = map(DType, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(DType, ("uint8", "uint16", "uint32", "uint64"))
float16, float32, float64 = map(DType, ("float16", "float32", "float64"))
complex64, complex128 = map(DType, ("complex64", "complex128"))
bfloat16: AnyDType = _BFloat16()

# In the order of aw_dtype, which has no complex numbers.
BY_NUMBER = (float32, float16, bfloat16, int32, float64, int8, int16, int64, uint8, uint16, uint32, uint64, bool_)
BY_NAME = {dtype.name: dtype for dtype in (*BY_NUMBER, complex64, complex128)}
# NumPy has two letters for each 64-bit integer.
BY_CHAR = {dtype.char: dtype for dtype in BY_NAME.values()} | {"q": int64, "Q": uint64}
NUMBER_OF = {char: BY_NUMBER.index(dtype) for char, dtype in BY_CHAR.items() if dtype.kind != "c"}
_KNOWN = BY_NAME | {dtype: dtype for dtype in BY_NAME.values()} | {bfloat16.dtype: bfloat16, None: float64}

# A Python number has a kind, but takes its width from the arrays beside it. These letters stand for the kinds.
WEAK = {"1": int64, ".": float64, "j": complex128}
_RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def as_dtype(given: DTypeLike) -> AnyDType:
    """None means float64."""
    try:
        return _KNOWN[given]
    except (KeyError, TypeError):
        pass
    try:
        return BY_NAME[numpy.dtype(given).name]
    except (KeyError, TypeError, ValueError):
        names = ", ".join(sorted(BY_NAME))
        raise InvalidArgumentError(f"Arrays have no type {given!r}. Use one of {names}.") from None


def letter_of(value: Any) -> str | None:
    """A key of BY_CHAR or of WEAK for a number of Python's or NumPy's, and None for anything else."""
    if isinstance(value, numpy.generic) or (isinstance(value, numpy.ndarray) and not value.ndim):
        return str(as_dtype(value.dtype).char)
    for kind, letter in ((bool, "?"), (int, "1"), (float, "."), (complex, "j")):
        if isinstance(value, kind):
            return letter
    return None


def real_of(dtype: AnyDType) -> AnyDType:
    return BY_CHAR[dtype.char.lower()] if dtype.kind == "c" else dtype


def inexact(dtype: AnyDType) -> AnyDType:
    """What a mean of that type is."""
    return dtype if dtype.kind in "fc" else float64


def computed(dtype: AnyDType) -> AnyDType:
    """16-bit floats are computed in float32."""
    return float32 if dtype.kind == "f" and dtype.itemsize == 2 else dtype


def bits_of(dtype: AnyDType) -> AnyDType:
    """One type for each size, in which to move elements."""
    return {1: uint8, 2: uint16, 4: uint32, 8: uint64, 16: complex128}[dtype.itemsize]


def common(letters: Iterable[str]) -> AnyDType:
    """The type that such operands take together. bfloat16 mixes as float16 does, and with that gives float32."""
    given = set(letters)
    strong = [BY_CHAR["e" if one == bfloat16.char else one] for one in given - WEAK.keys()]
    result = BY_CHAR[numpy.result_type(bool_, *strong).char]
    if result is float16 and bfloat16.char in given:
        result = float32 if "e" in given else bfloat16
    for letter, default in WEAK.items():
        if letter in given and _RANK[default.kind] > _RANK[result.kind]:
            result = complex64 if computed(result) is float32 else default
    return result


def _letter(one: Any) -> str:
    is_array = hasattr(one, "shape") and hasattr(one, "dtype") and not isinstance(one, type)
    return letter_of(one) or str(as_dtype(one.dtype if is_array else one).char)


def result_type(*arrays_and_dtypes: Any) -> AnyDType:
    """Of arrays, types and Python's numbers."""
    if not arrays_and_dtypes:
        raise InvalidArgumentError("result_type needs at least one array or type.")
    return common(map(_letter, arrays_and_dtypes))


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> AnyDType:
    return common((as_dtype(type1).char, as_dtype(type2).char))


def can_cast(from_: Any, to: DTypeLike, /, casting: str = "safe") -> bool:
    if _letter(from_) in WEAK:
        raise rules.refusal(TypeError, "A Python number has no type to cast from. Give a type or an array.")
    source, target = BY_CHAR[_letter(from_)], as_dtype(to)
    if (source is bfloat16) != (target is bfloat16) and float16 in (source, target):
        return casting in ("same_kind", "unsafe")
    return bool(numpy.can_cast(*(float16 if one is bfloat16 else one for one in (source, target)), casting))  # type: ignore[arg-type,call-arg]


def require_cast(source: AnyDType, target: AnyDType, casting: str, what: str) -> None:
    if source is not target and not can_cast(source, target, casting):
        raise rules.refusal(
            TypeError,
            f"{what} is {source}, which {target} cannot hold by the rule {casting!r}. Convert it with astype.",
        )


def common_type(*arrays: Any) -> Any:
    """The scalar type of the least float or complex type that holds them all. Integers count as float64."""
    return numpy.common_type(*(numpy.empty(0, array.dtype) for array in arrays))


def min_scalar_type(a: Any, /) -> AnyDType:
    return a.dtype if hasattr(a, "device") and a.ndim else numpy.min_scalar_type(a)


_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def isdtype(dtype: DTypeLike, kind: Any) -> bool:
    """`kind` is a type, a name such as "integral" or "real floating", or a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if isinstance(kind, str) and kind not in _KINDS:
        raise InvalidArgumentError(f"There is no kind {kind!r}. Use one of {', '.join(_KINDS)}.")
    return as_dtype(dtype).kind in _KINDS[kind] if isinstance(kind, str) else as_dtype(dtype) is as_dtype(kind)


def issubdtype(arg1: Any, arg2: Any) -> bool:
    if arg2 is bfloat16:
        return arg1 is bfloat16
    return issubclass(numpy.floating, arg2) if arg1 is bfloat16 else bool(numpy.issubdtype(arg1, arg2))


def finfo(dtype: Any, /) -> Any:
    """The limits of a float type, or of an array's, as Python's numbers."""
    chosen = BY_CHAR[_letter(dtype)]
    limits = numpy.finfo(computed(chosen) if chosen is bfloat16 else chosen)
    if rules.as_cupy and chosen is not bfloat16:
        return limits
    eps = 2.0**-7 if chosen is bfloat16 else float(limits.eps)
    largest, tiny = (2 - eps) * 2.0 ** (limits.maxexp - 1), float(limits.tiny)
    sizes = {"eps": eps, "max": largest, "min": -largest, "tiny": tiny, "smallest_normal": tiny}
    return SimpleNamespace(bits=8 * real_of(chosen).itemsize, dtype=real_of(chosen), **sizes)


def iinfo(dtype: Any, /) -> Any:
    """The limits of an integer type, or of an array's."""
    return numpy.iinfo(BY_CHAR[_letter(dtype)])
