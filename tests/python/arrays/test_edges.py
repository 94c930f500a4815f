"""At the edges of each type, every operation gives NumPy 2's type and value, or raises."""

import itertools
import operator
import random
import warnings

import numpy as np
import pytest

import anywarp as aw
from support.array_cases import (
    EXACT_BINARY,
    EXACT_UNARY,
    INTEGERS,
    REDUCTIONS,
    ROUNDED_BINARY,
    ROUNDED_UNARY,
    TYPES,
    assert_same,
)
from support.devices import FULL

pytestmark = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs the rules of NumPy 2.1")

PYTHON_NUMBERS = [False, True, 0, 1, 2, -1, 7, 200, -200, 70000, 2**31, 2**53 + 1, 2**63, -(2**63)]
PYTHON_NUMBERS += [0.5, 2.0, -0.0, 0.1, -2.5, 1e10, 1e300, 1e-300, float("inf"), float("nan")]
# NumPy leaves the sign of a zero result to the processor in these.
EITHER_ZERO = ("maximum", "minimum", "max", "min", "clip", "sum", "mean")


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, 0.1, 0.5, 1, 1.5, 2.5, 3, 255, 2048, limits.max, np.inf]
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    values = [least, least + 1, -7, -2, -1, 0, 1, 2, 7, 8, 31, 64, 2**24 + 1, 2**53, 2**53 + 1, most // 2 + 1, most]
    return np.array([value for value in values if least <= value <= most], dtype)


def agree(work, *operands, ulps=0, may_refuse=False, note=""):
    """work(library, *operands), with NumPy's arrays replaced by ours. What NumPy refuses, we must refuse."""
    note = (note, *(getattr(one, "dtype", one) if np.ndim(one) else repr(one) for one in operands))
    ours = [aw.asarray(one) if isinstance(one, np.ndarray) and one.ndim else one for one in operands]
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = np.asarray(work(np, *(one.copy() if isinstance(one, np.ndarray) else one for one in operands)))
    except (TypeError, ValueError, OverflowError, IndexError, ZeroDivisionError):
        with pytest.raises((TypeError, aw.InvalidArgumentError)):  # noqa: PT012
            work(aw, *ours)
            pytest.fail(f"NumPy refuses {note}")
        return
    try:
        result = work(aw, *ours)
    except aw.InvalidArgumentError as error:
        assert may_refuse, (note, error)  # noqa: PT017
        return
    values = result.get()
    if (values.dtype, values.shape, values.tobytes()) != (expected.dtype, expected.shape, expected.tobytes()):
        assert_same(result, expected, ulps=ulps, note=note)
        if expected.dtype.kind == "f" and note[0] not in EITHER_ZERO:
            zeros = (expected == 0) & (values == 0)
            np.testing.assert_array_equal(np.signbit(values[zeros]), np.signbit(expected[zeros]), err_msg=str(note))


def calling(name, **keywords):
    return lambda library, *operands: getattr(library, name)(*operands, **keywords)


def shuffled(first, second):
    """Every pair, always in the same order."""
    return random.Random(0).sample([*itertools.product(first, second)], len(first) * len(second))


def ulps_of(name):
    return 6 if name in ROUNDED_UNARY + ROUNDED_BINARY else 0


def test_functions_of_one_array(cpu):
    for name, dtype in itertools.product([*EXACT_UNARY, *ROUNDED_UNARY, "round", "reciprocal"], TYPES):
        refused = name == "reciprocal" and np.dtype(dtype).kind != "f"
        agree(calling(name), edges(dtype), ulps=ulps_of(name), may_refuse=refused, note=name)


@pytest.mark.parametrize("name", EXACT_BINARY + ROUNDED_BINARY)
def test_functions_of_two_operands_of_every_kind(cpu, name):
    rng = np.random.default_rng(0)
    check = {"ulps": ulps_of(name), "note": name}
    # By default a function gets every third case, and the next function the next third.
    share = slice(None) if FULL else slice((EXACT_BINARY + ROUNDED_BINARY).index(name) % 3, None, 3)
    for first, second in shuffled(TYPES, TYPES)[share]:
        x, y = edges(first), edges(second)
        agree(calling(name), x[:, None], y, **check)
        if name == "pow":
            agree(calling(name), x[:, None], y[y >= 0], **check)
        scalar = rng.choice(y[y != 0.5] if name == "pow" else y)  # NumPy's releases differ on (-inf) ** 0.5
        agree(calling(name), *(x, scalar if rng.random() < 0.7 else np.array(scalar))[:: rng.choice((1, -1))], **check)
    for dtype, number in shuffled(TYPES, PYTHON_NUMBERS)[share]:
        x = edges(dtype)
        if number == 2**63 and (dtype == "bool" or name.startswith("logical")):
            continue  # NumPy refuses to answer
        if name == "pow" and number == 0.5:
            x = x[x > 0]
        # A Python integer beyond the array's type may be refused.
        beyond = type(number) is int and np.dtype(dtype).kind != "f" and not int(x[0]) <= number <= int(x[-1])
        agree(calling(name), *(x, number)[:: rng.choice((1, -1))], may_refuse=beyond, **check)
        agree(calling(name), *(x[-1], number)[:: rng.choice((1, -1))], may_refuse=beyond, **check)


def test_operators_with_numpy_s_scalars(device):
    for work in (operator.add, operator.mul, operator.iadd, operator.lt, operator.truediv):
        for dtype, scalar in [
            ("uint8", np.int64(100)),
            ("int8", np.uint8(200)),
            ("int32", np.prod([2, 2])),
            ("float16", np.float32(0.1)),
            ("float32", np.float64(0.1)),
            ("float32", np.array(2**24 + 1)),
            ("bool", np.int8(3)),
        ]:
            agree(lambda _, *operands, work=work: work(*operands), edges(dtype), scalar, note=work)
    agree(lambda _, x: np.int16(300) - x, edges("uint8"))


def test_signed_and_unsigned_integers_are_compared_exactly(device):
    for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
        for dtype in ("int8", "int64"):
            agree(calling(name), edges(dtype)[:, None], edges("uint64"), note=name)
            agree(calling(name), edges("uint64"), edges(dtype)[:, None], note=name)
        agree(calling(name), edges("int64"), np.uint64(2**53), note=name)


def test_negative_powers_of_integers_are_refused(device):
    agree(calling("pow"), np.int32([2, 3]), np.int8([4, -1]))
    agree(calling("pow"), np.int32([2, 3]), np.int8([4, 0]))


def test_where_clip_and_assignment(cpu):
    def assign(_, x, value, key):
        x[key] = value
        return x

    rng = np.random.default_rng(1)
    for dtype, other in itertools.product(TYPES, TYPES):
        x = edges(dtype)
        scalar, number = rng.choice(edges(other)), PYTHON_NUMBERS[rng.integers(len(PYTHON_NUMBERS))]
        for value in (scalar, number):
            beyond = value is number and np.dtype(dtype).kind != "f"
            agree(calling("where"), x > 1, x, value, may_refuse=beyond, note="where")
            for bounds in ((value, None), (None, value), (value, 100)):
                agree(calling("clip"), x, *bounds, may_refuse=beyond, note="clip")
        for value in (np.dtype(other).type(3.75), True, 100, 2.75):
            for key in (0, slice(None), [1, 0], x > 1):
                agree(assign, x, value, key, note="assign")
            agree(calling("full"), 2, value, dtype, note="full")


def test_conversions(cpu):
    for source, target in itertools.product(TYPES, TYPES):
        x = edges(source)
        if x.dtype.kind == "f" and target in INTEGERS:  # NumPy leaves the others to the processor
            x = x[(x.astype(float) > np.iinfo(target).min - 1) & (x.astype(float) < np.iinfo(target).max + 1)]
        agree(lambda _, x, target=target: x.astype(target), x, note=target)
        agree(lambda library, a, b: library.concatenate([a, b]), edges(source), edges(target))


def test_floats_beyond_an_integer_type_give_numpy_s_values_on_x86(device):
    for source in ("float32", "float64"):
        x = aw.asarray([np.nan, np.inf, -1e30, 3e9, -300.5], source)
        assert x.astype("int64").tolist() == [-(2**63)] * 3 + [3_000_000_000, -300]
        assert x.astype("int32").tolist() == [-(2**31)] * 4 + [-300]
        assert x.astype("uint8").tolist() == [0, 0, 0, 0, 212]
        assert x.astype("uint64").tolist() == [2**63, 0, 2**63, 3_000_000_000, 2**64 - 300]


def test_reductions(cpu):
    for name, dtype in itertools.product(REDUCTIONS, TYPES):
        x = edges(dtype)
        pairs = np.stack(np.broadcast_arrays(x[:, None], x))
        if dtype != "float16" or name not in ("var", "std"):  # NumPy's own squares overflow there
            agree(calling(name, axis=0), pairs, ulps=4, note=name)
        agree(calling(name), x[:0], note=name)
    for name, dtype, wanted in itertools.product(("sum", "prod", "mean"), TYPES, TYPES):
        agree(calling(name, dtype=wanted), np.array([100, 90, 1]).astype(dtype), ulps=2, note=name)
    agree(calling("std", ddof=1, correction=2), np.float32([1, 2, 4]))
    agree(calling("var", ddof=np.int64(1)), np.float32([1, 2, 4]), ulps=4)


RANGES = [(7,), (-3,), (2, 11, 3), (9, 0, -2), (0.5, 4), (1, 2, 0.1), (-1, 1, 0.3), (-0.0, 3.0), (0.1, 0.2, 5)]
RANGES += [(1000.1, 1001, 0.01), (0, 1e-320, 1e10), (2**53, 2**53 + 4), (2**63 - 4, 2**63 - 1), (250, 260), (-2.5, 3)]
RANGES += [(np.int8(3), np.int8(9)), (np.float32(0.1), np.float32(2), np.float32(0.3)), (np.uint64(4),), (0, 2)]
SPACES = [(-10, 0, 7), (0, 1, 50), (5, -5, 13), (0.1, 0.7, 4), (3, 3, 3), (1, 2, 1), (1, 2, 0), (0, 5e-324, 4)]
SPACES += [(np.float32(0.1), 3, 9), (np.float16(1), np.float32(7), 8), (np.int8(-100), np.int8(100), 6), (0, 58, 30)]


def test_ranges(device):
    for dtype in (None, "float32", "int32") if device.id != "cpu" else (None, *TYPES):
        for ends in RANGES:
            # NumPy leaves floats beyond an integer type to the processor.
            if dtype not in INTEGERS or all(isinstance(end, int) or 0 <= end < 100 for end in ends):
                agree(calling("arange", dtype=dtype), *ends, note=dtype)
        for ends, endpoint in itertools.product(SPACES, (True, False)):
            if dtype not in INTEGERS or dtype.startswith("int") or min(ends) >= 0:
                agree(calling("linspace", dtype=dtype, endpoint=endpoint), *ends, note=dtype)


def test_random_ranges(device):
    rng = np.random.default_rng(2)
    for _ in range(200 if device.id == "cpu" else 10):
        start, stop, count = *np.round(rng.normal(0, 40, 2), rng.integers(3)).tolist(), int(rng.integers(2, 60))
        for dtype in ("float64", "float32", "int16"):
            agree(calling("linspace", dtype=dtype), start, stop, count)
            agree(calling("arange", dtype=dtype), start, stop, (stop - start) / count + 1e-3)


def test_take_reads_bools_as_integers(device):
    x = np.arange(10, 22).reshape(3, 4)
    for indices in ([True, False, True], np.array([[False], [True]]), True, 2, [], (1, -1), [0.5]):
        for axis in (None, 0, -1):
            agree(calling("take", axis=axis), x, indices, may_refuse=isinstance(indices, list) and indices == [0.5])


def test_the_last_value_of_a_repeated_index_wins(device):
    def assign(_, x, values, *key):
        x[key] = values
        return x

    rng = np.random.default_rng(3)
    count = 3000 if device.id.startswith("sim:") else 300_000
    agree(assign, np.zeros(50), np.arange(count), rng.integers(-50, 50, count))
    agree(assign, np.zeros(count, "int32"), np.arange(count), rng.integers(count, size=count))
    rows, columns = rng.integers(3, size=(40, 1)), rng.integers(4, size=30)
    agree(assign, np.zeros((3, 4, 5), "int8"), rng.integers(100, size=(40, 30, 5)), rows, columns)


def swap(x):
    x[0, 0], x[1, 1] = x[1, 1], x[0, 0]


def add_to_scalars(x):
    element, total = x[0, 1], x.max()
    kept = total
    element += 1
    total += 0.5
    x[0, 0], x[1, 0] = kept, element + total


def multiply_in_place(x):
    view = x[:, :2]
    view @= x[:, 2:]


def write_to_results(library, x):
    for result in (x[0, ::2].ravel(), library.take(x, 0, axis=0), library.squeeze(x[1:, 3:]), x[1, 2, ...]):
        result += 10


@pytest.mark.parametrize("change", [swap, add_to_scalars, multiply_in_place, write_to_results])
def test_the_same_results_are_views(cpu, change):
    def work(library, x):
        change(library, x) if change is write_to_results else change(x)
        return x

    agree(work, np.arange(8).reshape(2, 4))


def test_types_are_keys_as_numpy_s_are():
    for name in TYPES:
        ours = getattr(aw, name)
        assert ({np.dtype(name): 1}.get(ours), {ours: 1}.get(np.dtype(name))) == (1, 1)
        for other in (*TYPES, *map(np.dtype, TYPES), np.float32, float, int, bool, "f4", ">f4", "<i2", "complex64"):
            assert (ours == other, ours != other) == (np.dtype(name) == other, np.dtype(name) != other)
    assert {aw.bfloat16: 1}[aw.bfloat16] == 1
