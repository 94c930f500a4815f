"""What sparse matrices of every format can do."""

from __future__ import annotations

import abc
import copy
import importlib
import math
from typing import Any, ClassVar

import numpy

from .. import arrays as xp
from ..arrays import dtypes, rules
from ..arrays.core import Array, as_integers
from ..arrays.devices import Device, DeviceLike
from ..arrays.dtypes import AnyDType, DTypeLike
from ..arrays.views import checked_axis
from ..errors import InvalidArgumentError, UnsupportedError
from . import compressed
from .compressed import Lines, Triplets

FORMATS: dict[str, type[spmatrix]] = {}


def checked_shape(shape: Any) -> tuple[int, int]:
    sizes = as_integers(shape)
    if len(sizes) != 2 or min(sizes) < 0 or math.prod(sizes) >= 2**63:
        raise InvalidArgumentError(f"The shape is {shape}. Give two sizes, whose product is below 2**63.")
    return sizes[0], sizes[1]


def _is_number(value: Any) -> bool:
    return numpy.isscalar(value) or (isinstance(value, Array) and value.ndim == 0)


class spmatrix(abc.ABC):  # noqa: N801
    """As SciPy's sparse matrices, so `*` is the matrix product. Elements in the same place count as their sum."""

    __array_ufunc__ = None  # arrays then leave their operators to ours
    format: ClassVar[str]
    ndim = 2
    shape: tuple[int, int]
    data: Array

    def __init__(
        self,
        arg1: Any,
        shape: Any = None,
        dtype: DTypeLike = None,
        copy: bool = False,
        *,
        device: DeviceLike | None = None,
    ) -> None:
        """From a matrix, dense or sparse or SciPy's; a shape; (data, (row, col)); or (data, indices, indptr)."""
        if hasattr(arg1, "tocoo") and not isinstance(arg1, spmatrix):
            theirs = arg1.tocoo()
            arg1, shape = (theirs.data, (theirs.row, theirs.col)), theirs.shape if shape is None else shape
        if isinstance(arg1, tuple) and all(isinstance(one, int | numpy.integer) for one in arg1):
            nothing = xp.zeros(0, dtypes.int32, device=device)
            self._take(Triplets(nothing.astype(dtypes.as_dtype(dtype)), nothing, nothing), checked_shape(arg1))
        elif isinstance(arg1, tuple):
            data = xp.asarray(arg1[0], dtype, device=device)
            self._take_given(data.copy() if copy else data, arg1[1:], shape, copy)
        elif isinstance(arg1, spmatrix):
            vars(self).update(vars(arg1.asformat(self.format, copy)))
        else:
            dense = xp.atleast_2d(xp.asarray(arg1, dtype, device=device))
            sizes, (row, col) = checked_shape(dense.shape), xp.nonzero(dense)[:2]
            self._take(Triplets(dense[row, col], row, col), sizes)
        if shape is not None and checked_shape(shape) != self.shape:
            raise InvalidArgumentError(f"The matrix has the shape {self.shape}, not {shape}.")
        for name, value in vars(self).items():
            if device is not None and isinstance(value, Array):
                setattr(self, name, value.to_device(device))
        self.data = self.data if dtype is None else self.data.astype(dtype, copy=False)

    def _take_given(self, data: Array, places: tuple[Any, ...], shape: Any, copy: bool) -> None:
        if len(places) != 1 or len(places[0]) != 2:
            raise InvalidArgumentError(f"A {self.format} matrix cannot be made of that tuple. Give (data, (row, col)).")
        row, col = (checked_indices(one, data, copy) for one in places[0])
        if data.ndim != 1 or not data.size == row.size == col.size:
            raise InvalidArgumentError("data, row and col must be vectors of one length.")
        needed = extent_of(row), extent_of(col)
        sizes = checked_shape(needed if shape is None else shape)
        if needed[0] > sizes[0] or needed[1] > sizes[1]:
            raise InvalidArgumentError(f"The indices need a shape of {needed}, but it is {sizes}.")
        self._take(Triplets(data, row, col), sizes)

    @abc.abstractmethod
    def _take(self, given: Triplets, shape: tuple[int, int]) -> None:
        """Becomes that matrix."""

    @abc.abstractmethod
    def _triplets(self) -> Triplets: ...

    @abc.abstractmethod
    def transpose(self, axes: None = None, copy: bool = False) -> spmatrix: ...

    @classmethod
    def _of(cls, given: Triplets, shape: tuple[int, int]) -> Any:
        made = cls.__new__(cls)
        made._take(given, checked_shape(shape))
        return made

    def _with_data(self, data: Array) -> Any:
        made = copy.copy(self)
        vars(made).update(
            {name: one.copy() for name, one in vars(self).items() if isinstance(one, Array) and name != "data"}
        )
        made.data = data
        return made

    def _rows(self) -> Lines:
        return compressed.compressed(self._triplets(), self.shape)

    def _summed(self) -> Triplets:
        return compressed.ordered(self._triplets(), self.shape[1], summed=True)

    # ---- Attributes and conversions ----

    @property
    def dtype(self) -> AnyDType:
        return self.data.dtype

    @property
    def device(self) -> Device:
        return self.data.device

    @property
    def nnz(self) -> int:
        """The elements that are stored, zeros included."""
        return self.data.size

    size = nnz

    @property
    def T(self) -> spmatrix:
        return self.transpose()

    def getnnz(self) -> int:
        return self.nnz

    def count_nonzero(self) -> int:
        return int(xp.count_nonzero(self._summed().data))

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        if format in (None, self.format):
            return self.copy() if copy else self
        if format not in FORMATS:
            raise UnsupportedError(f"anywarp has no sparse format {format!r}. Use one of {', '.join(FORMATS)}.")
        return FORMATS[format]._of(Triplets(*(one.copy() for one in self._triplets())), self.shape)

    def tocoo(self, copy: bool = False) -> Any:
        return self.asformat("coo", copy)

    def tocsr(self, copy: bool = False) -> Any:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        return self.asformat("csc", copy)

    def toarray(self, order: str | None = None) -> Array:
        data, row, col = self._summed()
        dense = xp.zeros(self.shape, self.dtype, order=order or "C", device=self.device)
        dense[row, col] = data
        return dense

    todense = toarray

    def get(self) -> Any:
        """As SciPy's matrix, on the host."""
        data, row, col = (one.get() for one in self._triplets())
        return importlib.import_module("scipy.sparse").coo_matrix((data, (row, col)), self.shape).asformat(self.format)

    def copy(self) -> Any:
        return self._with_data(self.data.copy())

    def astype(self, dtype: DTypeLike) -> Any:
        made = self._of(self._summed(), self.shape)
        made.data = made.data.astype(dtype)
        return made

    def sum_duplicates(self) -> None:
        self._take(self._summed(), self.shape)

    def eliminate_zeros(self) -> None:
        kept = xp.flatnonzero(self.data)
        self._take(Triplets(*(one[kept] for one in self._triplets())), self.shape)

    def __repr__(self) -> str:
        return f"<{self.format} matrix of {self.shape} and {self.dtype} on {self.device}, with {self.nnz} elements>"

    # ---- Arithmetic ----

    def conj(self) -> Any:
        return self._with_data(self.data.conj() if self.dtype.kind == "c" else self.data.copy())

    conjugate = conj

    def power(self, n: float) -> Any:
        """Of each element that is stored."""
        data, row, col = self._summed()
        return self._of(Triplets(data**n, row, col), self.shape)

    def __abs__(self) -> Any:
        data, row, col = self._summed()
        return self._of(Triplets(abs(data), row, col), self.shape)

    def __neg__(self) -> Any:
        return self._with_data(-self.data)

    def __truediv__(self, other: Any) -> Any:
        return self._with_data(self.data / other) if _is_number(other) else NotImplemented

    def _require_shape(self, other: spmatrix) -> None:
        if other.shape != self.shape:
            raise InvalidArgumentError(f"The shapes {self.shape} and {other.shape} differ.")

    def __add__(self, other: Any) -> Any:
        if _is_number(other):
            if other != 0:
                raise UnsupportedError("Adding a number would fill a sparse matrix. Call toarray first.")
            return self.copy()
        if not isinstance(other, spmatrix):
            return self.toarray() + xp.asarray(other, device=self.device)
        self._require_shape(other)
        both = Triplets(*map(xp.concatenate, zip(self._triplets(), other._triplets(), strict=True)))
        return self._result(both, self.shape)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def _result(self, given: Triplets, shape: tuple[int, int]) -> Any:
        return FORMATS["csc" if self.format == "csc" else "csr"]._of(given, shape)

    def multiply(self, other: Any) -> Any:
        """Element by element. A dense operand is broadcast to this matrix's shape."""
        if _is_number(other):
            return self._with_data(self.data * other)
        if not isinstance(other, spmatrix):
            data, row, col = self._triplets()
            factors = xp.broadcast_to(xp.asarray(other, device=self.device), self.shape)[row, col]
            return self._result(Triplets(data * factors, row, col), self.shape)
        self._require_shape(other)
        both = Triplets(*map(xp.concatenate, zip(self._summed(), other._summed(), strict=True)))
        data, row, col = compressed.ordered(both, self.shape[1], summed=False)
        pairs = xp.flatnonzero((row[1:] == row[:-1]) & (col[1:] == col[:-1]))
        return self._result(Triplets(data[pairs] * data[pairs + 1], row[pairs], col[pairs]), self.shape)

    def __matmul__(self, other: Any) -> Any:
        """With a vector, a dense matrix or a sparse one. Formats other than CSR are first converted to it."""
        x = other if isinstance(other, spmatrix | Array) else xp.asarray(other, device=self.device)
        if x.ndim not in (1, 2) or x.shape[0] != self.shape[1]:
            raise InvalidArgumentError(f"A sparse matrix of {self.shape} cannot be multiplied by one of {x.shape}.")
        if x.device is not self.device:
            raise InvalidArgumentError(f"One matrix is on {self.device} and the other on {x.device}. Copy one over.")
        if isinstance(x, spmatrix):
            return self._result(compressed.sparse_product(self._triplets(), x._rows()), (self.shape[0], x.shape[1]))
        product = compressed.dense_product(self._rows(), x if x.ndim == 2 else x[:, None])
        return product if x.ndim == 2 else product.reshape(-1)

    def __rmatmul__(self, other: Any) -> Any:
        return (self.T @ xp.asarray(other, device=self.device).T).T

    def __mul__(self, other: Any) -> Any:
        return self.multiply(other) if _is_number(other) else self @ other

    def __rmul__(self, other: Any) -> Any:
        return self.multiply(other) if _is_number(other) else self.__rmatmul__(other)

    dot = __mul__

    def sum(self, axis: int | None = None, dtype: DTypeLike = None) -> Array:
        """Along an axis, it gives a matrix of one row or one column."""
        if axis is None:
            return self.data.sum(dtype=dtype)
        kind = self.data[:0].sum(dtype=dtype).dtype
        matrix = self if checked_axis(axis, 2) == 1 else self.T
        data, *places = matrix._rows()
        ones = xp.ones((matrix.shape[1], 1), kind, device=self.device)
        sums = compressed.dense_product(Lines(data.astype(kind, copy=False), *places), ones)
        return sums if matrix is self else sums.T

    def mean(self, axis: int | None = None) -> Array:
        count = math.prod(self.shape) if axis is None else self.shape[checked_axis(axis, 2)]
        return self.sum(axis, dtypes.inexact(self.dtype)) / count

    def diagonal(self, k: int = 0) -> Array:
        data, row, col = self._triplets()
        length = max(min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)), 0)
        kept = xp.flatnonzero(col.astype(dtypes.int64) - row == k)
        places = xp.minimum(row, col)[kept]
        return FORMATS["coo"]._of(Triplets(data[kept], places * 0, places), (1, length)).toarray()[0]  # type: ignore[no-any-return]

    # ---- Indexing ----

    def _chosen_rows(self, key: Any) -> Any:
        if isinstance(key, slice) and key == slice(None):
            return self
        lines = xp.arange(self.shape[0], device=self.device)[key].reshape(-1)
        rows = self._rows()
        owners, places = compressed.elements_of(rows, lines)
        return FORMATS["coo"]._of(
            Triplets(rows.data[places], owners, rows.indices[places]), (lines.size, self.shape[1])
        )

    def __getitem__(self, key: Any) -> Any:
        """Each axis takes an integer or a slice, and one of them also a vector of indices or a mask."""
        keys = (*key, slice(None))[: max(len(key), 2)] if isinstance(key, tuple) else (key, slice(None))
        ranks = [numpy.ndim(one) if isinstance(one, list) else getattr(one, "ndim", 0) for one in keys]
        if len(keys) != 2 or sum(ranks) > 1:
            raise rules.refusal(IndexError, "A sparse matrix takes two indices, of which one may be a vector.")
        chosen = self._chosen_rows(keys[0]).T._chosen_rows(keys[1]).T
        if sum(ranks) == 0 and not any(isinstance(one, slice) for one in keys):
            return chosen.toarray().reshape(())
        return chosen.asformat("csc" if self.format == "csc" else "csr", copy=True)


def checked_indices(given: Any, data: Array, copy: bool) -> Array:
    indices = xp.asarray(given, device=data.device)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise InvalidArgumentError(f"Indices are a vector of integers, not {indices.dtype} of {indices.shape}.")
    return indices.astype(dtypes.int32 if indices.dtype == dtypes.int32 else dtypes.int64, copy=copy)


def extent_of(indices: Array) -> int:
    """The least size of their axis. It waits for the card."""
    least, most = xp.stack([indices.min(), indices.max()]).tolist() if indices.size else (0, -1)
    if least < 0:
        raise InvalidArgumentError(f"An index is {least}. None may be negative.")
    return int(most) + 1
