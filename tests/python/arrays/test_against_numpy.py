"""Seeded properties: every operation gives NumPy's shape, type and values."""

import math

import numpy as np
import pytest

import anywarp as aw
from support.array_cases import FUNCTIONS, REDUCTIONS, TYPES, Cases, assert_same, to_bfloat16
from support.devices import FULL

pytestmark = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs the rules of NumPy 2.1")


def is_simulated(device):
    return device.id.startswith("sim:")


def large(device):
    """Elements enough for a card to compile a kernel for the very case, and for the CPU to share it out."""
    return 20_000 if is_simulated(device) else 600_000


@pytest.mark.parametrize("kind", Cases.KINDS)
def test_small_arrays_of_any_shape_strides_and_type(device, kind):
    Cases(device, seed=1).run(kind, 1000 if FULL else 40 if is_simulated(device) else 200)


def test_every_function(device):
    cases = Cases(device, seed=2)
    for name in FUNCTIONS * (4 if is_simulated(device) else 12):
        cases.elementwise(name)
    values = np.linspace(-3.5, 3.5, 29, dtype="float32")
    assert_same(aw.erf(aw.asarray(values)), np.float32([math.erf(value) for value in values]), ulps=4)
    assert_same(aw.round(aw.asarray(values)), np.round(values))
    assert_same(aw.reciprocal(aw.asarray(values[:9])), 1 / values[:9])


def test_every_pair_of_types_promotes_as_in_numpy(cpu):
    for a in TYPES:
        for b in TYPES:
            assert (aw.ones(1, a) + aw.ones(1, b)).dtype == np.result_type(a, b)
    mixed = {"bool": "bfloat16", "uint8": "bfloat16", "int16": "float32", "float16": "float32", "int32": "float64"}
    assert {other: (aw.ones(1, "bfloat16") * aw.ones(1, other)).dtype.name for other in mixed} == mixed


def test_bfloat16_is_computed_in_float32_and_rounded_to_even(device):
    a, b = to_bfloat16(np.random.default_rng(3).normal(size=(2, 40, 24)))
    x, y = aw.asarray(a, "bfloat16"), aw.asarray(b).astype(aw.bfloat16)
    assert (x * y + 0.1).dtype == "bfloat16"
    np.testing.assert_array_equal((x * y + 0.1).get(), to_bfloat16(to_bfloat16(a * b) + to_bfloat16(0.1)))
    np.testing.assert_allclose(x.sum(0).get(), a.sum(0), rtol=2**-8, atol=1e-6)
    np.testing.assert_array_equal(x.argmax(1).get(), a.argmax(1))


def test_float64_is_rounded_to_16_bits_only_once(device):
    just_above_a_tie = np.array([1 + 2**-11 + 2**-40, -1 - 3 * 2**-11 + 2**-40, 1e300, 1e-300])
    with np.errstate(over="ignore"):
        assert_same(aw.asarray(just_above_a_tie).astype("float16"), just_above_a_tie.astype("float16"))


# Each takes another way through the kernel: whole vectors with a ragged end, an operand that repeats along them, steps,
# mixed types, and tiles that are transposed.
LARGE_MAPS = [
    ("float16", lambda xp, x: x.reshape(-1)[:-3] * 2),
    ("float32", lambda xp, x: xp.where(x[0, 0].astype("bool"), x, x[..., :1])),
    ("int8", lambda xp, x: x[:, ::-1, ::2] // x[:, :, 1::2]),
    ("int16", lambda xp, x: x.transpose(0, 2, 1).copy()),
    ("float64", lambda xp, x: x.transpose(2, 1, 0).copy()),
    ("float32", lambda xp, x: x.astype("float16")),
    ("uint8", lambda xp, x: x.reshape(-1)[1:] > 3),
    ("uint32", lambda xp, x: x - x[0]),
    ("float64", lambda xp, x: x / 3),
    ("bool", lambda xp, x: xp.full_like(x, 7, "float16")),
]


def test_large_elementwise_work(device):
    cases = Cases(device, seed=4)
    for dtype, work in LARGE_MAPS[: 4 if is_simulated(device) and not FULL else None]:
        values = cases.values((2 * large(device) // 7200, 75, 96), dtype)
        with np.errstate(all="ignore"):
            assert_same(work(aw, aw.asarray(values)), work(np, values), note=dtype)


def test_large_reductions(device):
    cases = Cases(device, seed=5)
    rows = large(device) // 100
    plans = [("sum", "float32", (rows * 400 + 3,), None), ("argmax", "float16", (rows * 8, 48), 0)]
    if FULL or not is_simulated(device):
        shapes = [
            ((rows * 400 + 1,), None),
            ((rows, 256), 1),
            ((rows, 256), 0),
            ((3, rows * 50), 1),
            ((rows * 50, 3), 0),
        ]
        shapes += [((rows * 50, 3), 1), ((8, rows, 24), 1)]
        names = [name for name in REDUCTIONS if name not in ("prod", "var", "std")]
        plans += [(cases.choice(names), cases.choice(TYPES), *shape) for shape in shapes * 3]
        plans += [("mean", "float32", (8, rows, 24), (0, 2))]
    for name, dtype, shape, axis in plans:
        values = cases.values(shape, dtype, edges=False)
        cases.compare_reduction(name, aw.asarray(values), values, axis)
    for name in ("argmin", "sum", "max"):  # on the simulator, two passes of the kernel for small arrays
        cases.reduction(name, (2, 7000), "float32", None)


def test_the_first_of_equal_values_and_the_first_nan_win(device):
    values = np.full((3, 5000), -np.inf, "float32")
    values[1, [4321, 700, 4999]] = 1
    values[2, [10, 3000, 2999]] = [9, np.nan, np.nan]
    assert aw.argmax(aw.asarray(values), axis=1).tolist() == [0, 700, 2999]
    assert aw.argmax(aw.asarray(values.T.copy()), axis=0).tolist() == [0, 700, 2999]
    assert aw.argmin(aw.asarray(values)).item() == 12999


def test_a_long_float32_sum_does_not_stall(cpu):
    assert aw.broadcast_to(aw.ones(1, "float32"), (2**24 + 2**20,)).sum().item() == 2**24 + 2**20


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ((9, 66, 24), (9, 24, 70), "float16"),  # the larger tiles, on the simulator
        ((150, 107), (107, 140), "float32"),  # the vendor's BLAS
        ((2, 1, 130, 128), (2, 128, 520), "float16"),
        ((9, 70, 11), (9, 11, 130), "float64"),  # the larger of its tiles, on the simulator
        ((3, 8300), (8300, 2), "float64"),  # in pieces
        ((1100, 70), (70,), "float64"),  # by teams of threads, in several turns on the simulator
        ((3000,), (3000,), "float32"),
        ((3, 0), (0, 4), "float32"),
    ],
)
def test_products_of_each_kind(any_warp, left, right, dtype):
    cases = Cases(any_warp, seed=6)
    cases.compare_product(*((aw.asarray(x), x) for x in (cases.values(shape, dtype, False) for shape in (left, right))))


def test_new_arrays(device):
    for arguments in [(5,), (2, 11, 3), (5, 0, -2), (3, 3), (0.5, 3), (1, 2, 0.125)]:
        assert_same(aw.arange(*arguments), np.arange(*arguments))
    assert_same(aw.arange(2**62, 2**62 + 3), np.arange(2**62, 2**62 + 3))
    assert_same(aw.arange(9, 2, -3, dtype="uint8"), np.uint8([9, 6, 3]))
    assert_same(aw.linspace(-1, 2, 7), np.linspace(-1, 2, 7))
    assert_same(aw.eye(3, 5, 1), np.eye(3, 5, 1))
    assert_same(aw.eye(3, k=-4, dtype=int), np.eye(3, k=-4, dtype=int))
    for dtype in TYPES:
        assert_same(aw.zeros((2, 3), dtype), np.zeros((2, 3), dtype))
        assert_same(aw.ones_like(aw.empty(3, dtype)), np.ones(3, dtype))
    for value in (True, -3, 2**63, -0.0, np.float16(0.1)):
        assert aw.full(2, value).get().tobytes() == np.full(2, value).tobytes()
    for data in (3, [[1.5, 2]], [True], [], np.arange(6, dtype=">i2")[::-2]):
        assert_same(aw.asarray(data), np.asarray(data).astype(np.asarray(data).dtype.name))
