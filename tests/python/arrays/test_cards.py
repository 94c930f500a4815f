"""Arrays through a vendor's driver, on the stand-in cards."""

from pathlib import Path

import pytest

from support.devices import FULL
from support.stand_ins import Machine

EIGHT_CARDS = """
import json, sys
import numpy as np
import anywarp as aw
from support.array_cases import Cases, assert_same

class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

(is_full,) = json.loads(sys.argv[1])
cards = [aw.Device(f"hygon:{index}") for index in range(aw.device_count("hygon"))]
for seed, card in enumerate(cards):
    cases = Cases(card, seed)
    for kind in Cases.KINDS if is_full else Cases.KINDS[seed :: len(cards)]:
        cases.run(kind, 5 if is_full else 2)
    with aw.Stream(card):
        ours, theirs = cases.pair((5, 9), "int16")
        there = (ours + 1).T.to_device(cards[seed - 1])
        assert aw.ones(1).device is card and there.device is cards[seed - 1]
        ours[::-1] = there.T
        assert_same(ours, theirs[::-1] + 1)
        start = aw.Event().record()
        cases.compare_product(cases.pair((130, 130), "float32", False), cases.pair((130, 130), "float32", False))
        assert start.elapsed_time(aw.Event().record()) > 0
        aw.current_stream(there.device).wait_event(start)
    back = aw.from_dlpack(Foreign(there))
    assert (back.device, back.data_ptr) == (there.device, there.data_ptr)

with cards[3]:
    aw.empty(40 << 20, "uint8")
    held = aw.empty(30 << 20, "uint8")  # fits only once the cache has given back the first
    try:
        aw.empty(40 << 20, "uint8")
    except aw.OutOfMemoryError as error:
        full = str(error)
print(json.dumps([[card.id for card in cards], aw.Device(5) is cards[5], held.__dlpack_device__(), full]))
"""

NO_FLOAT64 = """
import json
import numpy as np
import anywarp as aw
from support.array_cases import Cases, assert_same

card = aw.Device("iluvatar").use()
large = np.array([[2**40 + 1, 2**40 + 3], [2**24 + 1, 2**24]])
for work in (
    lambda m, x: x.std(axis=1),
    lambda m, x: x - x.mean(axis=1, keepdims=True),
    lambda m, x: (x / 4)[::-1].T @ m.eye(2),
    lambda m, x: x > 2.0**24,
    lambda m, x: (m.sqrt(x) + m.zeros(2)).astype("float32") * np.float64(0.1),
    lambda m, x: m.concatenate([x[0], m.linspace(0.1, 2**30, 4), m.arange(1e9, 1e9 + 4), m.asarray([0.1])]),
    lambda m, x: m.add(x, 0.5, out=m.ones((2, 4))[:, ::-2]),
):
    assert_same(work(aw, aw.asarray(large)), work(np, large))
assert_same(aw.random.default_rng(1).random(5), aw.random.default_rng(1).random(5, device="cpu").get())
Cases(card, seed=0).run("conversion", 30)

refusals = []
for launch in (
    lambda: aw.RawKernel("__global__ void k(float* y) { double sum = y[0]; y[0] = sum * sum; }", "k")(1, 1, (None,)),
    lambda: aw.ElementwiseKernel("T x", "T y", "y = x")(aw.ones(1)),
    lambda: aw.ElementwiseKernel("T x", "T y", "y = double(x) * x")(aw.ones(1, "float32")),
):
    try:
        launch()
    except aw.UnsupportedError as error:
        refusals.append(str(error))
print(json.dumps([card.has_float64, refusals]))
"""


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    folders = [str(Path(__file__).parent.parent), machine.env.get("PYTHONPATH")]
    machine.set(PYTHONPATH=":".join(filter(None, folders)))
    return machine


def test_eight_cards_agree_with_numpy_and_exchange_arrays(machine):
    machine.install("hygon")
    machine.set(STAND_IN_CHIP="gfx936", STAND_IN_CARDS=8, STAND_IN_MEMORY=64 << 20)
    (ids, same, dlpack_device, full), _ = machine.finish(machine.start(EIGHT_CARDS, FULL))
    assert (ids, same, dlpack_device) == ([f"hygon:{index}" for index in range(8)], True, [10, 3])
    assert "hygon:3 has no room for an array of 40.0 MiB" in full
    assert {event.split()[1] for event in machine.events("compiled")} == {"gfx936"}
    assert machine.events("multiplied").count("hygon 130 x 130") == 8
    assert set(machine.events("refused")) == {"out of memory"}


def test_the_host_computes_for_a_card_that_gets_float64_wrong(machine):
    machine.install("iluvatar")
    machine.set(STAND_IN_FAULT="wrong-float64")
    (has_float64, refusals), log = machine.finish(machine.start(NO_FLOAT64))
    assert not has_float64
    assert ["iluvatar:0 does not compute right in float64" in refusal for refusal in refusals] == [True] * 3
    assert log.count("goes to the host") == 1
