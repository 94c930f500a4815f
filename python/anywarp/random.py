"""Random arrays. A seed gives the same numbers on every device (normal ones up to rounding), but not NumPy's."""

import operator
import secrets
import threading

import numpy

from .arrays import dtypes
from .arrays._native import native
from .arrays.core import Array, ShapeLike, empty
from .arrays.devices import DeviceLike
from .arrays.dtypes import DTypeLike, as_dtype
from .errors import InvalidArgumentError

__all__ = [
    "Generator",
    "default_rng",
    "normal",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "standard_normal",
    "uniform",
]


class Generator:
    """Draws from Philox. Without a seed, it takes one from the system."""

    def __init__(self, seed: int | None = None) -> None:
        self._lock = threading.Lock()
        self._restart(seed)

    def _restart(self, seed: int | None = None) -> None:
        chosen = secrets.randbits(64) if seed is None else operator.index(seed)
        if not 0 <= chosen < 2**64:
            raise InvalidArgumentError(f"The seed is {seed}. Use 0 to 2**64 - 1.")
        with self._lock:
            self._seed, self._drawn = chosen, 0

    def _draw(self, distribution: bytes, size: ShapeLike | None, dtype: DTypeLike, device: DeviceLike | None) -> Array:
        result = empty(() if size is None else size, dtype, device=device)
        with self._lock:
            native.aw_array_fill_random(result._handle, distribution, self._seed, self._drawn)
            self._drawn += result.size
        return result

    def random(
        self, size: ShapeLike | None = None, dtype: DTypeLike = None, *, device: DeviceLike | None = None
    ) -> Array:
        """Uniform in [0, 1)."""
        return self._draw(b"uniform", size, dtype, device)

    def standard_normal(
        self, size: ShapeLike | None = None, dtype: DTypeLike = None, *, device: DeviceLike | None = None
    ) -> Array:
        return self._draw(b"normal", size, dtype, device)

    def uniform(
        self,
        low: float = 0.0,
        high: float = 1.0,
        size: ShapeLike | None = None,
        dtype: DTypeLike = None,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """As in NumPy, rounding may give `high` itself."""
        return _spread(self.random(size, dtype, device=device), high - low, low)

    def normal(
        self,
        loc: float = 0.0,
        scale: float = 1.0,
        size: ShapeLike | None = None,
        dtype: DTypeLike = None,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        if not scale >= 0:
            raise InvalidArgumentError(f"The scale is {scale}. Use 0 or more.")
        return _spread(self.standard_normal(size, dtype, device=device), scale, loc)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = "int64",
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """In [low, high), or without `high` in [0, low). The range may hold up to 2**48 values."""
        low, high = map(operator.index, (0, low) if high is None else (low, high))
        chosen = as_dtype(dtype)
        least = -(256**chosen.itemsize // 2) if chosen.kind == "i" else 0
        if chosen.kind not in "iu" or not least <= low < high <= min(least + 256**chosen.itemsize, low + 2**48):
            raise InvalidArgumentError(
                f"Cannot draw {chosen} from [{low}, {high}). Use a range of 1 to 2**48 values of an integer type."
            )
        result = self._draw(b"bits", size, dtypes.uint64, device)
        result %= high - low
        result += low % 2**64
        return result.astype(chosen, copy=False)


def _spread(values: Array, scale: float, shift: float) -> Array:
    scale, shift = (one.item() if isinstance(one, numpy.generic) else one for one in (scale, shift))
    if scale != 1:
        values *= scale
    if shift != 0:
        values += shift
    return values


def default_rng(seed: int | None = None) -> Generator:
    return Generator(seed)


_shared = Generator()
seed = _shared._restart
random = _shared.random
standard_normal = _shared.standard_normal
uniform = _shared.uniform
normal = _shared.normal
randint = _shared.integers


def rand(*shape: int, dtype: DTypeLike = None, device: DeviceLike | None = None) -> Array:
    return random(shape, dtype, device=device)


def randn(*shape: int, dtype: DTypeLike = None, device: DeviceLike | None = None) -> Array:
    return standard_normal(shape, dtype, device=device)
