"""Sparse matrices with SciPy's names, on any device."""

from collections.abc import Sequence
from typing import Any

from .. import arrays as xp
from ..arrays import dtypes
from ..arrays.core import as_integers
from ..arrays.devices import DeviceLike
from ..arrays.dtypes import DTypeLike
from ..errors import InvalidArgumentError
from . import linalg
from .base import checked_shape, spmatrix
from .compressed import Triplets
from .formats import coo_matrix, csc_matrix, csr_matrix

__all__ = [
    "coo_matrix",
    "csc_matrix",
    "csr_matrix",
    "diags",
    "eye",
    "hstack",
    "identity",
    "issparse",
    "isspmatrix",
    "isspmatrix_coo",
    "isspmatrix_csc",
    "isspmatrix_csr",
    "kron",
    "linalg",
    "spmatrix",
    "vstack",
]


def issparse(x: object) -> bool:
    return isinstance(x, spmatrix)


isspmatrix = issparse


def isspmatrix_coo(x: object) -> bool:
    return isinstance(x, coo_matrix)


def isspmatrix_csc(x: object) -> bool:
    return isinstance(x, csc_matrix)


def isspmatrix_csr(x: object) -> bool:
    return isinstance(x, csr_matrix)


def _joined(parts: Sequence[Triplets], shape: tuple[int, int], format: str | None, dtype: DTypeLike) -> Any:
    data, row, col = map(xp.concatenate, zip(*parts, strict=True))
    data = data if dtype is None else data.astype(dtype, copy=False)
    return coo_matrix._of(Triplets(data, row, col), shape).asformat(format or "csr")


def diags(
    diagonals: Any,
    offsets: int | Sequence[int] = 0,
    shape: Any = None,
    format: str | None = None,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike | None = None,
) -> Any:
    """Each diagonal is a vector, or with `shape` also one number. Like the functions below, it gives CSR by default."""
    is_nested = isinstance(diagonals, list | tuple) and any(hasattr(one, "__len__") for one in diagonals[:1])
    is_single = not hasattr(offsets, "__len__") and not is_nested
    lines = [xp.asarray(one, device=device).reshape(-1) for one in ([diagonals] if is_single else diagonals)]
    steps = as_integers(offsets)
    if not lines or len(lines) != len(steps) or len(set(steps)) < len(steps):
        raise InvalidArgumentError(f"There are {len(lines)} diagonals. Give each an offset of its own, not {offsets}.")
    rows, columns = sizes = checked_shape((lines[0].size + abs(steps[0]),) * 2 if shape is None else shape)
    parts = []
    for line, step in zip(lines, steps, strict=True):
        length = max(min(rows + min(step, 0), columns - max(step, 0)), 0)
        if line.size < length and line.size != 1:
            raise InvalidArgumentError(
                f"Diagonal {step} has {line.size} elements, but a matrix of {sizes} needs {length}."
            )
        places = xp.arange(length, device=line.device)
        parts.append(Triplets(xp.broadcast_to(line[:length], (length,)), places - min(step, 0), places + max(step, 0)))
    inexact = dtypes.inexact(dtypes.result_type(*lines))
    return _joined(parts, sizes, format, inexact if dtype is None else dtype)


def eye(
    m: int,
    n: int | None = None,
    k: int = 0,
    dtype: DTypeLike = None,
    format: str | None = None,
    *,
    device: DeviceLike | None = None,
) -> Any:
    return diags([1], [k], (m, m if n is None else n), format, dtype, device=device)


def identity(n: int, dtype: DTypeLike = None, format: str | None = None, *, device: DeviceLike | None = None) -> Any:
    return eye(n, n, 0, dtype, format, device=device)


def vstack(blocks: Sequence[Any], format: str | None = None, dtype: DTypeLike = None) -> Any:
    matrices, parts, rows = [coo_matrix(one) for one in blocks], [], 0
    if len({one.shape[1] for one in matrices}) != 1:
        raise InvalidArgumentError("Give at least one block. The sides along which blocks meet must be equally long.")
    for one in matrices:
        parts.append(Triplets(one.data, one.row.astype(dtypes.int64) + rows, one.col))
        rows += one.shape[0]
    return _joined(parts, (rows, matrices[0].shape[1]), format, dtype)


def hstack(blocks: Sequence[Any], format: str | None = None, dtype: DTypeLike = None) -> Any:
    return vstack([coo_matrix(one).T for one in blocks], "coo", dtype).T.asformat(format or "csr")


def kron(a: Any, b: Any, format: str | None = None) -> Any:
    a, b = coo_matrix(a), coo_matrix(b)
    row = a.row.astype(dtypes.int64)[:, None] * b.shape[0] + b.row
    col = a.col.astype(dtypes.int64)[:, None] * b.shape[1] + b.col
    products = Triplets((a.data[:, None] * b.data).ravel(), row.ravel(), col.ravel())
    return _joined([products], (a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]), format, None)
