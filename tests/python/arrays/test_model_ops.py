"""anywarp.ops, against formulas in float64."""

import functools

import numpy as np
import pytest

import anywarp as aw
from support.devices import DTYPES, FULL

TOLERANCES = {"float32": 1e-5, "float16": 1e-3, "bfloat16": 8e-3}


@pytest.fixture
def draws(any_warp):
    """For each type, a function that gives an array of a shape, and its values. A simulated card tries one type."""
    device, rng = any_warp, aw.random.default_rng(0)

    def draw(dtype, *shape):
        array = rng.random(shape, dtype, device="cpu").to_device(device)
        return array, array.get().astype(float)

    few = device.id.startswith("sim:") and not FULL
    dtypes = ["bfloat16" if device.id == "sim:sm_90" else "float16"] if few else DTYPES
    return [functools.partial(draw, dtype) for dtype in dtypes]


def check(ours, expected, like):
    assert (ours.shape, ours.dtype) == (expected.shape, like.dtype)
    np.testing.assert_allclose(ours.get(), expected, rtol=TOLERANCES[like.dtype.name], atol=TOLERANCES[like.dtype.name])


def test_rows(draws):
    for draw in draws:
        (x, a), (y, b), (gain, g) = draw(2, 3, 20), draw(2, 20, 3), draw(20)
        y, b = y.mT, b.swapaxes(1, 2)
        check(aw.ops.add(x, y), a + b, x)
        check(aw.ops.swiglu(x, y), b * a / (1 + np.exp(-a)), x)
        index, value = aw.ops.argmax(x)
        assert (index.tolist(), value.tolist()) == (a.argmax(-1).tolist(), a.max(-1).tolist())
        assert aw.ops.embedding([[2, 0]], x[1]).tolist() == [a[1, [2, 0]].tolist()]
        assert aw.ops.rms_norm(y, gain, 0.1, out=y) is y
        check(y, g * b / np.sqrt((b * b).mean(-1, keepdims=True) + 0.1), x)


@pytest.mark.parametrize(("tokens", "rows", "cols"), [(2, 3, 4), (21, 35, 50)])
def test_linear(draws, tokens, rows, cols):
    for draw in draws:
        (x, a), (weight, w), (bias, b) = draw(tokens, cols), draw(rows, cols), draw(rows)
        check(aw.ops.linear(x, weight, bias), a @ w.T + b, x)
        check(aw.ops.linear(x[None], weight), a[None] @ w.T, x)


def test_rope(draws):
    for draw in draws:
        x, a = draw(3, 2, 12)
        positions = np.array([0, 5, 1023])
        periods = (10000.0 ** (np.arange(0, 12, 2, "float32") / np.float32(12)).astype(float)).astype("float32")
        angles = (positions.astype("float32")[:, None, None] / periods).astype(float)
        low, high = a[..., :6], a[..., 6:]
        expected = [low * np.cos(angles) - high * np.sin(angles), high * np.cos(angles) + low * np.sin(angles)]
        check(aw.ops.rope(x, positions), np.concatenate(expected, -1), x)


@pytest.mark.parametrize(("queries", "keys", "heads", "groups", "size"), [(2, 2, 1, 1, 4), (17, 23, 4, 2, 8)])
def test_self_attention(draws, queries, keys, heads, groups, size):
    for draw in draws:
        (q, a), (k, b), (v, c) = draw(queries, heads, size), draw(keys, groups, size), draw(keys, groups, 5)
        b, c = (np.repeat(shared, heads // groups, axis=1) for shared in (b, c))
        weights = np.exp(np.einsum("lhd,shd->hls", a, b) / size**0.5) * np.tri(queries, keys, keys - queries)
        expected = np.einsum("hls,shd->lhd", weights / weights.sum(-1, keepdims=True), c)
        check(aw.ops.self_attention(q, k, v), expected, q)


def test_attention_in_several_runs_of_queries(cpu):
    """With equal scores, each query gets the mean of the values that it sees."""
    tokens = 6000
    q = aw.zeros((tokens, 1, 2), "float32")
    result = aw.ops.self_attention(q, q, aw.arange(tokens, dtype="float32").reshape(tokens, 1, 1))
    np.testing.assert_allclose(result.ravel(), np.arange(tokens) / 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: aw.ops.add(x, x[0]), "has shape"),
        (lambda x: aw.ops.embedding([2], x[0]), "index 2 is out of range"),
        (lambda x: aw.ops.embedding([-1], x[0]), "index -1 is out of range"),
        (lambda x: aw.ops.linear(x, x[0].T), "has shape"),
        (lambda x: aw.ops.rms_norm(x.astype("int32"), x[0, 0]), "a float type is needed"),
        (lambda x: aw.ops.rms_norm(x[0, 0, 0], x[0, 0]), "at least one axis"),
        (lambda x: aw.ops.rope(x[..., :3], [0, 1, 2]), "even head size"),
        (lambda x: aw.ops.self_attention(x, x[:2], x[:2]), "only 2 keys"),
        (lambda x: aw.ops.self_attention(x[:, :1], x, x), "cannot share"),
    ],
)
def test_refusals(cpu, call, message):
    with pytest.raises(aw.InvalidArgumentError, match=message):
        call(aw.ones((3, 2, 4), "float32"))
