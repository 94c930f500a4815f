"""Eigenvalues, singular values and what rests on them. LAPACK computes these on the host, through NumPy."""

from typing import Any, NamedTuple

import numpy

from .. import arrays as xp
from ..arrays.core import Array
from ..arrays.host import through_host
from .checks import matrices, narrowed, types_of


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _by_lapack(function: Any, a: Array, *arguments: Any) -> Any:
    dtype, result = types_of(a)
    found = through_host(function, a.astype(dtype, copy=False), *arguments)
    return narrowed(found, result) if isinstance(found, Array) else [narrowed(one, result) for one in found]


def eigh(a: Any, UPLO: str = "L") -> EigResult:  # noqa: N803
    """Of Hermitian matrices, from the lower or the upper triangle. The values ascend."""
    return EigResult(*_by_lapack(numpy.linalg.eigh, matrices(a, square=True), UPLO))


def eigvalsh(a: Any, UPLO: str = "L") -> Array:  # noqa: N803
    values: Array = _by_lapack(numpy.linalg.eigvalsh, matrices(a, square=True), UPLO)
    return values


def _as_complex(x: Array) -> Array:
    return x.astype(xp.promote_types(x.dtype, xp.complex64), copy=False)


def eig(a: Any) -> EigResult:
    """Always complex, as in CuPy and the array API. NumPy's type depends on the values."""
    return EigResult(*map(_as_complex, _by_lapack(numpy.linalg.eig, matrices(a, square=True))))


def eigvals(a: Any) -> Array:
    return _as_complex(_by_lapack(numpy.linalg.eigvals, matrices(a, square=True)))


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    found = _by_lapack(numpy.linalg.svd, matrices(a), full_matrices, compute_uv, hermitian)
    return SVDResult(*found) if compute_uv else found


def svdvals(x: Any, /) -> Array:
    values: Array = svd(x, compute_uv=False)
    return values


def _tolerance(a: Array, rtol: Any) -> Any:
    return max(a.shape[-2:]) * float(xp.finfo(types_of(a)[1]).eps) if rtol is None else rtol


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Array:
    """Singular values below `rcond` or `rtol` times the largest count as zero. rtol=None scales with the size."""
    a = matrices(a)
    cutoff = rcond if rcond is not None else 1e-15 if rtol is ... else _tolerance(a, rtol)
    if 0 in a.shape[-2:]:  # as in NumPy, even integers keep their type
        return xp.copy(a.mT, "C")
    inverse: Array = _by_lapack(numpy.linalg.pinv, a, cutoff, hermitian)
    return inverse


def matrix_rank(a: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    """The number of singular values above `tol`, or else above `rtol` times the largest."""
    a = xp.asarray(a)
    if a.ndim < 2:
        return xp.any(a != 0).astype("int64")
    values = svd(a, compute_uv=False, hermitian=hermitian)
    limit = xp.asarray(_tolerance(a, rtol) if tol is None else tol, device=a.device)[..., None]
    rank: Array = (values > (limit * values[..., :1] if tol is None else limit)).sum(-1)
    return rank


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, ...]:
    """The solution of least squares, the sums of its squared residuals, the rank of `a` and its singular values."""
    a, b = xp.asarray(a), xp.asarray(b)
    dtype, result = types_of(a, b)
    found = through_host(numpy.linalg.lstsq, a.astype(dtype, copy=False), b.astype(dtype, copy=False), rcond)
    return tuple(narrowed(xp.asarray(one, device=a.device), result) for one in found)
