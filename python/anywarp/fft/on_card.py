"""Transforms along one axis, on a card. Arrays have elements and the type to compute in, and `n` is the length."""

import functools

import numpy

from .. import arrays as xp
from ..arrays.core import Array
from ..arrays.devices import Device
from ..arrays.dtypes import AnyDType, real_of
from ..arrays.host import from_host
from ..arrays.views import along
from . import passes


def resized(x: Array, axis: int, n: int) -> Array:
    """Contiguous, and cut or padded with zeros."""
    if x.shape[axis] >= n:
        return xp.ascontiguousarray(x if x.shape[axis] == n else along(x, axis, slice(n)))
    padded = xp.zeros((*x.shape[:axis], n, *x.shape[axis + 1 :]), x.dtype, device=x.device)
    along(padded, axis, slice(x.shape[axis]))[...] = x
    return padded


@functools.lru_cache(16)
def _chirp(n: int, inverse: bool, dtype: AnyDType, device: Device) -> tuple[Array, Array]:
    """exp(-pi i k^2 / n), and the transform of the filter that is its conjugate."""
    chirp = passes.roots(numpy.arange(n) ** 2 % (2 * n), 2 * n)
    chirp = chirp.conj() if inverse else chirp
    response = numpy.zeros(1 << (2 * n - 2).bit_length(), complex)
    response[:n], response[:-n:-1] = chirp.conj(), chirp[1:].conj()
    return from_host(chirp.astype(dtype), device), from_host(numpy.fft.fft(response).astype(dtype), device)


def _by_convolution(x: Array, axis: int, inverse: bool, scale: float) -> Array:
    """Bluestein's algorithm."""
    n, column = x.shape[axis], (-1, *[1] * (x.ndim - axis - 1))
    chirp, response = (table.reshape(column) for table in _chirp(n, inverse, x.dtype, x.device))
    spectrum = passes.transformed(resized(x * chirp, axis, response.size), axis, False, 1)
    spectrum *= response
    return along(passes.transformed(spectrum, axis, True, scale / response.size), axis, slice(n)) * chirp


def complex_to_complex(x: Array, axis: int, n: int, inverse: bool, scale: float) -> Array:
    x = resized(x, axis, n)
    if n == 1:
        return x.copy()
    return (passes.transformed if passes.is_smooth(n) else _by_convolution)(x, axis, inverse, scale)


def real_to_complex(x: Array, axis: int, n: int, dtype: AnyDType, scale: float) -> Array:
    last = x.ndim - 1
    if n % 2 == 1 or axis != last:
        return resized(complex_to_complex(x.astype(dtype), axis, n, False, scale), axis, n // 2 + 1)
    x = resized(x, last, n)
    pairs = (x.copy() if x.data_ptr % dtype.itemsize else x).view(dtype)
    if n > 2 and passes.is_smooth(n) and passes.fits_a_block(n // 2, dtype, x.device):
        return passes.real_terms_at_once(pairs, scale)
    return passes.separated(complex_to_complex(pairs, last, n // 2, False, 1), False, scale)


def complex_to_real(x: Array, axis: int, n: int, scale: float) -> Array:
    x, last = resized(x, axis, n // 2 + 1), x.ndim - 1
    if n % 2 == 0 and axis == last:
        return complex_to_complex(passes.separated(x, True, scale), last, n // 2, True, 1).view(real_of(x.dtype))
    whole = xp.concatenate([x, along(x, axis, slice((n - 1) // 2, 0, -1)).conj()], axis)
    for alone in (0, n // 2) if n % 2 == 0 else (0,):  # the imaginary parts of these terms do not count
        along(whole, axis, slice(alone, alone + 1)).imag[...] = 0
    return xp.ascontiguousarray(complex_to_complex(whole, axis, n, True, scale).real)
