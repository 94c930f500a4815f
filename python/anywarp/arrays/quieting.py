"""NumPy without its warnings of overflow and of invalid values, which no card gives."""

import contextvars
from collections.abc import Callable
from typing import Any

import numpy

from . import dtypes


class _QuietThread:
    @staticmethod
    def run(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        with numpy.errstate(all="ignore"):
            return function(*arguments, **keywords)


def _quiet_context() -> contextvars.Context:
    context = contextvars.Context()
    context.run(numpy.seterr, all="ignore")
    return context


# NumPy 2 keeps that setting in a context variable, and entering a context is ten times as fast as numpy.errstate.
quiet: Callable[[], Any] = _quiet_context().copy if dtypes.HAS_NUMPY_2 else _QuietThread


def quietly(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return quiet().run(function, *arguments, **keywords)
