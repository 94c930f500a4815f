"""The stream of random bits, and the frame that makes a distribution of a formula over it."""

import functools
import inspect
import math
import operator
import secrets
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from .. import arrays as xp
from ..arrays import dtypes
from ..arrays._native import native
from ..arrays.core import Array, ShapeLike, as_shape, empty
from ..arrays.devices import Device, DeviceLike, as_device
from ..arrays.dtypes import AnyDType, DTypeLike
from ..arrays.views import common_shape
from ..errors import InvalidArgumentError

_MOST_ROUNDS = 1000  # of rejection. Each method accepts a quarter of its attempts or more


class Philox:
    """A counter and a key. The seed is an integer, several, or a SeedSequence. By default the system gives it."""

    def __init__(self, seed: Any = None) -> None:
        if isinstance(seed, Array | numpy.ndarray):
            seed = seed.tolist()
        if isinstance(seed, list | tuple):
            seed = numpy.random.SeedSequence(seed)
        if isinstance(seed, numpy.random.SeedSequence):
            seed = seed.generate_state(1, numpy.uint64)[0]
        self._key, self._drawn = secrets.randbits(64) if seed is None else operator.index(seed), 0
        if not 0 <= self._key < 2**64:
            raise InvalidArgumentError(f"The seed is {seed}. Use 0 to 2**64 - 1.")

    _lock = threading.Lock()  # of the class, so that a generator can be copied and pickled

    def filled(self, kind: bytes, shape: ShapeLike, dtype: DTypeLike, device: DeviceLike | None) -> Array:
        """`kind` is uniform, normal or bits."""
        result = empty(shape, dtype, device=device)
        with self._lock:
            first, self._drawn = self._drawn, self._drawn + result.size
        flat = result.reshape(-1)
        native.aw_array_fill_random(flat._handle, kind, self._key, first)
        return result

    def random_raw(self, size: ShapeLike | None = None, *, device: DeviceLike | None = None) -> Array:
        return self.filled(b"bits", as_shape(() if size is None else size), dtypes.uint64, device)


class Draws(NamedTuple):
    """Each call gives a new array of one shape and float type."""

    source: Philox
    shape: tuple[int, ...]
    dtype: AnyDType
    device: Device

    def uniform(self) -> Array:
        """In [0, 1)."""
        return self.source.filled(b"uniform", *self[1:])

    def inside(self) -> Array:
        """In (0, 1)."""
        return xp.maximum(self.uniform(), float(numpy.finfo(self.dtype).eps) / 4)

    def normal(self) -> Array:
        return self.source.filled(b"normal", *self[1:])

    def exponential(self) -> Array:
        return -xp.log1p(-self.inside())

    def accepted(self, attempt: Callable[..., tuple[Array, Array]], *parameters: Array) -> Array:
        """Repeats `attempt(draws, *parameters)`, which gives values and whether each counts. Each round waits."""
        flat = [xp.broadcast_to(one, self.shape).reshape(-1) if one.ndim else one for one in parameters]
        result, counts = attempt(self._replace(shape=(math.prod(self.shape),)), *flat)
        pending = xp.flatnonzero(~counts)
        for _ in range(_MOST_ROUNDS):
            if pending.size == 0:
                return result.reshape(self.shape)
            tries = min(max(16384 // pending.size, 1), 16)  # so that the last few need few rounds
            chosen = (one[pending][:, None] if one.ndim else one for one in flat)
            values, counts = attempt(self._replace(shape=(pending.size, tries)), *chosen)
            result[pending] = values[xp.arange(pending.size, device=self.device), counts.argmax(1)]
            pending = pending[~counts.any(1)]
        raise InvalidArgumentError("No value can be drawn with parameters of that size. Use less extreme ones.")


def require(holds: Any, demand: str) -> None:
    """For an array it waits for the card."""
    if not (holds.all() if isinstance(holds, Array) else holds):
        raise InvalidArgumentError(f"The distribution needs {demand}.")


class Range(NamedTuple):
    text: str
    holds: Callable[[Any], Any]


POSITIVE = Range("above 0 and finite", lambda x: (x > 0) & (x < math.inf))
NOT_NEGATIVE = Range("0 or more, and finite", lambda x: (x >= 0) & (x < math.inf))
COUNT = Range("a whole number from 0 to 2**62", lambda x: (x >= 0) & (x <= 2.0**62) & (x % 1 == 0))
PROBABILITY = Range("from 0 to 1", lambda x: (x >= 0) & (x <= 1))


def device_of(values: Any, device: DeviceLike | None) -> Device:
    return as_device(device or next((one.device for one in values if isinstance(one, Array)), None))


def distribution(
    computed_in: str = "floats", gives: str = "float64", **ranges: Range
) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Makes a method of `formula(draws, *parameters)`, with `size`, `dtype` and `device` after the parameters.

    It is `computed_in` "float64"; "floats", the result's type but at least float32; or "result", that type itself.
    The formula gets its parameters as arrays that broadcast to the result. In the last case numbers stay numbers.
    """

    def decorate(formula: Callable[..., Array]) -> Callable[..., Array]:
        kind = inspect.Parameter
        _, *own = inspect.signature(formula).parameters.values()
        extra = [kind(name, kind.POSITIONAL_OR_KEYWORD, default=None) for name in ("size", "dtype")]
        signature = inspect.Signature([*own, *extra, kind("device", kind.KEYWORD_ONLY, default=None)])

        @functools.wraps(formula)
        def method(self: Any, *args: Any, **kwargs: Any) -> Array:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            *given, size, dtype, place = bound.arguments.values()
            wanted, device = dtypes.as_dtype(gives if dtype is None else dtype), device_of(given, place)
            if computed_in != "float64" and wanted.kind != "f":
                raise InvalidArgumentError(f"{formula.__name__} gives floats, not {wanted}.")
            working = {"float64": dtypes.float64, "floats": dtypes.computed(wanted), "result": wanted}[computed_in]
            values = [_as_parameter(one, working, device) for one in given]
            for parameter, value in zip(own, values, strict=True):
                if limits := ranges.get(parameter.name):
                    require(limits.holds(value), f"`{parameter.name}` to be {limits.text}")
            shape = _shape_of([one.shape for one in values if isinstance(one, Array)], size)
            if computed_in != "result":
                values = [xp.asarray(one, working, device=device) for one in values]
            return formula(Draws(self.bit_generator, shape, working, device), *values).astype(wanted, copy=False)

        method.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=[kind("self", kind.POSITIONAL_ONLY), *signature.parameters.values()]
        )
        return method

    return decorate


def _as_parameter(value: Any, dtype: AnyDType, device: Device) -> Any:
    return float(value) if isinstance(value, int | float | numpy.number) else xp.asarray(value, dtype, device=device)


def _shape_of(shapes: list[tuple[int, ...]], size: ShapeLike | None) -> tuple[int, ...]:
    if size is None:
        return common_shape(*shapes)
    if common_shape(*shapes, shape := as_shape(size)) != shape:
        raise InvalidArgumentError(f"Parameters of the shapes {shapes} do not broadcast to the size {shape}.")
    return shape
