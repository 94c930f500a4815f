"""NumPy's functions: each expression gives the same with either library as `xp`, on seeded arrays."""

import io
import warnings

import numpy as np
import pytest

import anywarp as aw
from anywarp.arrays import rules
from support.array_cases import assert_same
from support.devices import FULL

pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.2.0", reason="needs the functions of NumPy 2.2"
)


def operands(seed):
    rng = np.random.default_rng(seed)
    made = {"t": rng.normal(size=(3, 4, 5)), "m": rng.normal(size=(5, 4)).T, "v": rng.normal(size=9)}
    made |= {"n": np.where(rng.random((4, 6)) < 0.3, np.nan, rng.normal(size=(4, 6))), "w": rng.random(9) + 0.5}
    made["n"][:, 0] = 1
    made |= {"i": rng.integers(0, 4, 9), "k": rng.integers(-5, 9, (4, 5)), "b": rng.random((4, 5)) < 0.5}
    return made | {"z": rng.normal(size=(4, 3)) + 1j * rng.normal(size=(4, 3))}


# Those after the blank line of a group need further kernels, so a simulator gets them only in the full tests.
EXPRESSIONS = {
    "views": """
        t.reshape(4, -1, order="F"); t[:, ::2].ravel("K"); xp.broadcast_to(m, (2, 4, 5)).ravel("K"); m.flatten("A")
        xp.moveaxis(t, (0, 1), (2, 0)); xp.rollaxis(t, 2); xp.rot90(t, 3, (1, 2)); xp.fliplr(m); xp.flipud(m); t.mT
        xp.atleast_3d(v, m, v[0]); xp.broadcast_arrays(m, t[:, :1]); xp.diagonal(t, -1, 2, 0); xp.unstack(t, axis=1)
        xp.array_split(v, 4); xp.hsplit(m, [1, 3]); xp.dsplit(t, 5); z.view("float64"); v.view("int16"); z.T.imag
        t.flat[7]; m.flat[3:11:2]; k.astype("int16").byteswap(); m.copy("F").strides; t.T.astype("f", "K").strides
        (m.flags.f_contiguous, m.flags["C"], xp.isfortran(m), xp.shares_memory(v[::2], v[1::2]), xp.size(t, 1))
    """,
    "making": """
        xp.array([v, w]); xp.array([[v[0], 2]], "float32"); xp.full((2, 3), 1j); xp.ones_like(m, "int8", shape=3)
        xp.eye(3, 4, -1, order="F"); xp.identity(2); xp.diag(v, 2); xp.diag(m); xp.diagflat(m[:2]); xp.tri(3, 5, 1)
        xp.tril(t, 1); xp.triu(v); xp.meshgrid(v, i, w, sparse=True); xp.meshgrid(v, w, indexing="ij"); xp.ix_(i, [1])
        xp.mgrid[0:3, -1:1:5j]; xp.ogrid[1:4, 0:2]; xp.indices((2, 3)); xp.r_[v, 0, 1:4]; xp.c_[v, w]; xp.hanning(6)
        xp.linspace(v, w, 4, axis=1); xp.logspace(0, 2, 5, base=3); xp.geomspace(-1, -99, 4)
        xp.linspace(0, 1, 3, retstep=True)
        xp.frombuffer(b"abcd", "uint8"); xp.fromfunction(lambda y, x: y - x, (2, 3)); xp.arange(3, dtype=complex)

        xp.vander(v, 4); xp.tril_indices(4, 1, 3); xp.triu_indices_from(m); xp.linspace(1j, 2, 4)
        xp.logspace(0, 1, 2, base=[2, 3]); xp.logspace(v[:3], 2, 4, base=m[:2, :1] ** 2, axis=-1)
    """,
    "joining": """
        xp.concatenate([m, k], 1); xp.hstack([v, i]); xp.vstack([v, w], dtype="float32"); xp.dstack([m, k])
        xp.column_stack([v, w]); xp.block([[m, m], [k, k]]); xp.append(m, v); xp.tile(m, (2, 1, 3)); xp.repeat(m, 2, 1)
        xp.roll(t, (1, -7), (0, 2)); xp.roll(m, 3); xp.resize(v, (4, 5)); xp.repeat(v, i); xp.delete(m, [1, -1], 1)
        xp.delete(v, slice(1, 6, 2)); xp.insert(v, [1, 1, 8], [5, 6, 7]); xp.insert(m, 2, v[:4], 1); xp.trim_zeros(i)
        [xp.pad(m, ((7, 1), (0, 11)), mode) for mode in ("constant", "edge", "wrap", "reflect", "symmetric", "mean")]
        [xp.pad(v[:3], (7, 4), mode, reflect_type="odd") for mode in ("reflect", "symmetric")]
        xp.pad(k, 2, "linear_ramp", end_values=(3, -4)); xp.pad(k, 1, "maximum", stat_length=2)
        xp.pad(k, (1, 2), constant_values=((1, 2), (3, 4)))
    """,
    "picking": """
        xp.nonzero(b); xp.argwhere(t > 1); xp.flatnonzero(i); xp.take(t, i, 2); xp.take(v, k, mode="clip"); t[:, b]
        xp.take_along_axis(m, k % 4, 0); xp.compress(b[0], m, 1); xp.extract(b, k); xp.choose(i % 2, [v, w]); m[True]
        xp.select([v > 1, v < 0], [w, 7], -1); xp.unravel_index(i * 5, (4, 5), "F"); t[i % 3, ..., i]; m[i[0]]
        xp.ravel_multi_index((i, i + 3), (3, 4), ("clip", "wrap")); xp.piecewise(v, [v < 0], [abs, 5])
        (xp.put(m, i * 3, v), m); (xp.place(m, b, v), m); (xp.putmask(m, b, v), m); (xp.fill_diagonal(m, v[:2]), m)
        (xp.put_along_axis(m, k[:1] % 4, 8, 0), m); (xp.copyto(m, k, where=b), m); (m.__setitem__(b[:, 0], v[:5]), m)
    """,
    "reducing": """
        xp.sum(m, 0, initial=2, where=b); xp.max(m, 1, initial=0.5); xp.mean(t, (0, 2), keepdims=True); xp.ptp(k, 0)
        xp.var(m, 1, where=b | (k > 0), ddof=0); xp.count_nonzero(k, 1); xp.cumsum(k, 1); xp.average(m, 1, w[:5], True)
        xp.nansum(n, 0); xp.nanmean(n, 1); xp.nanstd(n, 1); xp.nanargmax(n, 1); xp.median(t, (0, 1)); xp.nanmedian(n, 1)
        xp.nanmean(n, 0, where=[[True], [False], [True], [True]])
        xp.percentile(t, [[5, 50]], 1, keepdims=True); xp.nanquantile(n, [0.2, 1], 1); xp.quantile(n, 0.5, 1)
        [xp.quantile(v, [0, 0.25, 1 / 3, 0.5, 0.9], method=method) for method in METHODS]
        xp.cov(m, k, ddof=0); xp.cov(v, fweights=i + 1, aweights=w); xp.corrcoef(m, rowvar=False)
        xp.add(m, k, out=xp.ones((4, 5), "float32"), where=b); xp.subtract.outer(v, i); xp.add(i, 1, dtype="float32")

        xp.std(z, 0); xp.argmax(z, 0); z.prod(); xp.cumprod(v); xp.nanmax(n, 1); xp.nancumsum(n, 0); xp.cov(z)
        xp.cumulative_sum(m, axis=1, include_initial=True); xp.subtract.reduce(m, 1, initial=3)
        xp.add.reduceat(t, [0, 2, 1, 3], 1); xp.logaddexp.accumulate(v); xp.bitwise_and.reduce(k[:0], 0)
        xp.nanvar(n, 0, ddof=3); xp.nanstd(n, 1, None, None, 5, True); xp.nanvar(n, ddof=99)
    """,
    "sorting": """
        xp.sort(m, None); xp.lexsort((v, i)); xp.searchsorted(xp.sort(v), m, "right"); xp.partition(v, 3)[3]
        xp.unique(k, True, True, True); xp.unique(k % 2, True, True, True, axis=1); xp.unique(n); xp.unique_all(i)
        xp.isin(k, i, invert=True); xp.union1d(k, i); xp.intersect1d(k, i, return_indices=True); xp.setxor1d(k, i)
        xp.setdiff1d(k, i); xp.bincount(i, minlength=6); xp.digitize(v, -xp.sort(-w)); xp.histogram(t, 4, density=True)

        xp.bincount(xp.tile(i, 40), xp.tile(w, 40)); xp.histogram(v, [-1, 0, 2], weights=i); xp.sort_complex(z)
        xp.histogramdd(t.reshape(-1, 3), (2, 3, 2), density=True); xp.histogram2d(v, w, 3, [(-1, 1), (0, 2)])
    """,
    "products": """
        xp.dot(t, m.T); xp.dot(m, t.mT); xp.inner(m, t); xp.outer(v, i); xp.vdot(v, w); xp.kron(m, v); xp.vecdot(t, m)
        xp.tensordot(t, m, ([2, 1], [1, 0])); xp.cross(m[:, :3], v[:3]); xp.trace(t, 1, 1, 2); xp.matvec(t, v[:5])
        xp.einsum("bij,kj->bik", t, m); xp.einsum("ii->i", m[:, :4]); xp.einsum("...j,j", t, v[:5])
        xp.einsum("i,i", i, i)
        xp.einsum("ab,cb,dcb,a", m, k, t, v[:4]); xp.einsum(t, [0, 1, 2], m[:1], [1, 2], [2]); z.T @ z; m.T @ z[:, 0]
        xp.tensordot(t, m, AXES)
    """,
    "mathematics": """
        xp.diff(t, 2, 1, prepend=0); xp.ediff1d(k, [9], 7); xp.gradient(m, 2.0); xp.trapezoid(m, xp.sort(v)[:5])
        xp.gradient(v, xp.sort(w), edge_order=2); xp.interp(m, xp.sort(v), w, 7); xp.interp(m, v, w, period=2)
        [xp.convolve(v[:4], w, mode) for mode in MODES]; [xp.correlate(v[:4], w, mode) for mode in MODES]
        xp.round(m, 2); xp.round(k * 7, -1); xp.sinc(k); xp.nan_to_num(n / k[:, :1])
        xp.isclose(n, n + 1e-9, equal_nan=True)
        xp.array_equal(m, m.copy()); xp.isposinf(m / 0); xp.packbits(b, 1); xp.polyval(v, m); xp.polymul(v, w[:3])
        xp.unpackbits(k.astype("uint8"), 0, -3, "little"); xp.apply_along_axis(lambda line: line[:2] * 2, 1, t)

        xp.unwrap(t * 4, axis=1); xp.angle(z, True); xp.round(z, 1); xp.correlate(z[0], z[:, 0], "same"); xp.i0(m * 9)
        xp.clip(z, -1, 1); xp.real_if_close(z * 0 + 1); z.astype(bool); xp.where(b[:, :3], z, 2); xp.polyder(v, 2)
        xp.polymul([0, 1], [0, 0, 1, 2]); xp.polymul([0, 0], w[:2])
    """,
}
CONSTANTS = {
    "AXES": np.array([[1, 2], [0, 1]]),
    "MODES": ("full", "same", "valid"),
    "METHODS": [
        "linear",
        "lower",
        "higher",
        "nearest",
        "midpoint",
        "inverted_cdf",
        "averaged_inverted_cdf",
        "closest_observation",
        "hazen",
        "weibull",
        "interpolated_inverted_cdf",
        "median_unbiased",
        "normal_unbiased",
    ],
}


def assert_alike(ours, theirs, note):
    if isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), note
        for mine, expected in zip(ours, theirs, strict=True):
            assert_alike(mine, expected, note)
    elif isinstance(ours, aw.Array):
        assert_same(ours, theirs, ulps=200, absolute=1e-13, note=note)
    else:
        assert not isinstance(theirs, np.ndarray), note
        assert ours == theirs, note


@pytest.mark.parametrize("group", EXPRESSIONS)
def test_each_gives_numpy_s_result(one_device, group):
    is_brief = one_device.id.startswith("sim:") and not FULL
    text = EXPRESSIONS[group].split("\n\n")[0] if is_brief else EXPRESSIONS[group]
    for seed in range(1 if is_brief else 3):
        for expression in filter(None, map(str.strip, text.replace(";", "\n").splitlines())):
            ours = {name: aw.asarray(values, order="K") for name, values in operands(seed).items()}
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)
                expected = eval(expression, {"xp": np, **CONSTANTS, **operands(seed)})
            assert_alike(eval(expression, {"xp": aw.arrays, **CONSTANTS, **ours}), expected, (seed, expression))


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("xp.concatenate([m, v])", ValueError),
        ("xp.moveaxis(t, 3, 0)", rules.AxisError),
        ("xp.take(v, [9])", IndexError),
        ("xp.take(v, v)", TypeError),
        ("xp.repeat(v, -i - 1)", ValueError),
        ("xp.bincount(k[0] - 9)", ValueError),
        ("xp.bincount(v)", TypeError),
        ("xp.einsum('ij,jk', m, m)", ValueError),
        ("xp.einsum('ii', m)", ValueError),
        ("xp.quantile(v, 2)", ValueError),
        ("xp.pad(v, -1)", ValueError),
        ("xp.nanargmax(n * xp.nan)", ValueError),
        ("xp.choose(i + 2, [v, w])", ValueError),
        ("xp.unravel_index(i + 4, (2, 2))", ValueError),
        ("xp.copyto(k, m)", TypeError),
        ("xp.maximum.reduce(v[:0])", ValueError),
        ("xp.subtract.reduce(m, None)", ValueError),
        ("xp.add.reduceat(v, [9])", IndexError),
        ("z // z", TypeError),
        ("m.view('int8')", ValueError),
        ("xp.broadcast_to(v, (2, 9)).sort()", ValueError),
    ],
)
def test_what_numpy_refuses_is_refused(cpu, expression, error):
    with pytest.raises(error):
        eval(expression, {"xp": np, **operands(0)})
    with pytest.raises(error) as refused:
        eval(expression, {"xp": aw.arrays, **{name: aw.asarray(one, order="K") for name, one in operands(0).items()}})
    assert isinstance(refused.value, aw.Error)


def test_pad_takes_widths_by_axis(cpu):
    assert_same(aw.pad(aw.ones((1, 2, 1)), {-1: (0, 2), 0: 1}), np.pad(np.ones((1, 2, 1)), [(1, 1), (0, 0), (0, 2)]))


def test_files_keep_values_and_types(cpu):
    z, file = aw.asarray(operands(0)["z"]), io.BytesIO()
    aw.savez(file, z=z.T)
    file.seek(0)
    with aw.load(file) as archive:
        assert_same(archive["z"], z.get().T)
