"""LU, Cholesky, QR and substitution on a card, for arrays of [batch, rows, columns] that have elements.

Kernels take panels of up to 32 columns, and products do the rest.
"""

import struct
from typing import Any

from .. import arrays as xp
from ..arrays.core import Array
from ..arrays.dtypes import AnyDType, real_of
from ..arrays.launching import THREADS, Kernel, c_type

PANEL = 32


def adjoint(a: Array) -> Array:
    return a.mT.conj() if a.dtype.kind == "c" else a.mT


def _launch(name: str, threads: int, *members: Any) -> None:
    """An array with three axes is passed as linalg::Matrices. The first member is one."""
    packed: list[Any] = []
    for one in members:
        packed.append(one)
        if isinstance(one, Array) and one.ndim == 3:
            packed.append(struct.pack("5q", *one.shape[1:], *(stride // one.itemsize for stride in one.strides)))
    dtype = members[0].dtype
    kernel = Kernel(f"arrays/linalg/array_{name}", T=c_type(dtype), Real=c_type(real_of(dtype)))
    kernel(members[0].device, -(-threads // THREADS), *packed)


def _launch_teams(name: str, a: Array, *members: Any) -> None:
    batch, rows, _ = a.shape
    team = 1 if rows <= 4 else min(1 << (rows - 1).bit_length(), THREADS)
    _launch(name, batch * team, a, batch, team, *members)


def _half(size: int) -> int:
    return -(-size // (2 * PANEL)) * PANEL


def by_columns(a: Array, dtype: AnyDType) -> Array:
    """A copy to work on, in which the threads of a team read neighbouring elements."""
    return a.mT.astype(dtype, order="C").mT


def solve_lower(lower: Array, b: Array, unit: bool) -> None:
    """In place of `b`. It reads nothing above the diagonal, and with `unit` nothing on it."""
    batch, n, width = b.shape
    if n <= PANEL:
        return _launch("substitute", batch * width, lower, b, batch, unit)
    half = _half(n)
    top, bottom = b[:, :half], b[:, half:]
    solve_lower(lower[:, :half, :half], top, unit)
    bottom -= lower[:, half:, :half] @ top
    return solve_lower(lower[:, half:, half:], bottom, unit)


def solve_upper(upper: Array, b: Array, unit: bool) -> None:
    n = b.shape[1]
    if n <= PANEL:
        return solve_lower(upper[:, ::-1, ::-1], b[:, ::-1], unit)
    half = _half(n)
    top, bottom = b[:, :half], b[:, half:]
    solve_upper(upper[:, half:, half:], bottom, unit)
    top -= upper[:, :half, half:] @ bottom
    return solve_upper(upper[:, :half, :half], top, unit)


def lu(a: Array) -> tuple[Array, Array]:
    """In place, for square matrices. Gives the row of the original that each row is, and the sign of that order."""
    batch, n, _ = a.shape
    order = xp.broadcast_to(xp.arange(n, device=a.device), (batch, n)).copy()
    sign = xp.ones(batch, real_of(a.dtype), device=a.device)

    def factor(first: int, end: int) -> None:
        if end - first <= PANEL:
            return _launch_teams("lu_panel", a, first, end, order, sign)
        middle = first + _half(end - first)
        left, right = slice(first, middle), slice(middle, end)
        factor(first, middle)
        solve_lower(a[:, left, left], a[:, left, right], unit=True)
        _subtract_product(a[:, middle:, right], a[:, middle:, left], a[:, left, right])
        return factor(middle, end)

    factor(0, n)
    return order, sign


def _subtract_product(c: Array, a: Array, b: Array) -> None:
    """For a `c` that lies by columns. Products come by rows, so it is the transposes that are multiplied."""
    transposed = c.mT
    transposed -= b.mT @ a.mT


def cholesky(a: Array) -> None:
    """In place. What lies above the diagonal is not read, and is left with any content."""
    n = a.shape[1]
    if n <= PANEL:
        return _launch_teams("cholesky_panel", a)
    half = _half(n)
    corner, below, rest = a[:, :half, :half], a[:, half:, :half], a[:, half:, half:]
    cholesky(corner)
    solve_lower(adjoint(corner).mT, below.mT, unit=False)
    _subtract_product(rest, below, adjoint(below))
    return cholesky(rest)


def _reflect(panel: Array, tau: Array, c: Array, inverse: bool) -> None:
    """Multiplies `c` by the panel's Q, or by its adjoint.

    That is c - V y. Row j of y is tau_j v_j^H times what the reflectors before it have left of c: a triangular system.
    """
    vectors = xp.tril(panel, -1) + xp.eye(panel.shape[1], panel.shape[2], dtype=panel.dtype, device=panel.device)
    weighted = (tau.conj() if inverse else tau) * adjoint(vectors)
    y = weighted @ c
    (solve_lower if inverse else solve_upper)(weighted @ vectors, y, unit=True)
    _subtract_product(c, vectors, y)


def qr(a: Array) -> Array:
    """In place, as LAPACK stores it. Gives tau, as [batch, reflectors, 1]."""
    batch, rows, columns = a.shape
    count = min(rows, columns)
    tau = xp.empty((batch, count, 1), a.dtype, device=a.device)
    for first in range(0, count, PANEL):
        end = min(first + PANEL, count)
        _launch_teams("qr_panel", a[:, first:, first:end], tau[:, first:end])
        if end < columns:
            _reflect(a[:, first:, first:end], tau[:, first:end], a[:, first:, end:], inverse=True)
    return tau


def orthogonal_factor(a: Array, tau: Array, columns: int) -> Array:
    """The first columns of the Q that `qr` left in `a`."""
    batch, rows, _ = a.shape
    q = by_columns(
        xp.broadcast_to(xp.eye(rows, columns, dtype=a.dtype, device=a.device), (batch, rows, columns)), a.dtype
    )
    for first in reversed(range(0, tau.shape[1], PANEL)):
        end = min(first + PANEL, tau.shape[1])
        _reflect(a[:, first:, first:end], tau[:, first:end], q[:, first:, first:], inverse=False)
    return q
