"""Reductions and products, as functions."""

from typing import Any

from ..errors import InvalidArgumentError
from .core import Array, Axes
from .creation import asarray
from .dtypes import DTypeLike


def sum(x: Any, /, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
    return asarray(x).sum(axis, dtype, keepdims=keepdims)


def prod(x: Any, /, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
    return asarray(x).prod(axis, dtype, keepdims=keepdims)


def mean(x: Any, /, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
    return asarray(x).mean(axis, dtype, keepdims=keepdims)


def min(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return asarray(x).min(axis, keepdims=keepdims)


def max(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return asarray(x).max(axis, keepdims=keepdims)


def argmin(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return asarray(x).argmin(axis, keepdims=keepdims)


def argmax(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return asarray(x).argmax(axis, keepdims=keepdims)


def any(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return asarray(x).any(axis, keepdims=keepdims)


def all(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return asarray(x).all(axis, keepdims=keepdims)


def _either(ddof: float, correction: float) -> float:
    if ddof and correction:
        raise InvalidArgumentError("ddof and correction are two names of one setting. Give only one.")
    return ddof or correction


def var(x: Any, /, axis: Axes = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False) -> Array:
    """`correction` is the array API's name for `ddof`."""
    return asarray(x).var(axis, ddof=_either(ddof, correction), keepdims=keepdims)


def std(x: Any, /, axis: Axes = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False) -> Array:
    """`correction` is the array API's name for `ddof`."""
    return asarray(x).std(axis, ddof=_either(ddof, correction), keepdims=keepdims)


def matmul(a: Array, b: Array, /) -> Array:
    return asarray(a) @ asarray(b)
