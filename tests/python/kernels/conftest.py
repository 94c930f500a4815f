import pytest

import anywarp as aw
from support.devices import BOTH_WARP_SIZES, CARD, FULL, on_card


@pytest.fixture(params=[*BOTH_WARP_SIZES, on_card(CARD)])
def device(request):
    """Current during the test."""
    with aw.Device(request.param) as opened:
        yield opened


@pytest.fixture(params=[*(BOTH_WARP_SIZES if FULL else BOTH_WARP_SIZES[-1:]), on_card(CARD)])
def one_device(request):
    """The same, but by default on one simulator, for sources that are slow to compile."""
    with aw.Device(request.param) as opened:
        yield opened
