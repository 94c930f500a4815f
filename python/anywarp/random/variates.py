"""The variates that need rejection. Parameters are arrays of float64."""

import math
from collections.abc import Callable

from .. import arrays as xp
from ..arrays.core import Array
from .draws import Draws


def log_gamma(draws: Draws, shape: Array) -> Array:
    """The logarithm of a gamma variate, which for a small shape would itself be too small for a float.

    By Marsaglia and Tsang (2000). A shape below 1 is raised by 1, and a power of a uniform number makes up for that.
    """

    def attempt(draws: Draws, d: Array) -> tuple[Array, Array]:
        x = draws.normal()
        step = x / xp.sqrt(9 * d)
        log_v = 3 * xp.log1p(step)
        return xp.log(d) + log_v, (step > -1) & (xp.log(draws.inside()) < x * x / 2 + d * (log_v - xp.expm1(log_v)))

    raised = draws.accepted(attempt, shape + (shape < 1) - 1 / 3)
    return xp.where(shape < 1, raised + xp.log(draws.inside()) / shape, raised)


def gamma(draws: Draws, shape: Array) -> Array:
    return xp.exp(log_gamma(draws, shape))


def _log_of_factorials(k: Array, m: Array) -> Array:
    """log(k! / m!), by Stirling's series for (k + 8)! and (m + 8)!. It stays exact when both are large and close."""

    def rest(n: Array) -> Array:
        t, r = n * (n + 9), 1 / (n + 9) ** 2
        series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / (n + 9)
        return series - xp.log((t + 8) * (t + 14) * (t + 18) * (t + 20))

    return (k + 8.5) * xp.log1p((k - m) / (m + 9)) + (k - m) * (xp.log(m + 9) - 1) + rest(k) - rest(m)


def _by_ratio_of_uniforms(draws: Draws, log_ratio: Callable[..., Array], *parameters: Array) -> Array:
    """Stadlober's method (1989) for counts. The parameters begin with the mean, variance, mode, least and most.

    `log_ratio(k, mode, *others)` is the logarithm of the chance of k over that of the mode.
    """

    def attempt(draws: Draws, *parameters: Array) -> tuple[Array, Array]:
        mean, variance, mode, least, most, *others = parameters
        width = math.sqrt(8 / math.e) * xp.sqrt(variance + 0.5) + (3 - math.sqrt(12 / math.e))
        u = draws.inside()
        found = xp.floor(mean + 0.5 + width * (draws.uniform() - 0.5) / u)
        k = xp.minimum(xp.maximum(found, least), most)
        return k, (k == found) & ((k == mode) | (2 * xp.log(u) <= log_ratio(k, mode, *others)))

    return draws.accepted(attempt, *parameters)


def poisson(draws: Draws, lam: Array) -> Array:
    def log_ratio(k: Array, mode: Array, lam: Array) -> Array:
        return (k - mode) * xp.log(lam) - _log_of_factorials(k, mode)

    zero = xp.zeros((), device=draws.device)
    return _by_ratio_of_uniforms(draws, log_ratio, lam, lam, xp.floor(lam), zero, zero + 2.0**63 - 1024, lam)


def binomial(draws: Draws, n: Array, p: Array) -> Array:
    def log_ratio(k: Array, mode: Array, n: Array, p: Array) -> Array:
        return (k - mode) * xp.log(p / (1 - p)) - _log_of_factorials(k, mode) - _log_of_factorials(n - k, n - mode)

    mode, zero = xp.minimum(xp.floor((n + 1) * p), n), xp.zeros((), device=draws.device)
    return _by_ratio_of_uniforms(draws, log_ratio, n * p, n * p * (1 - p), mode, zero, n, n, p)


def hypergeometric(draws: Draws, good: Array, bad: Array, sample: Array) -> Array:
    def log_ratio(k: Array, mode: Array, good: Array, bad: Array, sample: Array) -> Array:
        taken = _log_of_factorials(k, mode) + _log_of_factorials(sample - k, sample - mode)
        left = _log_of_factorials(good - k, good - mode) + _log_of_factorials(bad - sample + k, bad - sample + mode)
        return -taken - left

    total = xp.maximum(good + bad, 1)
    mean = sample * good / total
    variance = mean * bad / total * (total - sample) / xp.maximum(total - 1, 1)
    mode = xp.floor((sample + 1) * (good + 1) / (good + bad + 2))
    bounds = xp.maximum(sample - bad, 0), xp.minimum(sample, good)
    return _by_ratio_of_uniforms(draws, log_ratio, mean, variance, mode, *bounds, good, bad, sample)


def zipf(draws: Draws, a: Array) -> Array:
    """By Devroye (1986), below 2**63."""

    def attempt(draws: Draws, excess: Array) -> tuple[Array, Array]:
        x = xp.floor(xp.exp(-xp.log1p(draws.uniform() * xp.expm1(-63 * math.log(2) * excess)) / excess))
        below_hat = draws.uniform() * x * xp.expm1(-excess * xp.log1p(1 / x)) >= xp.expm1(-excess * math.log(2))
        return x, below_hat & (x < 2.0**63)

    return draws.accepted(attempt, a - 1)


def von_mises(draws: Draws, kappa: Array) -> Array:
    """Around 0, by Best and Fisher (1979). It is written in half angles, so that a large kappa loses no digits."""

    def attempt(draws: Draws, excess: Array) -> tuple[Array, Array]:
        t = xp.tan(math.pi * (draws.inside() - 0.5))
        y = (excess + 1) / (excess + 2 / (1 + t * t))
        return 2 * xp.arctan(xp.sqrt(excess / (excess + 2)) * t), xp.log(y / draws.inside()) + 1 >= y

    twice = 2 * xp.maximum(kappa, 1e-100)
    return draws.accepted(attempt, (1 + 1 / (xp.hypot(twice, 1) + twice)) / twice)
