"""anywarp.random's distributions against samples of NumPy's."""

import pickle

import numpy as np
import pytest

import anywarp as aw
from support.devices import CARD, FULL, on_card

COUNT = 30_000
CASES = {
    "beta": [(2, 5), (0.2, 0.3)],
    "binomial": [(1, 0.3), (12, 0.02), (40, 0.9), (10**12, 0.4), (5, 0), (5, 1), (0, 0.5)],
    "chisquare": [(3,)],
    "exponential": [(2,)],
    "f": [(4, 7)],
    "gamma": [(0.1, 2), (1,), (1e9,), (0,)],
    "geometric": [(0.2,), (1,)],
    "gumbel": [(1, 2)],
    "hypergeometric": [(7, 3, 5), (2, 900, 30), (10**6, 10**7, 10**5), (4, 0, 4)],
    "laplace": [(1, 2)],
    "logistic": [(1, 2)],
    "lognormal": [(1, 0.5)],
    "logseries": [(0.1,), (0.99,)],
    "negative_binomial": [(2.5, 0.3)],
    "noncentral_chisquare": [(0.5, 3)],
    "noncentral_f": [(3, 9, 2)],
    "pareto": [(3,)],
    "poisson": [(0,), (0.05,), (1,), (9.5,), (1e9,)],
    "power": [(3,)],
    "rayleigh": [(2,)],
    "standard_cauchy": [()],
    "standard_exponential": [()],
    "standard_t": [(3,)],
    "triangular": [(-1, 0, 4)],
    "vonmises": [(3, 0), (3, 2), (0, 1e7)],
    "wald": [(2, 0.5)],
    "weibull": [(0.7,)],
    "zipf": [(1.1,), (3,)],
}


def assert_alike(ours, theirs):
    """By Kolmogorov and Smirnov's distance. Equal distributions pass this limit once in 100,000 times."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    for a, b in zip(ours.get().reshape(COUNT, -1).T, theirs.reshape(COUNT, -1).T, strict=True):
        shares = [np.searchsorted(np.sort(one), np.concatenate([a, b]), "right") / COUNT for one in (a, b)]
        assert abs(shares[0] - shares[1]).max() < 2.47 * (2 / COUNT) ** 0.5


@pytest.mark.parametrize("name", CASES)
def test_single_numbers(cpu, name):
    for seed, parameters in enumerate(CASES[name]):
        assert_alike(*(getattr(xp.random.default_rng(seed), name)(*parameters, size=COUNT) for xp in (aw, np)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.poisson([0.5, 30, 1e4], (COUNT, 3)),
        lambda rng: rng.normal([[1], [2]], [3, 0.1], (COUNT, 2, 2)),
        lambda rng: rng.dirichlet([0.5, 2, 3], COUNT),
        lambda rng: rng.multinomial(20, [0.1, 0, 0.2, 0.3, 0.4], COUNT),
        lambda rng: rng.multivariate_normal([1, 2], [[2, -1], [-1, 1]], COUNT).cumsum(1),
        lambda rng: rng.choice([5, 6, 7, 8], COUNT, p=[0.1, 0, 0.6, 0.3]),
        lambda rng: rng.integers(-(2**63), 2**62, COUNT),
        lambda rng: rng.integers(0, 1, COUNT, bool, endpoint=True),
    ],
)
def test_arrays_of_parameters_vectors_and_choices(cpu, draw):
    assert_alike(draw(aw.random.default_rng(1)), draw(np.random.default_rng(1)))


def test_no_element_repeats(cpu):
    rng = aw.random.default_rng(2)
    rows = aw.arange(200).reshape(100, 2)
    rng.shuffle(rows)
    assert sorted(rows.tolist()) == np.arange(200).reshape(100, 2).tolist() != rows.tolist()
    assert (
        len(set(rng.choice(50, 50, replace=False).tolist())) == len(set(rng.choice(10**12, 50, False).tolist())) == 50
    )
    pairs = [tuple(rng.choice(3, 2, False, [0.9, 0, 0.1]).tolist()) for _ in range(200)]
    assert pairs.count((0, 2)) + pairs.count((2, 0)) == 200
    assert 5 < pairs.count((2, 0)) < 40


def test_a_generator_can_be_saved(cpu):
    state = aw.random.RandomState([1, 2])
    state.rand(3)
    aw.random.set_random_state(pickle.loads(pickle.dumps(state)))
    assert aw.random.gamma(2, size=4).tolist() == state.gamma(2, size=4).tolist()


@pytest.mark.parametrize("place", [*(["sim:gfx942"] if FULL else []), on_card(CARD)])
def test_a_card_draws_what_the_cpu_does(place):
    for name, parameters in {"gamma": (0.5,), "binomial": (30, 0.3)}.items():
        ours, expected = (
            getattr(aw.random.default_rng(3), name)(*parameters, size=500, device=one) for one in (place, "cpu")
        )
        np.testing.assert_allclose(ours.get(), expected.get(), rtol=1e-12)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: aw.random.gamma(np.nan), "`shape` to be"),
        (lambda: aw.random.poisson(aw.asarray([1, -1])), "`lam` to be"),
        (lambda: aw.random.binomial(2.5, 0.5), "whole number"),
        (lambda: aw.random.hypergeometric(1, 1, 3), "nsample"),
        (lambda: aw.random.normal(aw.zeros(3), size=(3, 1)), "do not broadcast"),
        (lambda: aw.random.choice(3, 4, replace=False), "replace=True"),
        (lambda: aw.random.choice(2, p=[0.5, 0.6]), "sum of 1"),
        (lambda: aw.random.multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid="raise"), "semidefinite"),
    ],
)
def test_refusals(cpu, draw, message):
    with pytest.raises(aw.InvalidArgumentError, match=message):
        draw()
