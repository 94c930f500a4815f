"""Tests of elements, and comparisons of arrays with a tolerance or as a whole."""

import math
from typing import Any

from . import dtypes, rules
from . import elementwise as e
from .applying import delivered
from .core import Array
from .creation import asarray, operands, together, zeros_like
from .reductions import Out


def _is_infinity(x: Any, value: float, out: Out) -> Array:
    given = asarray(x)
    if given.dtype.kind == "c":
        raise rules.refusal(TypeError, "A complex infinity has no sign. Use isinf.")
    return delivered(given == value if given.dtype.kind == "f" else zeros_like(given, bool), out)


def isposinf(x: Any, out: Out = None) -> Array:
    return _is_infinity(x, math.inf, out)


def isneginf(x: Any, out: Out = None) -> Array:
    return _is_infinity(x, -math.inf, out)


def iscomplex(x: Any) -> Any:
    return x.imag != 0 if dtypes.letter_of(x) else asarray(x).imag != 0


def isreal(x: Any) -> Any:
    return x.imag == 0 if dtypes.letter_of(x) else asarray(x).imag == 0


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    x, y, rtol, atol = operands(a, b, rtol, atol)
    dtype = dtypes.computed(dtypes.result_type(x, y, 1.0))
    x, y = (asarray(one, dtype) for one in together(x, y))
    close = (abs(x - y) <= atol + rtol * abs(y)) & e.isfinite(y) | (x == y)
    return asarray(close | e.isnan(x) & e.isnan(y) if equal_nan else close)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """An array with no axes, like the two below."""
    return isclose(a, b, rtol, atol, equal_nan).all()


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Array:
    x, y = together(a1, a2)
    if x.shape != y.shape:
        return asarray(False, device=x.device)
    return ((x == y) | e.isnan(x) & e.isnan(y) if equal_nan else x == y).all()


def array_equiv(a1: Any, a2: Any) -> Array:
    x, y = together(a1, a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1], strict=False))
    return (x == y).all() if fits else asarray(False, device=x.device)
