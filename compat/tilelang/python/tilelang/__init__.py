"""TileLang's interface over anywarp.tile, so that its programs run unchanged on any card."""

import logging
from typing import Any

from anywarp.tile.language import cdiv
from anywarp.tile.language import dtype as DataType  # noqa: N812

from . import _paths, autotuner, env, language, layout, math, profiler, testing, transform, tvm
from .autotuner import autotune
from .env import disable_cache, enable_cache, is_cache_enabled
from .jit import JITKernel, compile, jit, par_compile
from .layout import Fragment, Layout
from .math import next_power_of_2
from .profiler import Profiler, TensorSupplyType
from .transform import PassConfigKey

__version__ = "0.1.13+anywarp"  # the release whose interface this follows
__all__ = [
    "DataType",
    "Fragment",
    "JITKernel",
    "Layout",
    "PassConfigKey",
    "Profiler",
    "TensorSupplyType",
    "autotune",
    "autotuner",
    "cdiv",
    "compile",
    "disable_cache",
    "enable_cache",
    "env",
    "is_cache_enabled",
    "jit",
    "language",
    "layout",
    "math",
    "next_power_of_2",
    "par_compile",
    "profiler",
    "set_log_level",
    "testing",
    "transform",
    "tvm",
]

_paths.install()
env.use_default_target()


def set_log_level(level: Any) -> None:
    logging.getLogger("anywarp").setLevel(level.upper() if isinstance(level, str) else level)
