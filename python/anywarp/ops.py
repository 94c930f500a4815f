"""The ops of language models, on arrays or any DLPack tensors of float32, float16 or bfloat16. Sums are float32.

Each returns `out` if it is given, and otherwise a new array of its first operand's type.
"""

from typing import Any

from .arrays._native import native
from .arrays.core import Array, empty
from .arrays.creation import asarray
from .kernels.tensors import order_after

__all__ = ["add", "argmax", "embedding", "linear", "rms_norm", "rope", "self_attention", "swiglu"]


def _run(op: Any, out: Any, like: Array, shape: tuple[int, ...], *arguments: Array | float | None) -> Array:
    result = empty(shape, like.dtype, device=like.device) if out is None else asarray(out, copy=False)
    op(result._handle, *[argument._handle if isinstance(argument, Array) else argument for argument in arguments])
    if out is not None:
        order_after([out], [result])
    return result


def add(a: Any, b: Any, *, out: Any = None) -> Array:
    """Of equal shapes."""
    a = asarray(a)
    return _run(native.aw_op_add, out, a, a.shape, a, asarray(b))


def argmax(x: Any) -> tuple[Array, Array]:
    """Along the last axis: the place of the first largest element, as int64, and that element."""
    x = asarray(x)
    index, value = empty(x.shape[:-1], "int64", device=x.device), empty(x.shape[:-1], x.dtype, device=x.device)
    native.aw_op_argmax(index._handle, value._handle, x._handle)
    return index, value


def embedding(index: Any, weight: Any, *, out: Any = None) -> Array:
    """The rows of weight [vocabulary, width] that `index` names, in the weight's type."""
    weight = asarray(weight)
    index = asarray(index, device=weight.device)
    return _run(native.aw_op_embedding, out, weight, index.shape + weight.shape[1:], index, weight)


def linear(x: Any, weight: Any, bias: Any = None, *, out: Any = None) -> Array:
    """x [..., k] times the transpose of weight [n, k], plus bias [n]."""
    x, weight, bias = asarray(x), asarray(weight), None if bias is None else asarray(bias)
    return _run(native.aw_op_linear, out, x, x.shape[:-1] + weight.shape[:1], x, weight, bias)


def rms_norm(x: Any, weight: Any, eps: float = 1e-6, *, out: Any = None) -> Array:
    """weight * x / sqrt(mean(x**2) + eps), along the last axis."""
    x = asarray(x)
    return _run(native.aw_op_rms_norm, out, x, x.shape, x, asarray(weight), float(eps))


def rope(x: Any, positions: Any, theta: float = 10000.0, *, out: Any = None) -> Array:
    """Rotates elements j and j + d / 2 of x [tokens, heads, d] by positions[token] / theta**(2 j / d)."""
    x = asarray(x)
    return _run(native.aw_op_rope, out, x, x.shape, x, asarray(positions, device=x.device), float(theta))


def self_attention(q: Any, k: Any, v: Any, scale: float | None = None, *, out: Any = None) -> Array:
    """Causal attention of q [L, H, d] over k [S, G, d] and v [S, G, dv]. The queries are the last L of the S tokens.

    H / G heads in a row share a head of k and v. The default scale is 1 / sqrt(d).
    """
    q, k, v = asarray(q), asarray(k), asarray(v)
    factor = max((1, *q.shape[-1:])) ** -0.5 if scale is None else float(scale)
    return _run(native.aw_op_self_attention, out, q, q.shape[:-1] + v.shape[-1:], q, k, v, factor)


def swiglu(gate: Any, up: Any, *, out: Any = None) -> Array:
    """up * gate * sigmoid(gate)."""
    gate = asarray(gate)
    return _run(native.aw_op_swiglu, out, gate, gate.shape, gate, asarray(up))
