"""The views that the library takes for Python: indexing, `T` and `reshape`."""

import gc
import itertools
import sys

import numpy as np
import pytest

import anywarp as aw
from support.array_cases import assert_same

ENTRIES = [0, -1, 5, 2**70, True, np.int8(1), slice(None), slice(1, None, -1), slice(0, 1, 0), slice(0.5), None, ...]
SHAPES = [(6,), (-1,), (3, -1), ((3, 2),), ([6, 1],), (np.int64(6),), (4,), (-1, -1), (2**70,), (6.0,), ((),), (3, "2")]


def assert_agree(work, ours, theirs, note):
    try:
        expected = work(theirs)
    except (IndexError, OverflowError, TypeError, ValueError):
        with pytest.raises((aw.InvalidArgumentError, TypeError)):
            work(ours)
        return
    result = work(ours)
    assert_same(result, expected, note=note)
    if np.shares_memory(expected, theirs):
        assert (result.base is ours.base, result.strides) == (True, expected.strides), note


# On a card, the process would crash if NumPy were asked for an element or for a copy.
@pytest.mark.parametrize("place", ["cpu", "sim:gfx936"])
def test_every_kind_of_key_and_shape_gives_numpy_s_result(place):
    theirs = np.arange(6, dtype="float32").reshape(2, 3)
    ours = aw.asarray(theirs.ravel(), device=place).reshape(2, 3)
    for key in [(), *ENTRIES, *itertools.product(ENTRIES, repeat=2), (0, 1, 2), (0, 1, ...), (None, 0, 1)]:
        assert_agree(lambda x, key=key: x[key], ours, theirs, key)
    for shape, order in itertools.product(SHAPES, ({}, {"order": "F"})):
        for pair in ((ours, theirs), (ours.T, theirs.T)):
            assert_agree(lambda x, shape=shape, order=order: x.reshape(*shape, **order), *pair, (shape, order))


def test_views_hold_their_array_and_leak_nothing(cpu):
    x, size, key = aw.arange(3000.0), 1500, slice(1, None)
    watched = x, x._view, x._memory, aw.Array, size, key

    def counts():
        gc.collect()
        return [sys.getrefcount(one) for one in watched]

    def work():
        assert x[key].T.reshape(-1)[None, key].base is x.reshape((2, size)).base is x
        for bad in (lambda: x[key, key], lambda: x.reshape(size), lambda: x.reshape(size, order="C")):
            with pytest.raises(aw.InvalidArgumentError):
                bad()

    work()
    before = counts()
    work()
    assert counts() == before


def test_an_error_in_a_slice_s_bound_is_raised_once_and_unchanged(cpu):
    class Bound:
        calls = 0

        def __index__(self):
            self.calls += 1
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        aw.arange(3)[: (bound := Bound())]
    assert bound.calls == 1


def test_an_array_that_was_never_made_raises():
    for work in (lambda x: x[1:], lambda x: x.T, lambda x: x.reshape(1)):
        with pytest.raises(AttributeError, match="_view"):
            work(object.__new__(aw.Array))
