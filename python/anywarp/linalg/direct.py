"""What a card computes by itself: solutions, inverses, determinants, and Cholesky's and Householder's factors."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy
from numpy.linalg import LinAlgError

from .. import arrays as xp
from ..arrays.core import Array, as_value
from ..arrays.dtypes import AnyDType
from ..arrays.host import needs_host, through_host
from ..arrays.views import common_shape
from ..errors import InvalidArgumentError
from . import factors
from .checks import by_numpy, matrices, narrowed, raises, types_of


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _as_batch(a: Array) -> Array:
    return a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def _is_numpys(a: Array, dtype: AnyDType) -> bool:
    return a.size == 0 or needs_host(a.device, dtype)


def _lu(a: Array, dtype: AnyDType) -> tuple[Array, Array, Array]:
    lu = factors.by_columns(_as_batch(a), dtype)
    return lu, *factors.lu(lu)


def _solved(a: Array, b: Array, dtype: AnyDType) -> Array:
    """Each matrix of `a` is factored once, however it is broadcast."""
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    shape = batch + b.shape[-2:]
    if _is_numpys(a, dtype) or 0 in shape:
        wide = xp.broadcast_to(b.astype(dtype, copy=False), shape)  # so that NumPy 1 takes it for matrices too
        if a.ndim < len(shape):
            a = a.reshape((1,) * (len(shape) - a.ndim) + a.shape)
        return by_numpy(numpy.linalg.solve, shape, a.astype(dtype, copy=False), wide)
    lu, order, _ = _lu(a, dtype)
    if raises() and (lu.diagonal(0, 1, 2) == 0).any():
        raise LinAlgError("Singular matrix")
    if batch != a.shape[:-2]:
        lu = _as_batch(xp.broadcast_to(lu.reshape(a.shape), batch + a.shape[-2:]))
        order = xp.broadcast_to(order.reshape(a.shape[:-1]), batch + a.shape[-1:]).reshape(lu.shape[:2])
    each = xp.arange(len(order), device=a.device)[:, None]
    x = _as_batch(xp.broadcast_to(b, shape))[each, order].astype(dtype, order="C", copy=False)
    factors.solve_lower(lu, x, unit=True)
    factors.solve_upper(lu, x, unit=False)
    return x.reshape(shape)


def solve(a: Any, b: Any) -> Array:
    """`b` is one vector, or matrices that broadcast with those of `a`."""
    a = matrices(a, square=True)
    b = xp.asarray(b, device=None if isinstance(b, Array) else a.device)
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise InvalidArgumentError(
            f"The shapes are {a.shape} and {b.shape}. Give (..., n, n), and (n,) or (..., n, k)."
        )
    dtype, result = types_of(a, b)
    return narrowed(_solved(a, b[:, None], dtype)[..., 0] if b.ndim == 1 else _solved(a, b, dtype), result)


def inv(a: Any) -> Array:
    a = matrices(a, square=True)
    dtype, result = types_of(a)
    return narrowed(_solved(a, xp.eye(a.shape[-1], dtype=dtype, device=a.device), dtype), result)


def slogdet(a: Any) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size; 0 and -inf for a singular matrix."""
    a = matrices(a, square=True)
    dtype, result = types_of(a)
    if _is_numpys(a, dtype):
        sign, logarithm = through_host(numpy.linalg.slogdet, a.astype(dtype, copy=False))
    else:
        lu, _, sign = _lu(a, dtype)
        pivots = lu.diagonal(0, 1, 2)
        sign, logarithm = sign * xp.sign(pivots).prod(1), xp.log(abs(pivots)).sum(1)
    return SlogdetResult(*(as_value(narrowed(one, result).reshape(a.shape[:-2])) for one in (sign, logarithm)))


def det(a: Any) -> Array:
    a = matrices(a, square=True)
    dtype, result = types_of(a)
    if _is_numpys(a, dtype):
        return narrowed(through_host(numpy.linalg.det, a.astype(dtype, copy=False)), result)
    sign, logarithm = slogdet(a.astype(dtype, copy=False))  # a product of the pivots could overflow on its way
    return narrowed(sign * xp.exp(logarithm), result)


def cholesky(a: Any, *, upper: bool = False) -> Array:
    """It reads only the lower triangle, or with `upper` the upper one."""
    a = matrices(a, square=True)
    dtype, result = types_of(a)
    if upper:
        return xp.ascontiguousarray(cholesky(a.mT).mT)
    if _is_numpys(a, dtype):
        return narrowed(by_numpy(numpy.linalg.cholesky, a.shape, a.astype(dtype, copy=False)), result)
    lower = factors.by_columns(_as_batch(a), dtype)
    factors.cholesky(lower)
    if raises() and xp.isnan(lower[:, -1, -1]).any():
        raise LinAlgError("Matrix is not positive definite")
    return narrowed(xp.ascontiguousarray(xp.tril(lower)).reshape(a.shape), result)


def qr(a: Any, mode: str = "reduced") -> Any:
    """`mode` is "reduced" or "complete" for Q and R, "r" for R alone, or "raw" for LAPACK's reflectors and tau."""
    if mode not in ("reduced", "complete", "r", "raw"):
        raise InvalidArgumentError(f'The mode is {mode!r}. Use "reduced", "complete", "r" or "raw".')
    a = matrices(a)
    dtype, result = types_of(a)
    if _is_numpys(a, dtype):
        parts = through_host(numpy.linalg.qr, a.astype(dtype, copy=False), mode)
        parts = [parts] if mode == "r" else parts
    else:
        work = factors.by_columns(_as_batch(a), dtype)
        tau = factors.qr(work)
        size = a.shape[-2] if mode == "complete" else tau.shape[1]
        parts = [work.mT, tau[..., 0]] if mode == "raw" else [xp.triu(work[:, :size])]
        if mode in ("reduced", "complete"):
            parts.insert(0, factors.orthogonal_factor(work, tau, size))
        parts = [xp.ascontiguousarray(one).reshape(a.shape[:-2] + one.shape[1:]) for one in parts]
    parts = tuple(narrowed(one, result) for one in parts)
    return parts[0] if mode == "r" else parts if mode == "raw" else QRResult(*parts)


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Array:
    """The x for which tensordot(a, x, x.ndim) is b. `axes` of `a` are moved to its end first."""
    a, b = xp.asarray(a), xp.asarray(b)
    if axes is not None:
        a = xp.moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim :]
    if a.size != math.prod(shape) ** 2:
        raise LinAlgError(f"The shapes are {a.shape} and {b.shape}. The solution must have as many elements as b.")
    return solve(a.reshape(math.prod(shape), math.prod(shape)), b.ravel()).reshape(shape)


def tensorinv(a: Any, ind: int = 2) -> Array:
    """The inverse for tensordot over `ind` axes."""
    a = xp.asarray(a)
    if ind <= 0:
        raise InvalidArgumentError(f"ind is {ind}. Give at least 1.")
    return inv(a.reshape(math.prod(a.shape[:ind]), math.prod(a.shape[ind:]))).reshape(a.shape[ind:] + a.shape[:ind])


def matrix_power(a: Any, n: int) -> Array:
    a, n = matrices(a, square=True), operator.index(n)
    if n == 0:
        return xp.broadcast_to(xp.eye(a.shape[-1], dtype=a.dtype, device=a.device), a.shape).copy()
    power = base = inv(a) if n < 0 else a
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power


def multi_dot(arrays: Sequence[Any], *, out: Array | None = None) -> Array:
    """The product of matrices, in the order that takes the fewest multiplications. The ends may be vectors."""
    chain = [xp.asarray(one) for one in arrays]
    if len(chain) < 2:
        raise InvalidArgumentError("multi_dot needs at least two arrays.")
    if len(chain) > 2 and any(
        one.ndim != 2 and (one.ndim != 1 or 0 < at < len(chain) - 1) for at, one in enumerate(chain)
    ):
        raise LinAlgError("multi_dot takes matrices, and at the two ends also vectors.")
    sizes = [
        math.prod(chain[0].shape[:-1]),
        *(math.prod(one.shape[:1]) for one in chain[1:]),
        math.prod(chain[-1].shape[1:]),
    ]
    best = {(at, at + 1): (0, at) for at in range(len(chain))}  # of each run: its cost, and where to split it
    for length in range(2, len(chain) + 1):
        for first, end in enumerate(range(length, len(chain) + 1)):
            best[first, end] = min(
                (best[first, cut][0] + best[cut, end][0] + sizes[first] * sizes[cut] * sizes[end], cut)
                for cut in range(first + 1, end)
            )

    def product(first: int, end: int, into: Array | None = None) -> Array:
        cut = best[first, end][1]
        return chain[first] if end == first + 1 else xp.dot(product(first, cut), product(cut, end), out=into)

    return product(0, len(chain), out)
