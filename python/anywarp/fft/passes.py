"""Splits a transform into passes and stages, and launches src/kernels/gpu/arrays/fft for them."""

import functools
import math
from typing import Any, NamedTuple

import numpy

from ..arrays.core import Array, empty
from ..arrays.devices import Device
from ..arrays.dtypes import AnyDType, real_of
from ..arrays.host import from_host
from ..arrays.launching import THREADS, Kernel, c_type, target_of

PRIMES = (2, 3, 5, 7, 11, 13)  # a length with another factor needs a convolution
_MOST_THREADS = 1024
_COLUMN_THREADS = 512  # so that two blocks fit a core
_LEAST_RUN_BYTES = 64  # of neighbouring lines, where a line's own values lie apart
_MOST_BLOCKS = 1 << 22  # HIP counts a grid in threads, with 32 bits


def is_smooth(n: int) -> bool:
    for prime in PRIMES:
        while n % prime == 0:
            n //= prime
    return n == 1


def _in_factors(n: int, count: int, most: int) -> tuple[int, ...] | None:
    if count == 1:
        return (n,) if n <= most else None
    for largest in range(math.ceil(n ** (1 / count) - 1e-6), most + 1):
        if n % largest == 0 and (rest := _in_factors(n // largest, count - 1, largest)):
            return (largest, *rest)
    return None


def factors_of(n: int, most: int) -> tuple[int, ...]:
    """The fewest that are at most `most`, as equal as can be, largest first. `n` is smooth."""
    most = max(most, *(prime for prime in PRIMES if n % prime == 0))
    return next(found for count in range(1, 64) if (found := _in_factors(n, count, most)))


def roots(numerators: Any, denominator: int) -> Any:
    """exp(-2 pi i k / n), in float64."""
    return numpy.exp((numerators - denominator * (2 * numerators > denominator)) * (-2j * math.pi / denominator))


@functools.lru_cache(256)
def _table(n: int, dtype: AnyDType, device: Device) -> Array:
    return from_host(roots(numpy.arange(n), n).astype(dtype), device)


@functools.lru_cache(256)
def _circle(n: int, dtype: AnyDType, device: Device) -> tuple[Array, int]:
    """The members of fft::Circle."""
    shift = n.bit_length() // 2
    numerators = numpy.concatenate([numpy.arange(1 << shift), numpy.arange(0, n, 1 << shift)])
    return from_host(roots(numerators, n).astype(dtype), device), shift


def _widest_radix(dtype: AnyDType) -> int:
    """A thread holds 128 bytes of values."""
    return int(128 // dtype.itemsize)


def _longest_line(device: Device, dtype: AnyDType, threads: int, lines: int) -> int:
    in_shared_memory = (target_of(device).shared_bytes // dtype.itemsize // lines - 16) * 16 // 17
    return int(min(in_shared_memory, threads // lines * _widest_radix(dtype)))


class _Pass(NamedTuple):
    kernel: Kernel
    length: int
    lines: int  # of a block


@functools.cache
def _pass(
    device: Device, dtype: AnyDType, length: int, rows_in: bool, rows_out: bool, twiddled: bool, real: bool
) -> _Pass:
    by_rows, widest = rows_in and rows_out, _widest_radix(dtype)
    # In a short row, a small radix gives more threads to read neighbouring values.
    radices = factors_of(length, min(widest, 4 if length <= 16 else 8) if rows_out and length <= 64 else widest)
    room = _MOST_THREADS if by_rows else _COLUMN_THREADS * dtype.itemsize // _LEAST_RUN_BYTES
    per_line = length // radices[0]
    per_line = -(-per_line // -(-per_line // room))
    lines = max(
        THREADS // per_line, 1 if by_rows else min(2 * _LEAST_RUN_BYTES // dtype.itemsize, _COLUMN_THREADS // per_line)
    )
    lines = 1 << lines.bit_length() - 1
    while lines > 1 and length > _longest_line(device, dtype, 1 << 30, lines):
        lines //= 2
    # The lines that 16 neighbouring threads work on start in different banks.
    pitch = length + length // 16
    pitch += ((per_line if by_rows else -(-16 // lines)) - pitch) % 16
    warp = target_of(device).warp_size
    threads = -(-lines * per_line // warp) * warp
    turns = max(-(-length // radix // per_line) * radix for radix in radices)
    kernel = Kernel(
        "arrays/fft/array_fft_pass",
        threads=threads,
        shared_bytes=lines * pitch * dtype.itemsize if real or len(radices) > 1 else 0,
        preamble=f"#define AW_RADICES {', '.join(map(str, radices))}",
        Real=c_type(real_of(dtype)),
        kLength=length,
        kLines=lines,
        kPerLine=per_line,
        kPitch=pitch,
        kRowsIn=rows_in,
        kRowsOut=rows_out,
        kTwiddled=twiddled,
        kReal=real,
        kResident=max((_MOST_THREADS if turns <= widest else _MOST_THREADS // 2) // threads, 1),
    )
    return _Pass(kernel, length, lines)


def fits_a_block(n: int, dtype: AnyDType, device: Device) -> bool:
    return n <= _longest_line(device, dtype, _MOST_THREADS if n & (n - 1) == 0 else _COLUMN_THREADS, 1)


@functools.lru_cache(1024)
def _passes(device: Device, dtype: AnyDType, n: int, by_rows: bool) -> list[_Pass]:
    if by_rows and fits_a_block(n, dtype, device):
        return [_pass(device, dtype, n, True, True, False, False)]
    lengths = factors_of(n, _longest_line(device, dtype, _COLUMN_THREADS, _LEAST_RUN_BYTES // dtype.itemsize))
    return [_pass(device, dtype, one, False, by_rows and at == 0, at > 0, False) for at, one in enumerate(lengths)]


def transformed(x: Array, axis: int, inverse: bool, scale: float) -> Array:
    """Of a contiguous complex array with elements, along an axis whose size is smooth and above 1."""
    device, dtype, n, inner = x.device, x.dtype, x.shape[axis], math.prod(x.shape[axis + 1 :])
    real, done = real_of(dtype).type, 1
    for kernel, length, lines in _passes(device, dtype, n, inner == 1):
        result, count = empty(x.shape, dtype, device=device), x.size // length
        circle = _circle(done * length, dtype, device) if done > 1 else (None, 0)
        steps = n // length * inner, done * inner, inner
        done *= length
        factors = real(-1 if inverse else 1), real(scale if done == n else 1)
        kernel(device, -(-count // lines), result, x, _table(length, dtype, device), *circle, count, *steps, *factors)
        x = result
    return x


def real_terms_at_once(pairs: Array, scale: float) -> Array:
    """The terms of real rows, which `pairs` holds as complex numbers. Their length is smooth and fits a block."""
    device, dtype, n = pairs.device, pairs.dtype, pairs.shape[-1]
    kernel, _, lines = _pass(device, dtype, n, True, True, False, True)
    result, count, real = empty((*pairs.shape[:-1], n + 1), dtype, device=device), pairs.size // n, real_of(dtype).type
    tables = _table(n, dtype, device), *_circle(2 * n, dtype, device)
    kernel(device, -(-count // lines), result, pairs, *tables, count, 1, 1, 1, real(1), real(scale))
    return result


def separated(x: Array, inverse: bool, scale: float) -> Array:
    """From the transform of real rows taken as complex numbers to their own terms, or back. `x` is contiguous."""
    device, n, rows = x.device, x.shape[-1] - inverse, x.size // x.shape[-1]
    result, real = empty((*x.shape[:-1], n + (not inverse)), x.dtype, device=device), real_of(x.dtype)
    kernel = Kernel("arrays/fft/array_fft_real", Real=c_type(real), kInverse=inverse)
    blocks = min(-(-rows * (n // 2 + 1) // THREADS), _MOST_BLOCKS)
    kernel(
        device, blocks, result, x, *_circle(2 * n, x.dtype, device), rows, n, real.type(scale if inverse else scale / 2)
    )
    return result
