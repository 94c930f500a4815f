"""The three formats."""

from __future__ import annotations

from typing import Any, ClassVar

from ..arrays.core import Array
from ..errors import InvalidArgumentError
from . import compressed
from .base import FORMATS, checked_indices, checked_shape, extent_of, spmatrix
from .compressed import Lines, Triplets, index_type


def _require_no_axes(axes: None) -> None:
    if axes is not None:
        raise InvalidArgumentError("A sparse matrix has only one transpose. Give no axes.")


class coo_matrix(spmatrix):  # noqa: N801
    """Each element with its row and its column, in any order."""

    format = "coo"
    row: Array
    col: Array

    def _take(self, given: Triplets, shape: tuple[int, int]) -> None:
        self.data, self.shape = given.data, shape
        self.row, self.col = (one.astype(index_type(*shape), copy=False) for one in given[1:])

    def _triplets(self) -> Triplets:
        return Triplets(self.data, self.row, self.col)

    def transpose(self, axes: None = None, copy: bool = False) -> Any:
        _require_no_axes(axes)
        return self._of(Triplets(self.data, self.col, self.row), self.shape[::-1]).asformat(None, copy)


class _Compressed(spmatrix):
    """Line i has the elements from indptr[i] up to indptr[i + 1]."""

    _step: ClassVar[int]  # -1 if the lines are columns: it turns (row, column) into (line, place in the line)
    indices: Array
    indptr: Array

    def _turned(self, given: Triplets) -> Triplets:
        return Triplets(given.data, *given[1:][:: self._step])

    def _sizes(self, shape: tuple[int, int]) -> tuple[int, int]:
        return shape if self._step == 1 else shape[::-1]

    def _take(self, given: Triplets, shape: tuple[int, int], summed: bool = True) -> None:
        self.data, self.indices, self.indptr = compressed.compressed(self._turned(given), self._sizes(shape), summed)
        self.shape = shape

    def _take_given(self, data: Array, places: tuple[Any, ...], shape: Any, copy: bool) -> None:
        if len(places) != 2:
            return super()._take_given(data, places, shape, copy)
        indices, indptr = (checked_indices(one, data, copy) for one in places)
        if data.shape != indices.shape or indptr.size == 0:
            raise InvalidArgumentError("data and indices must be vectors of one length, and indptr must not be empty.")
        count = int(indptr[-1])
        if count > data.size or (indptr[0] != 0) | (indptr[1:] < indptr[:-1]).any():
            raise InvalidArgumentError(f"indptr must start at 0, never fall, and end at no more than {data.size}.")
        needed = indptr.size - 1, extent_of(indices[:count])
        self.shape = checked_shape(self._sizes(needed) if shape is None else shape)
        if needed[0] != self._sizes(self.shape)[0] or needed[1] > self._sizes(self.shape)[1]:
            raise InvalidArgumentError(f"The indices are for a shape of {self._sizes(needed)}, but it is {self.shape}.")
        self.data, kind = data[:count], index_type(*self.shape, count)
        self.indices, self.indptr = indices[:count].astype(kind, copy=False), indptr.astype(kind, copy=False)
        return None

    def _triplets(self) -> Triplets:
        return self._turned(Triplets(self.data, compressed.line_of_each(self.indptr, self.nnz), self.indices))

    def transpose(self, axes: None = None, copy: bool = False) -> Any:
        """The other compressed format, on the same arrays."""
        _require_no_axes(axes)
        made: spmatrix = object.__new__(csc_matrix if self.format == "csr" else csr_matrix)
        vars(made).update(vars(self), shape=self.shape[::-1])
        return made.asformat(None, copy)

    def _ascends(self, least_step: int) -> bool:
        lines = compressed.line_of_each(self.indptr, self.nnz)
        return bool(((lines[1:] != lines[:-1]) | (self.indices[1:] - self.indices[:-1] >= least_step)).all())

    @property
    def has_sorted_indices(self) -> bool:
        return self._ascends(0)

    @property
    def has_canonical_format(self) -> bool:
        """Sorted, and with no two elements in one place."""
        return self._ascends(1)

    def sort_indices(self) -> None:
        self._take(self._triplets(), self.shape, summed=False)


class csr_matrix(_Compressed):  # noqa: N801
    """Compressed rows: the format in which products are done."""

    format, _step = "csr", 1

    def _rows(self) -> Lines:
        return Lines(self.data, self.indices, self.indptr)


class csc_matrix(_Compressed):  # noqa: N801
    """Compressed columns."""

    format, _step = "csc", -1


FORMATS.update(coo=coo_matrix, csr=csr_matrix, csc=csc_matrix)
