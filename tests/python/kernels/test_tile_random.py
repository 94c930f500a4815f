"""Random tile programs give what NumPy gives."""

import numpy as np
import pytest

from support.devices import FULL
from support.random_tile_programs import results_of


@pytest.mark.parametrize("seed", range(24, 32) if FULL else [28])
def test_a_random_program(device, tmp_path, seed):
    np.testing.assert_array_equal(*results_of(seed, tmp_path))
