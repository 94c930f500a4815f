"""The kernels that Python launches, each on its every path, against NumPy."""

import numpy as np
import pytest

import anywarp as aw
from anywarp.arrays import launching, mapping
from support.amd_emulator import ROCM
from support.array_cases import COMPLEX, TYPES, Cases, assert_same, to_bfloat16
from support.devices import FULL
from support.kernel_sources import COMPILERS

pytestmark = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs the rules of NumPy 2.1")


def is_thorough(device):
    """A simulator compiles each kernel with g++, so by default it gets one case of each kind."""
    return FULL or not device.id.startswith("sim:")


# A line in one tile, in several, and in several pieces; many short lines; columns in one piece and in several.
SCANS = [((1,), 0), ((7,), 0), ((300,), 0), ((70, 4500), 1), ((21_001,), 0), ((301, 37), 1), ((50, 3), 1)]
SCANS += [((9, 130), 0), ((3, 700, 5), 1), ((0, 4), 0)]


def test_scans(one_device):
    cases = Cases(one_device, seed=1)
    plans = [("add", "int32")]
    if is_thorough(one_device):
        plans += [("add", "bool"), ("multiply", "uint8"), ("maximum", "float16"), ("bitwise_xor", "int16")]
        plans += [("minimum", "complex128"), ("subtract", "int64"), ("logical_and", "float32")]
    for name, dtype in plans:
        for shape, axis in SCANS:
            ours, theirs = cases.pair(shape, dtype, edges=dtype != "complex128")
            expected = getattr(np, name).accumulate(theirs, axis)
            assert_same(getattr(aw, name).accumulate(ours, axis), expected, note=(name, dtype, shape))


def test_a_scan_of_float16_is_summed_in_float32(one_device):
    assert aw.cumsum(aw.ones(5000, "float16"))[-1].item() == 5000


def test_reductions_by_a_snippet(one_device):
    cases = Cases(one_device, seed=2)
    plans = [("add", "complex64")]
    if is_thorough(one_device):
        plans += [("fmax", "float32"), ("gcd", "int32"), ("bitwise_or", "uint8"), ("maximum", "complex128")]
    for name, dtype in plans:
        for shape, axis in [*SCANS[:-1], ((4, 5, 300), (0, 2)), ((6, 7), None), ((2,) * 10, (1, 4))]:
            values = cases.values(shape, dtype, edges=dtype == "float32")
            values = np.round(values) if dtype.startswith("complex") else values  # so that sums are exact
            expected = getattr(np, name).reduce(abs(values) if name == "gcd" else values, axis)
            result = getattr(aw, name).reduce(aw.asarray(abs(values) if name == "gcd" else values), axis)
            assert_same(result, expected, note=(name, dtype, shape))


def test_large_variances_take_one_pass_after_the_mean(one_device):
    cases, rows = Cases(one_device, seed=11), 4 if one_device.id.startswith("sim:") else 70
    for dtype in ["float32", "complex64", "int16"] if is_thorough(one_device) else ["float32"]:
        values = cases.values((rows, 9, 500), dtype, edges=False) + 100
        for axis in (None, 1, 2, (0, 2)):
            expected = np.var(values.astype(np.promote_types(dtype, float)), axis, keepdims=True)
            result = aw.var(aw.asarray(values), axis, keepdims=True)
            assert_same(result, expected.astype(values.var().dtype), ulps=1000, note=(dtype, axis))


def test_sorts_are_stable_and_put_nans_last(one_device):
    cases = Cases(one_device, seed=3)
    longest = 9000 if one_device.id.startswith("sim:") else 3_000_001
    for dtype in [*TYPES, *COMPLEX] if is_thorough(one_device) else ["float32"]:
        shapes = [((1,), 0), ((5, 300), 1), ((33, 70), 0), ((2048,), 0), ((2, 2049), 1), ((0, 3), 1)]
        for shape, axis in shapes + [((longest,), 0)] * (dtype in ("float32", "uint8") and not one_device.is_host):
            ours, theirs = cases.pair(shape, dtype)
            assert_same(aw.argsort(ours, axis), np.argsort(theirs, axis, kind="stable"), note=(dtype, shape))
            assert_same(aw.sort(ours, axis), np.sort(theirs, axis), note=(dtype, shape))
    ties = aw.asarray([1, 0, -0.0, 1, np.nan, -np.nan], "float32")
    assert aw.argsort(ties, descending=True).tolist() == [4, 5, 0, 3, 1, 2]
    assert np.signbit(aw.sort(ties, stable=True).get()).tolist()[:2] == [False, True]


def test_a_piece_of_the_radix_sort_may_have_many_tiles():
    values = np.random.default_rng(4).integers(-128, 128, (50, 8300), "int8")
    assert_same(aw.sort(aw.asarray(values, device="sim:gfx936")), np.sort(values))


def test_the_radix_sort_needs_no_ballots(run_alone):
    run_alone(
        "values = np.random.default_rng(5).integers(-128, 128, 5000, 'int8')\n"
        "assert 'ballot' not in aw.arrays.launching.target_of(aw.current_device()).fast_paths\n"
        "assert (aw.argsort(aw.asarray(values)).get() == values.argsort(kind='stable')).all()",
        device="sim:sm_90",
        ANYWARP_DISABLE="ballot",
    )


def test_at_applies_every_occurrence(one_device):
    cases = Cases(one_device, seed=6)
    plans = [("add", "float32"), ("maximum", "int8")]
    if is_thorough(one_device):
        plans += [("add", dtype) for dtype in ("float16", "int64", "float64", "complex128", "bool")]
        plans += [("multiply", "complex64"), ("minimum", "complex128"), ("bitwise_xor", "uint64")]
    for name, dtype in plans:
        key = (slice(None), cases.rng.integers(-7, 7, 12))
        table, values = (np.round(cases.values(shape, "float64", False)).astype(dtype) for shape in ((3, 7), (3, 12)))
        ours = aw.asarray(table)
        getattr(aw, name).at(ours, (key[0], aw.asarray(key[1])), aw.asarray(values))
        getattr(np, name).at(table, key, values)
        assert_same(ours, table, note=(name, dtype))


def test_large_gathers_of_rows(one_device):
    cases, count = Cases(one_device, seed=12), 300 if one_device.id.startswith("sim:") else 9000
    values, places = cases.values((7, 72), "int16"), cases.rng.integers(-7, 7, count)
    for columns in (slice(4, 68), slice(1, 65)):  # only the first lie in whole words
        assert_same(aw.asarray(values)[aw.asarray(places), columns], values[places, columns])


def test_gathers_and_scatters_do_not_wait():
    """The simulator runs a stream only when something waits for it, so a wait would show as fresh data."""
    with aw.Device("sim:gfx936") as device:
        witness, x, places = aw.asarray([0]), aw.asarray([3, 1, 2], "float32"), aw.asarray([2, 0, 2])
        device.synchronize()
        with aw.Stream() as other:
            witness += 1
            x[places] = aw.sort(x[places])
            aw.add.at(x, places, x)
            totals = aw.cumsum(aw.argsort(x).astype("int32"))
        assert witness.tolist() == [0]
        other.synchronize()
        assert (witness.tolist(), x.tolist(), totals.tolist()) == ([1], [3, 1, 8], [1, 1, 3])


def test_a_bad_index_on_a_card_is_reported_at_the_next_wait():
    with aw.Device("sim:gfx936") as device:
        x, places = aw.asarray([5, 6, 7], "float32"), aw.asarray([1, 3])
        picked = x[places]
        with pytest.raises(IndexError, match="index 3 is out of range for an axis of 3"):
            picked.get()
        assert picked.tolist() == [6, 0]
        x[-places - 1] = 9
        with pytest.raises(IndexError, match="index -4 is out of range"):
            device.synchronize()
        assert x.tolist() == [5, 9, 7]
        with pytest.raises(IndexError, match="index 3 is out of range"):
            x[[1, 3]] = 0  # indices from the host are checked at once
        with pytest.raises(IndexError, match="index 3 is out of range"):
            aw.put(x, places, 0, mode="raise")
        assert (x.tolist(), aw.take(x, places, mode="wrap").tolist()) == ([5, 9, 7], [9, 5])


UNARY = ["absolute", "sign", "sqrt", "exp", "log", "tanh", "arcsin", "arctanh"]
MORE_UNARY = [
    "negative",
    "square",
    "reciprocal",
    "conjugate",
    "rint",
    "exp2",
    "expm1",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "arccos",
    "arctan",
    "arcsinh",
    "arccosh",
    "isnan",
    "isinf",
    "isfinite",
    "logical_not",
]
BINARY = ["divide", "power"]
MORE_BINARY = ["add", "subtract", "multiply", "maximum", "fmin", "less", "greater_equal", "not_equal", "logical_xor"]


def test_complex_functions(one_device):
    thorough = is_thorough(one_device)
    parts = [0, -0.0, 1e-5, 0.3, -0.6, 1, -1, 2.5, -7, 30]
    for dtype in COMPLEX if thorough else COMPLEX[:1]:
        grid = np.array([complex(re, im) for re in parts for im in parts], dtype)
        specials = np.array(
            [complex(re, im) for re in (0, 2, 30, np.inf, -np.inf, np.nan) for im in (0, -2, np.inf, np.nan)], dtype
        )
        for name in UNARY + MORE_UNARY * thorough:
            has_rules = name not in ("expm1", "exp2", "log1p", "square", "reciprocal")  # C99's, for infinities
            compare_complex(name, np.concatenate([grid, specials]) if has_rules else grid)
        for name in BINARY + MORE_BINARY * thorough:
            compare_complex(name, grid[:, None], np.array([1, 2, -3, 0.5, 1 + 1j, -0.3j, 2.5 - 7j], dtype))


def compare_complex(name, *operands):
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*operands)
    result = getattr(aw, name)(*map(aw.asarray, operands)).get()
    assert result.dtype == expected.dtype, name
    eps = np.finfo(operands[0].dtype).eps
    finite = np.isfinite(expected)
    slack = {"rtol": (200 if name in ("power", "exp2") else 20) * eps, "atol": 2 * eps * (name in ("log1p", "expm1"))}
    np.testing.assert_allclose(result[finite] + 0, expected[finite] + 0, **slack, err_msg=name)
    assert not np.isfinite(result[~finite]).any(), name
    if name.startswith("arc") or name == "tanh":  # C99 says which part is a NaN
        for part in (np.real, np.imag):
            np.testing.assert_array_equal(np.isnan(part(result)), np.isnan(part(expected)), err_msg=name)


SNIPPETS = ["nextafter", "frexp", "divmod"]
MORE_SNIPPETS = [
    "fmod",
    "fmax",
    "fmin",
    "heaviside",
    "signbit",
    "modf",
    "cbrt",
    "deg2rad",
    "rad2deg",
    "logaddexp",
    "logaddexp2",
    "float_power",
    "fabs",
    "rint",
    "reciprocal",
    "conjugate",
    "gcd",
    "lcm",
    "bitwise_count",
    "ldexp",
]


def test_real_functions_from_snippets(one_device):
    cases, thorough = Cases(one_device, seed=7), is_thorough(one_device)
    for name in SNIPPETS + MORE_SNIPPETS * thorough:
        for dtype in ("float16", "float32", "float64", "int8", "uint64") if thorough else ("float16",):
            function = getattr(np, name)
            operands = [cases.values(200, dtype, edges=name != "lcm") for _ in range(function.nin)]
            if dtype.startswith("float"):
                operands[0][:4] = np.finfo(dtype).smallest_subnormal * np.array([1, -1, 5, 300], dtype)
            if name == "ldexp":
                operands[1] = cases.rng.choice([0, 1, -3, 17, -140, 200, -1070, 2**20], 200)
            if name == "reciprocal" and not dtype.startswith("float"):
                operands[0][operands[0] == 0] = 1  # NumPy leaves that to the processor
            try:
                with np.errstate(all="ignore"):
                    expected = function(*operands)
            except TypeError:
                with pytest.raises(TypeError):
                    getattr(aw, name)(*map(aw.asarray, operands))
                continue
            result = getattr(aw, name)(*map(aw.asarray, operands))
            ulps = 6 * (name in ("cbrt", "deg2rad", "rad2deg", "logaddexp", "logaddexp2", "float_power"))
            slack = 1e-3 * (dtype in ("float16", "int8")) + 1e-6 * (dtype == "float32") + 1e-15
            for ours, theirs in zip(result, expected, strict=True) if function.nout > 1 else [(result, expected)]:
                assert_same(ours, theirs, ulps=ulps, absolute=slack * name.startswith("log"), note=(name, dtype))


def test_a_ufunc_of_one_s_own(one_device):
    gap = aw.ufunc(
        "gap",
        "ee->e ff->f",
        "out0 = twice(m::abs(in0 - in1))",
        preamble="AW_DEVICE float twice(float x) { return 2 * x; }",
    )
    values = to_bfloat16(np.random.default_rng(8).normal(size=(3, 7000)))
    x = aw.asarray(values)
    gap(x[:, 1:], x[:, :-1], out=x[:, :-1])  # large on a simulator, and the operands overlap
    assert_same(x[:, :-1], 2 * abs(np.diff(values)))
    narrow = gap(aw.asarray(values[0, :9], "bfloat16"), 0.1)
    assert narrow.dtype is aw.bfloat16
    np.testing.assert_array_equal(narrow.get(), to_bfloat16(2 * abs(values[0, :9] - to_bfloat16(0.1))))
    with pytest.raises(TypeError, match="gap does not take float64"):
        gap(aw.ones(2), 1)


def test_bfloat16_keeps_its_type(one_device):
    values = to_bfloat16(np.random.default_rng(10).normal(size=(3, 40)))
    x = aw.asarray(values, "bfloat16")
    works = [lambda xp, x: xp.sort(x), lambda xp, x: x[[2, 0]], lambda xp, x: xp.concatenate([x, x.T.T])]
    if is_thorough(one_device):
        works += [lambda xp, x: xp.fmax(x, 0.5), lambda xp, x: x.cumsum(1), lambda xp, x: xp.tril(x)]
        works += [lambda xp, x: x.var(1), lambda xp, x: xp.median(x, 0), lambda xp, x: xp.einsum("ij,kj", x, x)]
    for work in works:
        result = work(aw, x)
        assert result.dtype is aw.bfloat16
        np.testing.assert_allclose(result.get(), work(np, values), rtol=2**-8, atol=1e-6)


def test_arrays_of_many_axes(one_device):
    values = np.random.default_rng(9).integers(9, size=(2,) * 11).astype("float32")
    order = [3, 9, 0, 5, 10, 1, 7, 2, 8, 4, 6]
    for work in (
        lambda x: x + x.transpose(order),
        lambda x: x.transpose(order).copy(),
        lambda x: x.transpose(order).argmax(4),
        lambda x: x @ x.transpose(order),
    ):
        assert_same(work(aw.asarray(values)), work(values))


@pytest.mark.parametrize(("architecture", "simulator"), COMPILERS)
def test_the_vendors_compilers_take_them_without_spills(architecture, simulator, monkeypatch):
    monkeypatch.setenv("ANYWARP_AMD_ROOT", ROCM or "")
    sources = {}

    def noted(source, device):
        sources.setdefault(source.entry if not FULL else source, source)
        return load(source, device)

    load = launching.loaded
    monkeypatch.setattr(launching, "loaded", noted)
    monkeypatch.setattr(mapping, "loaded", noted)
    mapping._plan.cache_clear()
    with aw.Device(simulator):
        x = aw.zeros((2, 2049), "float32")
        aw.power(*[x.astype("complex64")] * 2)
        aw.argsort(x), aw.argsort(x[:, :9]), aw.cumsum(x.astype("int32"), 0), aw.add.at(x, [0], x[:1])
    assert len({source.entry for source in sources.values()}) == 6
    for source in sources.values():
        assert not source.compile_for(architecture)["spill_bytes"], source.entry
