"""Linear algebra with NumPy's names, on one matrix or a batch. On the CPU, NumPy's LAPACK does the work."""

from typing import Any

from numpy.linalg import LinAlgError

from .. import arrays as xp
from ..arrays import matmul, matrix_transpose, tensordot, vecdot
from ..arrays.core import Array
from ..arrays.dtypes import DTypeLike
from ..arrays.views import checked_axis
from ..errors import InvalidArgumentError
from .checks import checking
from .direct import cholesky, det, inv, matrix_power, multi_dot, qr, slogdet, solve, tensorinv, tensorsolve
from .norms import cond, matrix_norm, norm, vector_norm
from .spectral import eig, eigh, eigvals, eigvalsh, lstsq, matrix_rank, pinv, svd, svdvals

# fmt: off
__all__ = [
    "LinAlgError", "checking", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm",
    "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace",
    "vecdot", "vector_norm",
]
# fmt: on

# The array API's forms of these are stricter than NumPy's older ones, and take the last two axes.


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    x1, x2 = xp.asarray(x1), xp.asarray(x2)
    if any(one.shape[checked_axis(axis, one.ndim)] != 3 for one in (x1, x2)):
        raise InvalidArgumentError(f"The shapes are {x1.shape} and {x2.shape}, but axis {axis} must have 3 elements.")
    return xp.cross(x1, x2, axis=axis)


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    return xp.diagonal(x, offset, -2, -1)


def outer(x1: Any, x2: Any, /) -> Array:
    x1, x2 = xp.asarray(x1), xp.asarray(x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        raise InvalidArgumentError(f"The shapes are {x1.shape} and {x2.shape}. Give two vectors.")
    return xp.outer(x1, x2)


def trace(x: Any, /, *, offset: int = 0, dtype: DTypeLike = None) -> Array:
    return xp.trace(x, offset, -2, -1, dtype)
