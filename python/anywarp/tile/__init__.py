"""A language of tiles, spelled as TileLang's is, whose kernels run on every card. See docs/tile-language.md."""

from . import language
from ._autotune import Trial, Tuned, autotune
from ._jit import Jitted, jit
from ._kernel import Kernel, Parameter, device_of_target
from .ir.nodes import TileError
from .profiler import Profiler, TensorSupplyType, do_bench

compile = Kernel

__all__ = [
    "Jitted",
    "Kernel",
    "Parameter",
    "Profiler",
    "TensorSupplyType",
    "TileError",
    "Trial",
    "Tuned",
    "autotune",
    "compile",
    "device_of_target",
    "do_bench",
    "jit",
    "language",
]
