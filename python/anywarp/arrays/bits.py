"""Packing bools into bytes, and back."""

from typing import Any

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules, views
from .core import Array, as_shape
from .creation import asarray, with_axis


def _bit_values(like: Array, bitorder: str) -> Array:
    if bitorder not in ("big", "little"):
        raise InvalidArgumentError(f"`bitorder` is {bitorder!r}. Use 'big' or 'little'.")
    return asarray([1 << bit for bit in range(8)][:: -1 if bitorder == "big" else 1], dtypes.uint8, device=like.device)


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Array:
    if asarray(a).dtype.kind not in "biu":
        raise rules.refusal(TypeError, f"packbits takes bools or integers, not {asarray(a).dtype}.")
    lines = views.moved(*with_axis(a, axis), -1)
    *others, count = lines.shape
    bits = copying.filled((*others, -(-count // 8) * 8), False, dtypes.bool_, lines.device)
    bits[..., :count] = lines
    packed = (bits.reshape(*others, -(-count // 8), 8) * _bit_values(lines, bitorder)).sum(-1, dtypes.uint8)
    return copying.dense(views.moved(packed, -1, axis or 0))


def unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Array:
    if asarray(a).dtype != dtypes.uint8:
        raise rules.refusal(TypeError, f"unpackbits takes uint8, not {asarray(a).dtype}.")
    lines = views.moved(*with_axis(a, axis), -1)
    bits = (lines[..., None] & _bit_values(lines, bitorder) != 0).reshape(*lines.shape[:-1], 8 * lines.shape[-1])
    length = bits.shape[-1] if count is None else count if count >= 0 else bits.shape[-1] + count
    result = copying.filled(as_shape((*lines.shape[:-1], length)), 0, dtypes.uint8, lines.device)
    result[..., : bits.shape[-1]] = bits[..., :length]
    return copying.dense(views.moved(result, -1, axis or 0))
