"""Sorts a sparse matrix in place."""

from typing import Any

from cupy import _missing

__getattr__ = _missing.refusing(__name__)


def csrsort(x: Any) -> None:
    x.sort_indices()


cscsort = csrsort
