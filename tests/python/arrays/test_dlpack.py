import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import anywarp as aw
from support.array_cases import TYPES
from support.devices import CARD, on_card

pytestmark = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0 in NumPy")


class Older:
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", [*TYPES, "complex64", "complex128"])
def test_numpy_shares_memory_both_ways(dtype):
    theirs = np.arange(24).astype(dtype).reshape(4, 6)[::-1, 1::2].T
    for ours in (aw.from_dlpack(theirs), aw.from_dlpack(Older(theirs))):
        assert (ours.data_ptr, ours.strides, ours.dtype) == (theirs.ctypes.data, theirs.strides, dtype)
        assert ours.tolist() == theirs.tolist()
    np.from_dlpack(ours)[0] = 0
    ours[1] = 1
    assert theirs[:2].tolist() == np.from_dlpack(Older(ours))[:2].tolist() == [[0] * 4, [1] * 4]


def test_memory_lives_as_long_as_its_last_user(cpu):
    theirs = np.arange(4.0)
    alive = weakref.ref(theirs)
    view = aw.from_dlpack(theirs)[2:]
    del theirs
    assert (alive() is not None, view.tolist()) == (True, [2, 3])
    del view
    assert alive() is None

    gc.collect()
    used = cpu.memory_usage().used
    borrowed, unclaimed = np.from_dlpack(aw.ones(32)), aw.ones(32).__dlpack__(max_version=(1, 0))
    assert cpu.memory_usage().used == used + 512
    del borrowed, unclaimed
    assert cpu.memory_usage().used == used


def test_read_only_memory_stays_so():
    ours = aw.from_dlpack(np.frombuffer(b"abcd", "uint8"))
    for write in (lambda: ours.fill(0), lambda: ours[1:].__iadd__(1), lambda: ours.__setitem__([0], 1)):
        with pytest.raises(aw.InvalidArgumentError, match="read-only"):
            write()
    assert not np.from_dlpack(ours).flags.writeable


def test_refusals():
    theirs = np.ones((1,) * 9)
    alive = weakref.ref(theirs)
    with pytest.raises(aw.InvalidArgumentError, match="at most 8 axes"):
        aw.from_dlpack(Older(theirs))
    del theirs
    gc.collect()
    assert alive() is None
    with pytest.raises(TypeError, match="no __dlpack__"):
        aw.from_dlpack([1])


def test_a_consumer_s_stream_waits_for_ours():
    with aw.Device("sim:sm_90"):
        x, theirs = aw.asarray([1, 2]), aw.Stream()
        with aw.Stream():
            x += 10
            x.__dlpack__(stream=theirs.ptr)
        with theirs:
            assert x.tolist() == [11, 12]
        assert np.from_dlpack(x, device="cpu").tolist() == [11, 12]


LENDING = """
import anywarp as aw

device = aw.Device("sim:sm_90").use()
theirs = aw.Stream()
for stream, kept in ((None, True), (theirs.ptr, False)):
    device.empty_cache()
    x = aw.empty(1000, "uint8")
    x.__dlpack__(stream=stream)
    del x
    aw.empty(1, "uint8")
    assert (device.memory_usage().cached >= 1000) == kept
"""


def test_memory_that_another_stream_may_use_goes_back_through_the_driver():
    subprocess.run([sys.executable, "-c", LENDING], check=True)


@pytest.mark.parametrize("card", [on_card(CARD)])
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_an_array_may_be_dropped_while_the_other_library_s_stream_uses_it(card, name):
    peer = pytest.importorskip(name)
    their_stream = peer.cuda.stream(peer.cuda.Stream()) if name == "torch" else peer.cuda.Stream(non_blocking=True)
    with aw.Device(card), their_stream:
        for _ in range(3):
            theirs = peer.from_dlpack(aw.ones(2**26, "float32"))
            total = theirs * 0
            for _ in range(100):
                total += theirs
            del theirs
            aw.zeros(2**26, "float32")  # would take the same memory
            assert float(total.min()) == 100

            borrowed, ours = aw.from_dlpack(total * 0 + 1), aw.zeros(2**26, "float32")
            for _ in range(100):
                ours += borrowed
            del borrowed
            reusing = [total * 0 for _ in range(3)]
            assert (ours.min().item(), float(reusing[0].max())) == (100, 0)


@pytest.mark.parametrize("card", [on_card(CARD)])
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_round_trips_on_a_card(card, name):
    peer = pytest.importorskip(name)
    for dtype in [*TYPES, "bfloat16"] if name == "torch" else TYPES:
        ours = aw.arange(24, device=card).astype(dtype).reshape(4, 6)[1:, ::2].T
        theirs = peer.from_dlpack(ours)
        back = aw.from_dlpack(theirs)
        assert (back.device, back.data_ptr, back.strides, back.dtype) == (
            ours.device,
            ours.data_ptr,
            ours.strides,
            dtype,
        )
        assert theirs.tolist() == ours.tolist()

    # Each side queues milliseconds of work on a stream of its own, and the other reads the result at once.
    their_stream = peer.cuda.stream(peer.cuda.Stream()) if name == "torch" else peer.cuda.Stream(non_blocking=True)
    with aw.Stream(card), their_stream:
        ours = aw.zeros(2**26, "float32")
        for turn in range(3):
            for _ in range(50):
                ours += 1
            theirs = peer.from_dlpack(ours)
            assert float(theirs.min()) == 100 * turn + 50
            for _ in range(50):
                theirs += 1
            assert aw.from_dlpack(theirs).min().item() == 100 * turn + 100
