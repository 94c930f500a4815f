"""Arrays as Python objects, and what they refuse."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import anywarp as aw


def test_attributes_and_conversions(cpu):
    x = aw.arange(6, dtype="int16").reshape(2, 3)[:, ::-1]
    assert (x.shape, x.strides, x.ndim, x.size, x.nbytes, len(x)) == ((2, 3), (6, -2), 2, 6, 12, 2)
    assert x.dtype is aw.int16 and x.dtype == "int16" and x.dtype == np.int16 and np.dtype(x.dtype) == "int16"  # noqa: PT018
    assert repr(x) == "Array([[2, 1, 0],\n       [5, 4, 3]], dtype=int16, device='cpu')"
    assert [row.tolist() for row in x] == np.asarray(x).tolist() == [[2, 1, 0], [5, 4, 3]]
    assert (int(x[0, 0]), float(x[1, 0]), bool(x[0, 2]), "abc"[x[0, 1]], f"{x.mean():.1f}") == (2, 5, False, "b", "2.5")
    assert (4 in x, 7 in x, None in [x]) == (True, False, False)
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), aw.array(x)):
        twin += 1
        assert (twin - x).tolist() == [[1] * 3] * 2


def test_results_are_row_major(cpu):
    x = aw.ones((3, 2)).T
    assert [one.strides for one in (x + x, 1 - x, x[0] * x, aw.exp(x), x[0, ::-1] + 1)] == [(24, 8)] * 4 + [(8,)]


def test_python_s_numbers_take_the_type_of_arrays(cpu):
    x = aw.asarray([1, 200], "uint8")
    assert ((x + 100).tolist(), (3 - x).tolist(), (np.int64(2) * x).dtype) == ([101, 44], [2, 59], aw.int64)
    assert ((x < 300).tolist(), (x == -56).tolist(), (-1 < x).tolist()) == ([True] * 2, [False] * 2, [True] * 2)  # noqa: SIM300
    assert (x / 1000).tolist() == [0.001, 0.2]
    assert aw.sqrt(4.0).item() == 2


def test_results_go_to_out(cpu):
    x, wide = aw.asarray([100, 1], "int8"), aw.zeros((2, 2), "float32")
    assert aw.add(x, x, out=wide) is wide
    assert wide.tolist() == [[-56, 2]] * 2
    assert aw.asnumpy([1, 2], out=(host := np.zeros(2))) is host
    assert host.tolist() == [1, 2]
    wide[wide < 0] = 7
    assert wide.tolist() == [[7, 2]] * 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x + x.T, ValueError, r"\[2, 3\] and \[3, 2\] do not broadcast"),
        (lambda x: x + 2**40, ValueError, "1099511627776 is out of range for int32"),
        (lambda x: x + 2**70, ValueError, "more than 64 bits"),
        (lambda x: x + np.ones(3), TypeError, "anywarp.asarray"),
        (lambda x: np.ones(3) + x, TypeError, "anywarp.asarray"),
        (lambda x: x // 1j, TypeError, "does not take"),
        (lambda x: x**-1, ValueError, "negative integer powers"),
        (lambda x: x.__imatmul__(x.T), ValueError, "cannot hold"),
        (lambda x: x.__iadd__(0.5), ValueError, "cannot hold"),
        (lambda x: x[0].__iadd__(x), ValueError, "`out` has"),
        (lambda x: aw.add(x), ValueError, "takes 2 operands"),
        (lambda x: aw.add(x, x, order="R"), ValueError, "order must be"),
        (lambda x: aw.concat([x], out=x.get()), TypeError, "`out` must be an array"),
        (lambda x: aw.dot(x, x.T, out=[0]), TypeError, "`out` must be an array"),
        (lambda x: aw.put(x.get(), [0], 1), TypeError, "`a` must be an array"),
        (lambda x: aw.fill_diagonal(x.get(), 1), TypeError, "`a` must be an array"),
        (lambda x: setattr(x.flags, "writeable", False), AttributeError, "cannot be set"),
        (lambda x: x @ x, ValueError, "Cannot multiply"),
        (lambda x: x.sum(2), ValueError, "no axis 2"),
        (lambda x: x.sum((0, -2)), ValueError, "twice"),
        (lambda x: x.reshape(4, -1), ValueError, "cannot take the shape"),
        (lambda x: x.T.reshape(6, copy=False), ValueError, "has no view"),
        (lambda x: x.transpose(0, 0), ValueError, "no order"),
        (lambda x: x[2], IndexError, "index 2 is out of bounds"),
        (lambda x: x[:, [0, -4]], IndexError, "index -4 is out of range"),
        (lambda x: x.__setitem__([0, 2], 9), IndexError, "index 2 is out of range"),
        (lambda x: x.__setitem__(0, [1, 2]), ValueError, "does not broadcast"),
        (lambda x: x[0, 0, 0], IndexError, "too many indices"),
        (lambda x: x[0.5], IndexError, "no index"),
        (lambda x: x[[0.5]], IndexError, "integers are needed"),
        (lambda x: x[[True, False, True]], IndexError, "mask"),
        (lambda x: aw.broadcast_to(x, (2, 2, 3)).fill(1), ValueError, "broadcast array"),
        (lambda x: aw.concat([x, x.T]), ValueError, "Only axis 0 may differ"),
        (lambda x: x.astype("datetime64[s]"), ValueError, "no type"),
        (lambda x: bool(x), ValueError, "not one value"),
        (lambda x: x.fill(float("nan")), ValueError, "out of range"),
        (lambda x: x + x.to_device("sim:sm_90"), ValueError, "to_device"),
        (lambda x: aw.asarray([[1], [1, 2]]), ValueError, "cannot become an array"),
        (lambda x: aw.asarray(["a"]), ValueError, "no type"),
        (lambda x: aw.empty((1,) * 65), ValueError, "maximum supported dimension"),
        (lambda x: aw.empty(-1), ValueError, "negative size"),
        (lambda x: aw.empty((2**40, 2**40)), ValueError, "more elements than any memory"),
        (lambda x: aw.empty(2**45), aw.OutOfMemoryError, "no room for an array of"),
        (lambda x: aw.arange(0, 1, 0), ValueError, "no range"),
        (lambda x: aw.Device("tpu"), ValueError, "no device called"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(cpu, call, error, message):
    x = aw.arange(6, dtype="int32").reshape(2, 3)
    with pytest.raises(error, match=message):
        call(x)
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_the_example_runs_on_the_cpu_with_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ANYWARP_CACHE_DIR", str(tmp_path))
    result = subprocess.run([sys.executable, "examples/arrays.py", "cpu"], capture_output=True, text=True, check=True)
    assert "100.0% of the points" in result.stdout
    assert not list(tmp_path.iterdir())
