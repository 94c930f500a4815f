"""NumPy's distributions of single numbers. Their parameters are numbers or arrays, and mean what they mean there."""

import math
from typing import Any

from .. import arrays as xp
from ..arrays.core import Array
from . import variates
from .draws import COUNT, NOT_NEGATIVE, POSITIVE, PROBABILITY, Draws, Range, distribution, require

_MEAN_COUNT = Range("from 0 to 2**62", lambda x: (x >= 0) & (x <= 2.0**62))
_CHANCE = Range("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))


def _spread(values: Array, scale: Any, shift: Any) -> Array:
    if isinstance(scale, Array) or scale != 1:
        values *= scale
    if isinstance(shift, Array) or shift != 0:
        values += shift
    return values


def _mean_square(draws: Draws, df: Array, nonc: Array | None = None) -> Array:
    """A chi-squared variate over its degrees of freedom."""
    shape = df / 2 if nonc is None else df / 2 + variates.poisson(draws, nonc / 2)
    return 2 * variates.gamma(draws, shape) / df


@distribution("result")
def uniform(draws: Draws, low: Any = 0.0, high: Any = 1.0) -> Array:
    """As in NumPy, rounding may give `high` itself."""
    return _spread(draws.uniform(), high - low, low)


@distribution("result", scale=NOT_NEGATIVE)
def normal(draws: Draws, loc: Any = 0.0, scale: Any = 1.0) -> Array:
    return _spread(draws.normal(), scale, loc)


@distribution(sigma=NOT_NEGATIVE)
def lognormal(draws: Draws, mean: Any = 0.0, sigma: Any = 1.0) -> Array:
    return xp.exp(mean + sigma * draws.normal())


@distribution(scale=NOT_NEGATIVE)
def exponential(draws: Draws, scale: Any = 1.0) -> Array:
    return _spread(draws.exponential(), scale, 0)


@distribution(scale=NOT_NEGATIVE)
def rayleigh(draws: Draws, scale: Any = 1.0) -> Array:
    return _spread(xp.sqrt(2 * draws.exponential()), scale, 0)


@distribution(scale=NOT_NEGATIVE)
def gumbel(draws: Draws, loc: Any = 0.0, scale: Any = 1.0) -> Array:
    return _spread(-xp.log(draws.exponential()), scale, loc)


@distribution(scale=NOT_NEGATIVE)
def laplace(draws: Draws, loc: Any = 0.0, scale: Any = 1.0) -> Array:
    return _spread(draws.exponential() - draws.exponential(), scale, loc)


@distribution(scale=NOT_NEGATIVE)
def logistic(draws: Draws, loc: Any = 0.0, scale: Any = 1.0) -> Array:
    u = draws.inside()
    return _spread(xp.log(u / (1 - u)), scale, loc)


@distribution()
def standard_cauchy(draws: Draws) -> Array:
    return xp.tan(math.pi * (draws.inside() - 0.5))


@distribution(a=POSITIVE)
def pareto(draws: Draws, a: Array) -> Array:
    return xp.expm1(draws.exponential() / a)


@distribution(a=POSITIVE)
def power(draws: Draws, a: Array) -> Array:
    return draws.inside() ** (1 / a)


@distribution(a=NOT_NEGATIVE)
def weibull(draws: Draws, a: Array) -> Array:
    return xp.where(a == 0, 0, draws.exponential() ** (1 / a))


@distribution()
def triangular(draws: Draws, left: Array, mode: Array, right: Array) -> Array:
    require((left <= mode) & (mode <= right) & (left < right), "left <= mode <= right, and left < right")
    area, width = draws.uniform() * (right - left), right - left
    return xp.where(
        area <= mode - left, left + xp.sqrt(area * (mode - left)), right - xp.sqrt((width - area) * (right - mode))
    )


@distribution(mean=POSITIVE, scale=POSITIVE)
def wald(draws: Draws, mean: Array, scale: Array) -> Array:
    """By Michael, Schucany and Haas (1976): one of two roots, whose product is the mean's square."""
    y = draws.normal() ** 2 * mean / (2 * scale)
    ratio = 1 + y + xp.sqrt(y * (y + 2))
    return mean * xp.where(draws.uniform() * (1 + ratio) < 1, ratio, 1 / ratio)


@distribution("float64", shape=NOT_NEGATIVE, scale=NOT_NEGATIVE)
def gamma(draws: Draws, shape: Array, scale: Any = 1.0) -> Array:
    return _spread(variates.gamma(draws, shape), scale, 0)


@distribution("float64", a=POSITIVE, b=POSITIVE)
def beta(draws: Draws, a: Array, b: Array) -> Array:
    return 1 / (1 + xp.exp(variates.log_gamma(draws, b) - variates.log_gamma(draws, a)))


@distribution("float64", df=POSITIVE)
def chisquare(draws: Draws, df: Array) -> Array:
    return 2 * variates.gamma(draws, df / 2)


@distribution("float64", df=POSITIVE, nonc=_MEAN_COUNT)
def noncentral_chisquare(draws: Draws, df: Array, nonc: Array) -> Array:
    return _mean_square(draws, df, nonc) * df


@distribution("float64", dfnum=POSITIVE, dfden=POSITIVE)
def f(draws: Draws, dfnum: Array, dfden: Array) -> Array:
    return _mean_square(draws, dfnum) / _mean_square(draws, dfden)


@distribution("float64", dfnum=POSITIVE, dfden=POSITIVE, nonc=_MEAN_COUNT)
def noncentral_f(draws: Draws, dfnum: Array, dfden: Array, nonc: Array) -> Array:
    return _mean_square(draws, dfnum, nonc) / _mean_square(draws, dfden)


@distribution("float64", df=POSITIVE)
def standard_t(draws: Draws, df: Array) -> Array:
    return draws.normal() / xp.sqrt(_mean_square(draws, df))


@distribution("float64", kappa=NOT_NEGATIVE)
def vonmises(draws: Draws, mu: Array, kappa: Array) -> Array:
    return (variates.von_mises(draws, kappa) + mu + math.pi) % (2 * math.pi) - math.pi


@distribution("float64", "int64", lam=_MEAN_COUNT)
def poisson(draws: Draws, lam: Any = 1.0) -> Array:
    return variates.poisson(draws, lam)


@distribution("float64", "int64", n=COUNT, p=PROBABILITY)
def binomial(draws: Draws, n: Array, p: Array) -> Array:
    return variates.binomial(draws, n, p)


@distribution("float64", "int64", n=POSITIVE, p=_CHANCE)
def negative_binomial(draws: Draws, n: Array, p: Array) -> Array:
    lam = variates.gamma(draws, n) * (1 - p) / p
    require(_MEAN_COUNT.holds(lam), "a larger p or a smaller n, to stay within 64 bits")
    return variates.poisson(draws, lam)


@distribution("float64", "int64", ngood=COUNT, nbad=COUNT, nsample=COUNT)
def hypergeometric(draws: Draws, ngood: Array, nbad: Array, nsample: Array) -> Array:
    require(nsample <= ngood + nbad, "nsample <= ngood + nbad")
    return variates.hypergeometric(draws, ngood, nbad, nsample)


@distribution("float64", "int64", p=_CHANCE)
def geometric(draws: Draws, p: Array) -> Array:
    return xp.minimum(1 + xp.floor(-draws.exponential() / xp.log1p(-p)), 2.0**63 - 1024)


@distribution("float64", "int64", p=Range("0 or more, and below 1", lambda x: (x >= 0) & (x < 1)))
def logseries(draws: Draws, p: Array) -> Array:
    """By Kemp (1981), as a mixture of geometric variates."""
    return 1 + xp.floor(-draws.exponential() / xp.log(-xp.expm1(draws.inside() * xp.log1p(-p))))


@distribution("float64", "int64", a=Range("above 1 and finite", lambda x: (x > 1) & (x < math.inf)))
def zipf(draws: Draws, a: Array) -> Array:
    return variates.zipf(draws, a)
