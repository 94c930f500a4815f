"""anywarp.linalg against NumPy's."""

import numpy as np
import pytest

import anywarp as aw
from support.devices import CARD, FULL, on_card
from support.kernel_sources import COMPILERS, reports_of

PLACES = [("cpu", "f"), ("cpu", "D"), ("sim:gfx936", "D"), on_card(CARD, "f"), on_card(CARD, "D")]
PLACES += [("sim:sm_90", "f"), ("sim:sm_90", "F"), ("sim:gfx942", "D"), ("sim:gfx936", "d")] if FULL else []
each_place = pytest.mark.parametrize(("place", "dtype"), PLACES)


def random(shape, dtype, seed=0):
    x = np.random.default_rng(seed).normal(size=(2, *shape))
    return (x[0] + 1j * x[1] if dtype in "FD" else x[0]).astype(dtype)


def assert_close(ours, expected, digits_lost=3):
    if isinstance(expected, tuple):
        return [assert_close(*pair, digits_lost) for pair in zip(ours, expected, strict=True)]
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
    scale = np.finfo(expected.dtype).eps * 10**digits_lost * abs(expected).max(initial=0)
    return np.testing.assert_allclose(ours.get(), expected, rtol=0, atol=scale)


# A thread for each matrix, with a second block; a team for each; and panels that products join.
@pytest.mark.parametrize("shape", [(2, 150, 3, 3), (3, 11, 11), (70, 70)])
@each_place
def test_square_matrices(place, dtype, shape):
    a, n = random(shape, dtype), shape[-1]
    a += np.eye(n, dtype=dtype)[np.random.default_rng(1).permutation(n)] * (2 * n**0.5 + 3)  # so rows are exchanged
    b = random((2, *[1] * (len(shape) - 2), n, 5), dtype, 2)
    ours = aw.asarray(a, device=place)
    assert_close(aw.linalg.solve(ours, aw.asarray(b, device=place)), np.linalg.solve(a, b))
    assert_close(aw.linalg.inv(ours.mT), np.linalg.inv(a.swapaxes(-1, -2)))
    assert_close(aw.linalg.slogdet(ours), tuple(map(np.asarray, np.linalg.slogdet(a))))
    positive = a @ a.conj().swapaxes(-1, -2)
    junk_above = aw.asarray(np.where(np.tri(n, dtype=bool), positive, np.nan).astype(dtype), device=place)
    assert_close(aw.linalg.cholesky(junk_above), np.linalg.cholesky(positive))
    np.testing.assert_array_equal(ours.get(), a)


@pytest.mark.parametrize(
    ("shape", "mode"), [((40, 3, 4), "reduced"), ((2, 9, 4), "complete"), ((45, 35), "reduced"), ((5, 3), "raw")]
)
@each_place
def test_qr(place, dtype, shape, mode):
    a = random(shape, dtype) * np.finfo(dtype).max ** 0.75  # squares overflow
    a[..., 1:, 0] = 0  # the first reflector has nothing to do
    assert_close(aw.linalg.qr(aw.asarray(a, device=place), mode), tuple(np.linalg.qr(a, mode)))


@each_place
def test_a_faulty_matrix_is_an_error_or_spoils_only_its_own_result(place, dtype):
    a = aw.asarray([[[4, 2], [2, 2]], [[1, 2], [2, 4]]], dtype, device=place)
    for function in (aw.linalg.inv, aw.linalg.cholesky):
        with pytest.raises(aw.linalg.LinAlgError):
            function(a)
        with aw.linalg.checking(False):
            assert np.isfinite(function(a).get()).all((1, 2)).tolist() == [True, False]
    assert_close(aw.linalg.det(a), np.array([4, 0], dtype))


@each_place
def test_lapack_on_the_host_gives_arrays_on_the_device(place, dtype):
    a = random((2, 4, 4), dtype)
    ours = aw.asarray(a, device=place)
    assert_close(aw.linalg.eigh(ours, "U"), tuple(np.linalg.eigh(a, "U")))
    assert_close(aw.linalg.svd(ours), tuple(np.linalg.svd(a)))
    assert_close(aw.linalg.pinv(ours[:, :3]), np.linalg.pinv(a[:, :3]))
    solution, _, rank, _ = aw.linalg.lstsq(ours[0, :, :2], ours[1])
    assert_close(solution, np.linalg.lstsq(a[0, :, :2], a[1], rcond=None)[0])
    assert (int(rank), solution.device) == (2, ours.device)


def test_norms(cpu):
    a = random((3, 4, 4), "F")
    for order in (None, 0, 1, 2, -1, 3.5, np.inf, -np.inf):
        assert_close(aw.linalg.norm(aw.asarray(a), order, 1), np.linalg.norm(a, order, 1), 1)
    for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        assert_close(aw.linalg.norm(aw.asarray(a), order, (2, 0), True), np.linalg.norm(a, order, (2, 0), True), 1)
        assert_close(aw.linalg.cond(aw.asarray(a), order), np.linalg.cond(a, order).real)
    assert aw.linalg.norm(aw.full((4, 5, 5), 300, "float16")).item() == 3000  # the squares would overflow
    assert aw.linalg.norm(aw.asarray([3, 4], "uint8")).item() == 5
    assert aw.linalg.cond(aw.ones((2, 2)), 1).item() == np.inf


def test_what_is_built_on_the_others(cpu):
    a, v = random((4, 4), "d"), random((4,), "d")
    ours, chain = aw.asarray(a), [v, a[:, :2], a[:2], a]
    for n in (0, 1, 6, -3):
        assert_close(aw.linalg.matrix_power(ours, n), np.linalg.matrix_power(a, n))
    assert_close(aw.linalg.multi_dot(chain), np.linalg.multi_dot(chain))
    assert_close(aw.linalg.tensorinv(ours.reshape(2, 2, 4)), np.linalg.tensorinv(a.reshape(2, 2, 4)))
    assert_close(
        aw.linalg.tensorsolve(ours.reshape(2, 4, 2), v, (0, 2)), np.linalg.tensorsolve(a.reshape(2, 4, 2), v, (0, 2))
    )
    assert_close(aw.linalg.cholesky(ours @ ours.T, upper=True), np.linalg.cholesky(a @ a.T).T)
    assert aw.linalg.matrix_rank(aw.stack([ours, ours[:, :2] @ ours[:2]])).tolist() == [4, 2]
    assert_close(aw.linalg.eigvals(aw.eye(2)), np.ones(2, complex))
    assert aw.linalg.solve(aw.eye(3), aw.zeros((0, 3, 2))).shape == (0, 3, 2)


@pytest.mark.parametrize(("architecture", "simulator"), COMPILERS)
def test_real_compilers_take_the_kernels(architecture, simulator, monkeypatch):
    def work():
        a = aw.ones((2, 2), "complex128", device=simulator)
        with aw.linalg.checking(False):
            aw.linalg.inv(a), aw.linalg.cholesky(a), aw.linalg.qr(a, "raw")

    entries = ["array_lu_panel", "array_substitute", "array_cholesky_panel", "array_qr_panel"]
    assert [report["spill_bytes"] for report in reports_of(work, entries, architecture, monkeypatch)] == [0] * 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: aw.linalg.inv(x), "square"),
        (lambda x: aw.linalg.qr(x[0]), "two-dimensional"),
        (lambda x: aw.linalg.qr(x, "full"), "reduced"),
        (lambda x: aw.linalg.solve(x[:, :2], x[0]), "The shapes are"),
        (lambda x: aw.linalg.norm(x, 3), "for matrices"),
        (lambda x: aw.linalg.norm(x, "fro", 0), "for vectors"),
    ],
)
def test_refusals(cpu, call, message):
    with pytest.raises((aw.InvalidArgumentError, aw.linalg.LinAlgError), match=message):
        call(aw.ones((2, 3)))
