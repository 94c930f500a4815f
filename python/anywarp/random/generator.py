"""NumPy's two kinds of generator, over the same distributions."""

import math
import operator
import warnings
from typing import Any

import numpy

from .. import arrays as xp
from ..arrays import dtypes, rules
from ..arrays.core import Array, ShapeLike, as_shape
from ..arrays.devices import DeviceLike, as_device
from ..arrays.dtypes import DTypeLike
from ..arrays.host import host_view
from ..arrays.views import checked_axis
from ..errors import InvalidArgumentError
from . import distributions, variates
from .draws import POSITIVE, PROBABILITY, Draws, Philox, device_of, require

Size = ShapeLike | None
Place = DeviceLike | None
_UNBIASED_RANGE = 2**48  # up to here, a remainder of 64 bits favours no value by more than 2**-16 of its chance


def _shape(size: Size) -> tuple[int, ...]:
    return as_shape(() if size is None else size)


class Generator:
    """Draws from Philox. Without a seed, it takes one from the system."""

    def __init__(self, seed: Any = None) -> None:
        self.bit_generator = seed if isinstance(seed, Philox) else Philox(seed)

    beta = distributions.beta
    binomial = distributions.binomial
    chisquare = distributions.chisquare
    exponential = distributions.exponential
    f = distributions.f
    gamma = distributions.gamma
    geometric = distributions.geometric
    gumbel = distributions.gumbel
    hypergeometric = distributions.hypergeometric
    laplace = distributions.laplace
    logistic = distributions.logistic
    lognormal = distributions.lognormal
    logseries = distributions.logseries
    negative_binomial = distributions.negative_binomial
    noncentral_chisquare = distributions.noncentral_chisquare
    noncentral_f = distributions.noncentral_f
    normal = distributions.normal
    pareto = distributions.pareto
    poisson = distributions.poisson
    power = distributions.power
    rayleigh = distributions.rayleigh
    standard_cauchy = distributions.standard_cauchy
    standard_t = distributions.standard_t
    triangular = distributions.triangular
    uniform = distributions.uniform
    vonmises = distributions.vonmises
    wald = distributions.wald
    weibull = distributions.weibull
    zipf = distributions.zipf

    def _draws(self, shape: tuple[int, ...], device: Place) -> Draws:
        return Draws(self.bit_generator, shape, dtypes.float64, as_device(device))

    def _standard(
        self, draw: Any, size: Size, dtype: DTypeLike, out: Array | None, device: Place, *given: Any
    ) -> Array:
        if out is None:
            return draw(*given, size=size, dtype=dtype, device=device)  # type: ignore[no-any-return]
        if dtype is not None and dtypes.as_dtype(dtype) != out.dtype:
            raise rules.refusal(TypeError, f"out is {out.dtype}, but dtype is {dtypes.as_dtype(dtype)}.")
        if size is not None and _shape(size) != out.shape:
            raise InvalidArgumentError(f"out has the shape {out.shape}, but size is {size}.")
        out[...] = draw(*given, size=out.shape, dtype=out.dtype, device=out.device)
        return out

    def random(
        self, size: Size = None, dtype: DTypeLike = None, out: Array | None = None, *, device: Place = None
    ) -> Array:
        """Uniform in [0, 1)."""
        return self._standard(self.uniform, size, dtype, out, device)

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = None, out: Array | None = None, *, device: Place = None
    ) -> Array:
        return self._standard(self.normal, size, dtype, out, device)

    def standard_exponential(
        self,
        size: Size = None,
        dtype: DTypeLike = None,
        method: str = "inv",
        out: Array | None = None,
        *,
        device: Place = None,
    ) -> Array:
        """Either `method` is done by inversion."""
        return self._standard(self.exponential, size, dtype, out, device)

    def standard_gamma(
        self, shape: Any, size: Size = None, dtype: DTypeLike = None, out: Array | None = None, *, device: Place = None
    ) -> Array:
        return self._standard(self.gamma, size, dtype, out, device, shape)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        dtype: DTypeLike = "int64",
        endpoint: bool = False,
        *,
        device: Place = None,
    ) -> Array:
        """In [low, high), or without `high` in [0, low). With `endpoint`, the upper bound is included."""
        low, high = map(operator.index, (0, low) if high is None else (low, high))
        chosen, high = dtypes.as_dtype(dtype), high + bool(endpoint)
        values = 2 if chosen.kind == "b" else 256**chosen.itemsize
        least = -values // 2 if chosen.kind == "i" else 0
        if chosen.kind not in "iub" or not least <= low < high <= least + values:
            raise InvalidArgumentError(
                f"Cannot draw {chosen} from [{low}, {high}). Use a range within an integer type."
            )

        def attempt(draws: Draws) -> tuple[Array, Array]:
            bits = self.bit_generator.random_raw(draws.shape, device=draws.device)
            return bits, bits <= 2**64 - 1 - 2**64 % (high - low)

        if high - low <= _UNBIASED_RANGE:
            result = self.bit_generator.random_raw(size, device=device)
        else:
            result = self._draws(_shape(size), device).accepted(attempt)
        if high - low < 2**64:
            result %= high - low
        result += low % 2**64
        return result.astype(chosen, copy=False)

    def bytes(self, length: int) -> bytes:
        return self.bit_generator.random_raw(-(-length // 8), device="cpu").get().tobytes()[:length]

    def permutation(self, x: Any, axis: int = 0, *, device: Place = None) -> Array:
        """Of range(x), or of an array along an axis."""
        if isinstance(x, int | numpy.integer):
            return xp.argsort(self.bit_generator.random_raw(max(int(x), 0), device=device))
        x = xp.asarray(x, device=device)
        return xp.take(x, self.permutation(x.shape[checked_axis(axis, x.ndim)], device=x.device), axis=axis)

    def shuffle(self, x: Array, axis: int = 0) -> None:
        if not isinstance(x, Array) or x.ndim == 0:
            raise rules.refusal(TypeError, "shuffle changes an array of at least one axis. Use permutation for others.")
        x[...] = self.permutation(x, axis)

    def choice(
        self, a: Any, size: Size = None, replace: bool = True, p: Any = None, axis: int = 0, *, device: Place = None
    ) -> Array:
        """From range(a), or from an array along an axis. `p` gives each element's chance."""
        place, shape = device_of((a, p), device), _shape(size)
        pool = None if isinstance(a, int | numpy.integer) else xp.asarray(a, device=place)
        n, count = int(a) if pool is None else pool.shape[checked_axis(axis, pool.ndim)], math.prod(shape)
        require(n > 0 or n == count == 0, "something to choose from")
        require(replace or count <= n, "replace=True, to choose more elements than there are")
        if p is not None:
            p = xp.asarray(p, device=place)
            require(p.shape == (n,), f"`p` to have the shape {(n,)}")
            tolerance = math.sqrt(float(xp.finfo(dtypes.inexact(p.dtype)).eps))
            p = p.astype(dtypes.float64)
            require((p >= 0).all() & (abs(p.sum() - 1) <= tolerance), "`p` to have no negative element, and a sum of 1")
        chosen = self._chosen(n, self._draws((count,), place), replace, p).reshape(shape)
        return chosen if pool is None else xp.take(pool, chosen, axis=axis)

    def _chosen(self, n: int, draws: Draws, replace: bool, p: Array | None) -> Array:
        (count,) = draws.shape
        if p is not None and replace:
            bounds = xp.cumsum(p)
            return xp.searchsorted(bounds / bounds[-1], draws.uniform(), side="right")
        if p is not None:  # the order in which exponential clocks with these rates ring
            require(xp.count_nonzero(p) >= count, "as many chances above 0 as elements to choose")
            return xp.argsort(draws._replace(shape=(n,)).exponential() / p)[:count].copy()
        if not replace and count**2 > n:
            return self.permutation(n, device=draws.device)[:count].copy()
        while True:  # so few that a repetition is unlikely
            chosen = self.integers(max(n, 1), size=count, device=draws.device)
            if replace or xp.unique(chosen).size == count:
                return chosen

    def dirichlet(self, alpha: Any, size: Size = None, dtype: DTypeLike = None, *, device: Place = None) -> Array:
        alpha = xp.asarray(alpha, dtypes.float64, device=device)
        require(alpha.ndim == 1 and POSITIVE.holds(alpha), f"`alpha` to be a vector, {POSITIVE.text}")
        logarithms = variates.log_gamma(self._draws(_shape(size) + alpha.shape, alpha.device), alpha)
        weights = xp.exp(logarithms - logarithms.max(-1, keepdims=True))
        return (weights / weights.sum(-1, keepdims=True)).astype(dtypes.as_dtype(dtype), copy=False)

    def multinomial(self, n: int, pvals: Any, size: Size = None, *, device: Place = None) -> Array:
        """The last outcome takes whatever chance the others leave."""
        p, shape = xp.asarray(pvals, dtypes.float64, device=device), _shape(size)
        require(operator.index(n) >= 0 and p.ndim == 1 and p.size > 0, "a count, and a vector of chances")
        require(PROBABILITY.holds(p).all() & (p[:-1].sum() <= 1 + 1e-6), "chances whose sum is at most 1")
        depth = (p.size - 1).bit_length()
        padded = xp.zeros(1 << depth, device=p.device)
        padded[: p.size] = p
        padded[p.size - 1] = xp.maximum(1 - p[:-1].sum(), 0)
        counts = xp.full((*shape, 1), float(n), device=p.device)
        for level in range(depth):  # each count is split between the two halves of its outcomes
            halves = padded.reshape(1 << level, 2, -1).sum(2)
            share = xp.where(halves[:, 0] > 0, halves[:, 0] / halves.sum(1), 0)
            left = variates.binomial(self._draws(counts.shape, p.device), counts, share)
            counts = xp.stack([left, counts - left], axis=-1).reshape(*shape, 2 << level)
        return counts[..., : p.size].astype(dtypes.int64)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        method: str = "eigh",
        dtype: DTypeLike = None,
        *,
        device: Place = None,
    ) -> Array:
        """Whatever the `method`, the host takes the root of `cov` from its eigenvalues, so it may be singular."""
        place = device_of((mean, cov), device)
        mean, matrix = xp.asarray(mean, device=place), host_view(xp.asarray(cov, dtypes.float64, device="cpu"))
        require(mean.ndim == 1 and matrix.shape == mean.shape * 2, "a vector as `mean`, and a square `cov` of its size")
        require(check_valid in ("warn", "raise", "ignore"), '`check_valid` to be "warn", "raise" or "ignore"')
        values, vectors = numpy.linalg.eigh(matrix)
        root = vectors * numpy.sqrt(numpy.maximum(values, 0))
        if check_valid != "ignore" and not numpy.allclose(root @ root.T, matrix, tol, tol):
            require(check_valid == "warn", "`cov` to be symmetric and positive semidefinite")
            warnings.warn("cov is not symmetric and positive semidefinite.", RuntimeWarning, stacklevel=2)
        white = self.standard_normal(_shape(size) + mean.shape, dtype, device=place)
        result: Array = white @ xp.asarray(root.T, white.dtype, device=place)
        result += mean
        return result


class RandomState(Generator):
    """With NumPy's older names too."""

    random_sample = ranf = sample = Generator.random

    def seed(self, seed: Any = None) -> None:
        self.bit_generator = Philox(seed)

    def rand(self, *shape: int, dtype: DTypeLike = None, device: Place = None) -> Array:
        return self.random(shape, dtype, device=device)

    def randn(self, *shape: int, dtype: DTypeLike = None, device: Place = None) -> Array:
        return self.standard_normal(shape, dtype, device=device)

    def randint(
        self, low: Any, high: Any = None, size: Size = None, dtype: DTypeLike = "int64", *, device: Place = None
    ) -> Array:
        """As `integers`, but a bound that is a float is cut to an integer."""
        low, high = (int(one) if isinstance(one, float | numpy.floating) else one for one in (low, high))
        return self.integers(low, high, size, dtype, device=device)

    def random_integers(self, low: int, high: int | None = None, size: Size = None, *, device: Place = None) -> Array:
        """In [low, high], or without `high` in [1, low]."""
        return self.integers(*((1, low) if high is None else (low, high)), size, endpoint=True, device=device)
