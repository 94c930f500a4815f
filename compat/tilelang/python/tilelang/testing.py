"""Helpers of TileLang's tests and examples."""

import importlib.util
import random
import sys
from typing import Any

import numpy

from anywarp.tile.profiler import assert_close


def set_random_seed(seed: int = 42) -> None:
    random.seed(seed)
    numpy.random.seed(seed)
    importlib.import_module("torch").manual_seed(seed)


def torch_assert_close(
    tensor_a: Any, tensor_b: Any, rtol: float = 1e-2, atol: float = 1e-3, max_mismatched_ratio: float = 0.001, **_: Any
) -> bool:
    assert_close(tensor_a, tensor_b, rtol, atol, max_mismatched_ratio)
    return True


def requires_cuda(test: Any) -> Any:
    """Any card will do."""
    return test


def requires_package(*packages: str) -> Any:
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    return importlib.import_module("pytest").mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def main() -> None:
    sys.exit(importlib.import_module("pytest").main([sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))
