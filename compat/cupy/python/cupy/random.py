"""anywarp.random. Each of cuRAND's generators is Philox here, so a seed does not give CuPy's numbers."""

from anywarp.random import *  # noqa: F403
from anywarp.random import Philox
from anywarp.random import __all__ as __all__

from . import _missing

__getattr__ = _missing.refusing(__name__)

BitGenerator = XORWOW = MRG32k3a = Philox4x3210 = Philox
