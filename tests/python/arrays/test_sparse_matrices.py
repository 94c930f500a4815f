"""anywarp.sparse against the same matrices in dense form."""

import numpy as np
import pytest

import anywarp as aw
from anywarp import sparse
from anywarp.sparse.linalg import LinearOperator, cg
from support.devices import CARD, FULL, on_card
from support.kernel_sources import COMPILERS, reports_of

FORMATS = [sparse.coo_matrix, sparse.csr_matrix, sparse.csc_matrix]


def pair(kind, shape, count, seed=0):
    """In no order, with elements in one place, and with empty rows at both ends."""
    rng = np.random.default_rng(seed)
    row, col = rng.integers(1, shape[0] - 1, count), rng.integers(0, shape[1], count)
    data, dense = rng.integers(-9, 9, count).astype("f"), np.zeros(shape, "f")
    np.add.at(dense, (row, col), data)
    return kind((data, (row, col)), shape), dense


def assert_same(ours, expected):
    np.testing.assert_array_equal((ours.toarray() if sparse.issparse(ours) else ours).get(), expected, strict=True)


@pytest.mark.parametrize("count", [0, 60, 3000])
@pytest.mark.parametrize("place", ["cpu", "sim:gfx936", *["sim:gfx942"] * FULL, on_card(CARD)])
def test_products_with_dense_arrays(place, count):
    with aw.Device("cpu"):
        on_host, dense = pair(sparse.csr_matrix, (41, 130), count)
    a = sparse.csr_matrix(on_host, device=place)
    for shape in ((130,), (130, 3), (130, 40)):
        x = np.random.default_rng(1).integers(-9, 9, shape).astype("f")
        assert_same(a @ aw.asarray(x, order="F", device=place), dense @ x)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("place", ["cpu", *(["sim:gfx936"] if FULL else []), on_card(CARD)])
def test_arithmetic_conversions_and_indexing(place, kind):
    with aw.Device(place):
        (a, x), (b, y) = pair(kind, (7, 9), 40), pair(sparse.csr_matrix, (7, 9), 30, seed=1)
        mask = np.arange(7) % 3 == 1
        for ours, expected in [
            *((other(a), x) for other in FORMATS),
            (kind(aw.asarray(x)), x),
            (2 * a - b / 2, 2 * x - y / 2),
            (a + aw.asarray(y), x + y),
            (a * b.T, x @ y.T),
            (aw.asarray(y.T) @ a, y.T @ x),
            (a.multiply(b), x * y),
            (a.multiply(aw.asarray(y[3])), x * y[3]),
            (abs(a).power(2), x * x),
            ((a * 1j).conj(), (x * 1j).conj()),
            (a.sum(0), x.sum(0, keepdims=True)),
            (a.astype(bool).sum(1), (x != 0).sum(1, keepdims=True)),
            (a.diagonal(-2), x.diagonal(-2)),
            (a[5:0:-2, [8, 0, 0]], x[5:0:-2][:, [8, 0, 0]]),
            (a[aw.asarray(mask)], x[mask]),
            (a[3, -1], x[3, -1]),
            (sparse.hstack([a, b]), np.hstack([x, y])),
            (sparse.kron(a, b), np.kron(x, y)),
        ]:
            assert_same(ours, expected)
        a.sum_duplicates(), a.eliminate_zeros()
        assert a.nnz == a.count_nonzero() == np.count_nonzero(x)


def test_compressed_arrays_as_given(cpu):
    a = sparse.csc_matrix(([1.0, 2, 3, 4], [2, 0, 1, 1], [0, 2, 2, 4]))
    assert a.toarray().tolist() == [[2, 0, 0], [0, 0, 7], [1, 0, 0]]
    assert not a.has_sorted_indices
    a.sort_indices()
    assert (a.indices.tolist(), a.has_sorted_indices, a.has_canonical_format) == ([0, 2, 1, 1], True, False)
    assert a.T.data is a.data
    assert_same(sparse.eye(2, 3, 1), np.eye(2, 3, 1))


def test_conjugate_gradients(cpu):
    n = 60
    scale = 10 ** np.linspace(0, 2, n)
    a = sparse.diags([1j * np.ones(n - 1), 2.5 * scale, -1j * np.ones(n - 1)], [-1, 0, 1], format="coo")
    b, plain, helped = aw.arange(n), [], []
    x, info = cg(a, b, rtol=1e-10, callback=plain.append)
    np.testing.assert_allclose(x.get(), np.linalg.solve(a.toarray().get(), b.get()), rtol=1e-6)
    jacobi = LinearOperator((n, n), lambda v: v / aw.asarray(scale))
    assert (info, cg(a, b, rtol=1e-10, M=jacobi, callback=helped.append)[1]) == (0, 0)
    assert len(helped) < len(plain) / 2
    assert [cg(a, b, maxiter=3)[1], cg(a, b, x, maxiter=1)[1], cg(a, b * 0)[1], cg(a * np.nan, b)[1]] == [3, 0, 0, 1]


@pytest.mark.parametrize(("architecture", "simulator"), COMPILERS)
def test_real_compilers_take_the_kernel(architecture, simulator, monkeypatch):
    a = sparse.csr_matrix(sparse.eye(2, dtype="float32", device="cpu"), device=simulator)
    (report,) = reports_of(lambda: a @ [1j, 2], ["array_csr_product"], architecture, monkeypatch)
    assert report["spill_bytes"] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sparse.coo_matrix(([1], ([0], [5])), (2, 2)), "need a shape of"),
        (lambda: sparse.coo_matrix(([1], ([-1], [0]))), "negative"),
        (lambda: sparse.coo_matrix(([1], ([0.5], [0]))), "integers"),
        (lambda: sparse.csr_matrix(([1, 2], [0, 1], [0, 2, 1])), "never fall"),
        (lambda: sparse.csr_matrix(([1, 2], [0, 1], [0, 3])), "no more than 2"),
        (lambda: sparse.csr_matrix(([1], [4], [0, 1]), (1, 3)), "for a shape of"),
        (lambda: sparse.eye(2) @ aw.ones(3), "cannot be multiplied"),
        (lambda: sparse.eye(2) + sparse.eye(3), "differ"),
        (lambda: sparse.eye(2) + 1, "toarray"),
        (lambda: sparse.eye(2, format="lil"), "no sparse format"),
    ],
)
def test_refusals(cpu, call, message):
    with pytest.raises(aw.Error, match=message):
        call()
