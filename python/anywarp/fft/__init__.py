"""Fourier transforms of any length, with NumPy's names. On the CPU they are NumPy's."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy

from .. import arrays as xp
from ..arrays import dtypes, rules
from ..arrays.core import Array, as_integers
from ..arrays.devices import DeviceLike
from ..arrays.dtypes import DTypeLike
from ..arrays.host import needs_host, through_host
from ..arrays.views import checked_axis
from ..errors import InvalidArgumentError
from . import on_card

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Sizes = Sequence[int | None] | None
Axes = Sequence[int] | None
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}  # of n, by which a forward transform divides
_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _checked_norm(norm: str | None) -> str | None:
    if norm not in _POWERS:
        raise InvalidArgumentError(f'The norm is {norm!r}. Use "backward", "ortho" or "forward".')
    return norm


def _along_axis(name: str, x: Array, n: int | None, axis: int, norm: str | None) -> Array:
    """`name` is fft, ifft, rfft or irfft."""
    axis, inverse = checked_axis(axis, x.ndim), name.startswith("i")
    n = operator.index(n) if n is not None else 2 * (x.shape[axis] - 1) if name == "irfft" else x.shape[axis]
    if n < 1:
        raise InvalidArgumentError(f"Invalid number of FFT data points ({n}) along axis {axis}. Give at least 1.")
    if name == "rfft" and x.dtype.kind == "c":
        raise rules.refusal(TypeError, f"A real transform takes no {x.dtype}. Pass its real part, or use fft.")
    given_real = dtypes.real_of(dtypes.inexact(x.dtype))
    wide = dtypes.promote_types(given_real, dtypes.complex64)
    wanted = given_real if name == "irfft" else wide
    if x.size == 0:
        shape = (*x.shape[:axis], n // 2 + 1 if name == "rfft" else n, *x.shape[axis + 1 :])
        return xp.zeros(shape, wanted, device=x.device)
    x = x.astype(dtypes.real_of(wide) if name == "rfft" else wide, order="K", copy=False)
    scale = n ** -_POWERS[_OPPOSITE[norm] if inverse else norm]
    if needs_host(x.device, wide):
        result = xp.ascontiguousarray(through_host(getattr(numpy.fft, name), x, n, axis, norm))
    elif name == "rfft":
        result = on_card.real_to_complex(x, axis, n, wide, scale)
    elif name == "irfft":
        result = on_card.complex_to_real(x, axis, n, scale)
    else:
        result = on_card.complex_to_complex(x, axis, n, inverse, scale)
    return result.astype(wanted, copy=False)


def _transformed(a: Any, steps: Sequence[tuple[str, int | None, int]], norm: str | None) -> Array:
    """Each step is a name, a length and an axis. A column-major array gives one, and is not copied first."""
    x, norm = a if isinstance(a, Array) else xp.asarray(a), _checked_norm(norm)
    if steps and x.ndim > 1 and not x.is_contiguous and x.flags.f_contiguous:
        return _transformed(x.T, [(name, n, -1 - checked_axis(axis, x.ndim)) for name, n, axis in steps], norm).T
    for name, n, axis in steps:
        x = _along_axis(name, x, n, axis, norm)
    return x


def _several(name: str, a: Any, s: Sizes, axes: Axes, norm: str | None) -> Array:
    """The last axis is the real one. A size of -1 or None is the array's own."""
    x = a if isinstance(a, Array) else xp.asarray(a)
    axes = tuple(range(-(x.ndim if s is None else len(s)), 0)) if axes is None else as_integers(axes)
    if s is not None and len(s) != len(axes):
        raise InvalidArgumentError(
            f"Shape and axes have different lengths: {tuple(s)} and {axes}. Give a size for each."
        )
    sizes = [None] * len(axes) if s is None else s
    others = name.replace("r", "")
    steps = [
        (others, x.shape[checked_axis(axis, x.ndim)] if n == -1 else n, axis)
        for n, axis in zip(sizes, axes, strict=True)
    ]
    if name != others:
        if not steps:
            raise rules.refusal(IndexError, "A real transform needs at least one axis.")
        steps[-1] = (name, *steps[-1][1:])
    return _transformed(x, steps if name == "irfft" else steps[::-1], norm)


def fft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The axis is first cut, or padded with zeros, to `n`. Integers are transformed in complex128."""
    return _transformed(a, [("fft", n, axis)], norm)


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return _transformed(a, [("ifft", n, axis)], norm)


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The first n // 2 + 1 terms, for real numbers."""
    return _transformed(a, [("rfft", n, axis)], norm)


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """`n` is the length of the result, by default the even one."""
    return _transformed(a, [("irfft", n, axis)], norm)


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """For half of a Hermitian sequence, whose transform is real."""
    x = xp.asarray(a)
    return irfft(x.conj() if x.dtype.kind == "c" else x, n, axis, _OPPOSITE[_checked_norm(norm)])


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return rfft(a, n, axis, _OPPOSITE[_checked_norm(norm)]).conj()


def fftn(a: Any, s: Sizes = None, axes: Axes = None, norm: str | None = None) -> Array:
    return _several("fft", a, s, axes, norm)


def ifftn(a: Any, s: Sizes = None, axes: Axes = None, norm: str | None = None) -> Array:
    return _several("ifft", a, s, axes, norm)


def rfftn(a: Any, s: Sizes = None, axes: Axes = None, norm: str | None = None) -> Array:
    return _several("rfft", a, s, axes, norm)


def irfftn(a: Any, s: Sizes = None, axes: Axes = None, norm: str | None = None) -> Array:
    return _several("irfft", a, s, axes, norm)


def fft2(a: Any, s: Sizes = None, axes: Axes = (-2, -1), norm: str | None = None) -> Array:
    return fftn(a, s, axes, norm)


def ifft2(a: Any, s: Sizes = None, axes: Axes = (-2, -1), norm: str | None = None) -> Array:
    return ifftn(a, s, axes, norm)


def rfft2(a: Any, s: Sizes = None, axes: Axes = (-2, -1), norm: str | None = None) -> Array:
    return rfftn(a, s, axes, norm)


def irfft2(a: Any, s: Sizes = None, axes: Axes = (-2, -1), norm: str | None = None) -> Array:
    return irfftn(a, s, axes, norm)


def _frequencies(function: Any, n: int, d: float, dtype: DTypeLike, device: DeviceLike | None) -> Array:
    if operator.index(n) < 1 or d == 0:
        raise InvalidArgumentError(f"n is {n} and d is {d}. Give at least one sample, and a spacing that is not 0.")
    return xp.asarray(function(operator.index(n), float(d)), dtypes.as_dtype(dtype), device=device)


def fftfreq(n: int, d: float = 1.0, *, dtype: DTypeLike = None, device: DeviceLike | None = None) -> Array:
    """The frequency of each term, for samples `d` apart."""
    return _frequencies(numpy.fft.fftfreq, n, d, dtype, device)


def rfftfreq(n: int, d: float = 1.0, *, dtype: DTypeLike = None, device: DeviceLike | None = None) -> Array:
    return _frequencies(numpy.fft.rfftfreq, n, d, dtype, device)


def _shifted(a: Any, axes: int | Axes, direction: int) -> Array:
    x = xp.asarray(a)
    chosen = tuple(range(x.ndim)) if axes is None else tuple(checked_axis(axis, x.ndim) for axis in as_integers(axes))
    return xp.roll(x, tuple(direction * (x.shape[axis] // 2) for axis in chosen), chosen) if chosen else x.copy()


def fftshift(x: Any, axes: int | Axes = None) -> Array:
    """Moves the term of frequency 0 to the middle."""
    return _shifted(x, axes, 1)


def ifftshift(x: Any, axes: int | Axes = None) -> Array:
    return _shifted(x, axes, -1)
