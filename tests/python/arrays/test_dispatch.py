"""Arrays in other people's code: NumPy's protocols, the array API standard, and CuPy's rules."""

import ast
import graphlib
import weakref
from pathlib import Path

import numpy as np
import pytest

import anywarp as aw


def test_numpy_s_functions_run_on_the_device():
    x = aw.asarray([3.0, 1.0, 2.0], device="sim:gfx936")
    results = [np.add(x, 1), np.float64(2) * x, np.concatenate([x, x]), np.maximum.reduce(x), np.matmul(x, x)]
    assert {one.device for one in results} == {x.device}
    assert [one.tolist() for one in results] == [[4, 2, 3], [6, 2, 4], [3, 1, 2] * 2, 3, 14]
    assert np.negative(x, out=x) is x


def test_numpy_gets_copies_where_we_cannot_serve(cpu):
    x = aw.asarray([1.0, 2.0])
    assert np.allclose(x, np.array([1, 2])) is True
    assert np.polyint(x).tolist() == [0.5, 2, 0]
    np.testing.assert_allclose(x, [1, 2])
    with pytest.raises(TypeError, match="cannot write to an array"):
        np.copyto(x, np.zeros(2))
    assert x.tolist() == [1, 2]


def test_another_library_s_operators_have_their_turn(cpu):
    class Other:
        __array_ufunc__ = None

        def __radd__(self, left):
            return "added"

        def __rmatmul__(self, left):
            return "multiplied"

    assert (aw.ones(2) + Other(), aw.ones(2) @ Other()) == ("added", "multiplied")


def test_the_namespace_of_the_standard(cpu):
    xp = aw.ones(1).__array_namespace__(api_version="2024.12")
    info = xp.__array_namespace_info__()
    assert (xp is aw.arrays, info.default_device(), info.default_dtypes()["indexing"]) == (True, cpu, xp.int64)
    assert list(info.dtypes(kind="complex floating")) == ["complex64", "complex128"]
    assert (xp.tile(xp.ones(1), (2,)).shape, aw.tile.__name__) == ((2,), "anywarp.tile")
    assert (type(xp.finfo(xp.complex64).eps), xp.finfo(aw.bfloat16).max) == (float, 2.0**128 - 2.0**120)
    assert (xp.result_type(xp.float32, 1j), xp.result_type(aw.bfloat16, xp.float16)) == (xp.complex64, xp.float32)
    with pytest.raises(ValueError, match="no array API"):
        aw.ones(1).__array_namespace__(api_version="2019.01")


class Foreign:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def test_the_cuda_array_interface_shares_memory_and_orders_streams():
    with aw.Device("sim:sm_90") as device:
        x = aw.asarray([1, 2, 3])
        with aw.Stream():
            x += 10
            theirs = Foreign(x[::-2])
        alive, shared = weakref.ref(theirs), aw.asarray(theirs)
        del theirs
        assert (shared.tolist(), alive() is not None) == ([13, 11], True)
        shared[0] = 0
        device.synchronize()
        assert x.tolist() == [11, 12, 0]
        del shared
        assert alive() is None
        foreign = Foreign(x)
    with aw.Device("cpu"), pytest.raises(aw.UnsupportedError, match="current device is the CPU"):
        aw.asarray(foreign)
    assert not hasattr(aw.ones(1, device="cpu"), "__cuda_array_interface__")


def test_views_may_not_leave_their_memory(cpu):
    x = aw.arange(6.0)
    assert aw.as_strided(x[1:], (2, 2), (16, 8)).tolist() == [[1, 2], [3, 4]]
    assert aw.Array((2,), "float64", x.data + 32).tolist() == [4, 5]
    for make in (lambda: aw.as_strided(x, (7,), (8,)), lambda: aw.Array((2,), "float64", x.data + 40)):
        with pytest.raises(aw.InvalidArgumentError, match="leaves its"):
            make()
    with pytest.raises(aw.InvalidArgumentError, match="not aligned"):
        aw.zeros(9, "uint8")[1:].view("float64")


RULES = """
def behaviour():
    x = aw.asarray(np.arange(6).reshape(2, 3).T)
    element = x[0, 0]
    element += 9
    try:
        wrapped = x[[4]].tolist()
    except IndexError:
        wrapped = None
    try:
        x[7]
    except IndexError as error:
        return x.is_contiguous, x[0, 0].item(), wrapped, isinstance(error, ValueError)

assert behaviour() == (True, 0, None, True), behaviour()
aw.arrays.rules.follow_cupy("anywarp.arrays")
assert behaviour() == (False, 9, [[1, 4]], False), behaviour()
"""


def test_cupy_s_rules_hold_only_on_request(run_alone):
    run_alone(RULES)


def test_no_module_of_arrays_imports_itself_through_others():
    graph = {}
    for file in Path(aw.arrays.__file__).parent.glob("*.py"):
        imports = [
            one for one in ast.walk(ast.parse(file.read_text())) if isinstance(one, ast.ImportFrom) and one.level == 1
        ]
        graph[file.stem] = {one.module or name.name for one in imports for name in one.names}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("core") < order.index("methods")
