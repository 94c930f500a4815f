"""The few points at which CuPy's arrays and anywarp's differ, which docs/arrays.md lists, and the errors of arrays."""

from collections.abc import Callable
from typing import Any

import numpy

from ..errors import InvalidArgumentError

as_cupy = False
namespace = __name__.rpartition(".")[0]  # the module in which other libraries look for an array's functions

_exceptions = getattr(numpy, "exceptions", numpy)  # a module of their own since NumPy 1.25
AxisError: type[ValueError] = _exceptions.AxisError
ComplexWarning: type[Warning] = _exceptions.ComplexWarning


def follow_cupy(module: str) -> None:
    """For the whole process. `import cupy` calls it, with its own name."""
    global as_cupy, namespace
    as_cupy, namespace = True, module


class BadAxisError(InvalidArgumentError, AxisError):  # type: ignore[valid-type,misc]
    """An array has no such axis."""


class BadIndexError(InvalidArgumentError, IndexError):
    """A key does not suit its array."""


class BadTypeError(InvalidArgumentError, TypeError):
    """An operation does not take this type."""


class BadNumberError(InvalidArgumentError, OverflowError):
    """A Python number is beyond the type that it must take."""


_OURS: dict[type[Exception], type[Exception]] = {
    IndexError: BadIndexError,
    TypeError: BadTypeError,
    OverflowError: BadNumberError,
}


def refusal(kind: type[Exception], message: str) -> Exception:
    """An IndexError, TypeError or OverflowError. Programs for CuPy tell those from a ValueError, which ours all are."""
    return (kind if as_cupy else _OURS[kind])(message)


def adopted(error: Exception) -> Exception:
    """Our form of an error that NumPy has raised."""
    if as_cupy or isinstance(error, InvalidArgumentError):
        return error
    if isinstance(error, AxisError):
        return BadAxisError(str(error))
    return next((ours for kind, ours in _OURS.items() if isinstance(error, kind)), InvalidArgumentError)(str(error))


NUMPYS_ERRORS: tuple[type[Exception], ...] = (ValueError, *_OURS)


def calling(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """A function of NumPy's, with our form of its errors."""
    try:
        return function(*arguments, **keywords)
    except numpy.linalg.LinAlgError:
        raise
    except NUMPYS_ERRORS as error:
        raise adopted(error) from None
