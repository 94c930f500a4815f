"""Helpers of TileLang's tests and examples."""

import functools
import importlib.util
import operator
import random
import sys
from typing import Any

import numpy

from anywarp.tile.profiler import assert_close

from .driver import get_target_compute_version, parse_compute_version


def set_random_seed(seed: int = 42) -> None:
    random.seed(seed)
    numpy.random.seed(seed)
    importlib.import_module("torch").manual_seed(seed)


def torch_assert_close(
    tensor_a: Any, tensor_b: Any, rtol: float = 1e-2, atol: float = 1e-3, max_mismatched_ratio: float = 0.001, **_: Any
) -> bool:
    assert_close(tensor_a, tensor_b, rtol, atol, max_mismatched_ratio)
    return True


def _skipped(condition: bool, reason: str) -> Any:
    return importlib.import_module("pytest").mark.skipif(condition, reason=reason)


def requires_cuda(test: Any) -> Any:
    """Any card will do."""
    return test


requires_cuda_or_cdna = requires_cuda


def requires_cuda_compute_version(major_version: int, minor_version: int = 0, mode: str = "ge") -> Any:
    """`mode` is "ge", "gt", "eq", "le" or "lt". A card that is not NVIDIA's counts as 8.0."""
    own, wanted = get_target_compute_version(), (major_version, minor_version)
    holds = getattr(operator, mode)(parse_compute_version(own), wanted)
    return _skipped(not holds, f"needs a compute capability {mode} {major_version}.{minor_version}, not {own}")


requires_cuda_compute_version_ge = functools.partial(requires_cuda_compute_version, mode="ge")
requires_cuda_compute_version_gt = functools.partial(requires_cuda_compute_version, mode="gt")
requires_cuda_compute_version_eq = functools.partial(requires_cuda_compute_version, mode="eq")
requires_cuda_compute_version_le = functools.partial(requires_cuda_compute_version, mode="le")
requires_cuda_compute_version_lt = functools.partial(requires_cuda_compute_version, mode="lt")


def _requires_own_backend(test: Any) -> Any:
    return _skipped(True, "is for one of TileLang's own backends")(test)


requires_rocm = requires_cdna = requires_gfx950 = requires_metal = requires_llvm = _requires_own_backend


def requires_package(*packages: str) -> Any:
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    return _skipped(bool(missing), f"needs {', '.join(missing)}")


def main() -> None:
    sys.exit(importlib.import_module("pytest").main([sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))
