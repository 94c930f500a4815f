"""Conjugate gradients, for a sparse matrix or anything else that multiplies a vector."""

from collections.abc import Callable
from typing import Any

from .. import arrays as xp
from ..arrays import dtypes
from ..arrays.core import Array
from ..arrays.dtypes import DTypeLike
from ..errors import InvalidArgumentError, UnsupportedError
from ..linalg import norm
from .base import checked_shape, spmatrix

__all__ = ["LinearOperator", "aslinearoperator", "cg"]

Product = Callable[[Array], Array]


class LinearOperator:
    """A matrix that is known only by its products. Give `matvec`, or define `_matvec` in a subclass."""

    ndim = 2

    def __init__(
        self,
        shape: Any,
        matvec: Product | None = None,
        rmatvec: Product | None = None,
        matmat: Product | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        self.shape, self.dtype = checked_shape(shape), None if dtype is None else dtypes.as_dtype(dtype)
        given = {"_matvec": matvec, "_rmatvec": rmatvec, "_matmat": matmat}
        vars(self).update({name: product for name, product in given.items() if product is not None})

    def _matvec(self, x: Array) -> Array:
        raise UnsupportedError("This operator has no matvec.")

    def _rmatvec(self, x: Array) -> Array:
        raise UnsupportedError("This operator has no rmatvec.")

    def _matmat(self, x: Array) -> Array:
        return xp.stack([self.matvec(column) for column in x.T], axis=1)

    def _applied(self, product: Product, x: Array, rows: int, columns: int) -> Array:
        if x.shape not in ((columns,), (columns, 1)):
            raise InvalidArgumentError(f"The operator takes {columns} elements, not an array of {x.shape}.")
        return product(x).reshape(rows, *x.shape[1:])

    def matvec(self, x: Array) -> Array:
        return self._applied(self._matvec, x, *self.shape)

    def rmatvec(self, x: Array) -> Array:
        """With the conjugate transpose."""
        return self._applied(self._rmatvec, x, *self.shape[::-1])

    def matmat(self, x: Array) -> Array:
        return self._matmat(x)

    def dot(self, x: Array) -> Array:
        return self.matvec(x) if x.ndim == 1 else self.matmat(x)

    __matmul__ = __mul__ = __call__ = dot


def aslinearoperator(a: Any) -> LinearOperator:
    if isinstance(a, LinearOperator):
        return a
    matrix = a.tocsr() if isinstance(a, spmatrix) else xp.asarray(a)
    product = matrix.__matmul__
    return LinearOperator(matrix.shape, product, lambda x: (matrix.T @ x.conj()).conj(), product, matrix.dtype)


def cg(
    A: Any,  # noqa: N803
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float | None = 0.0,
    maxiter: int | None = None,
    M: Any = None,  # noqa: N803
    callback: Callable[[Array], object] | None = None,
    tol: float | None = None,
) -> tuple[Array, int]:
    """Solves A x = b for a Hermitian, positive definite A. `M` approximates its inverse, and `tol` is rtol's old name.

    Gives x, and 0 if the residual fell to max(rtol * norm(b), atol), or else the number of steps taken.
    """
    matrix, b = aslinearoperator(A), xp.asarray(b)
    n, preconditioner = matrix.shape[0], None if M is None else aslinearoperator(M)
    if matrix.shape != (n, n) or b.shape not in ((n,), (n, 1)):
        raise InvalidArgumentError(f"The shapes are {matrix.shape} and {b.shape}. Give a square matrix and a vector.")
    b = b.reshape(n).astype(dtypes.inexact(dtypes.result_type(b, b.dtype if matrix.dtype is None else matrix.dtype)))
    size, steps = float(norm(b)), 10 * n if maxiter is None else maxiter
    if size == 0:
        return b, 0
    if steps < 1:
        raise InvalidArgumentError(f"maxiter is {maxiter}. Give at least 1.")
    limit = max((rtol if tol is None else tol) * size, atol or 0)
    x = xp.zeros_like(b) if x0 is None else xp.asarray(x0, b.dtype, device=b.device).reshape(n).copy()
    residual = b if x0 is None else b - matrix @ x
    direction, last_energy = xp.zeros_like(b), xp.ones((), b.dtype, device=b.device)
    for step in range(steps + 1):
        error = float(norm(residual))
        if error <= limit:
            return x, 0
        if step == steps or error != error:
            break
        z = residual if preconditioner is None else preconditioner @ residual
        energy = xp.vdot(residual, z)
        direction, last_energy = z + energy / last_energy * direction, energy
        product = matrix @ direction
        length = energy / xp.vdot(direction, product)
        x, residual = x + length * direction, residual - length * product
        if callback is not None:
            callback(x)
    return x, max(step, 1)
