"""anywarp.fft."""

from anywarp.fft import *  # noqa: F403
from anywarp.fft import __all__ as __all__

from .. import _missing
from ._config import config as config

__getattr__ = _missing.refusing(__name__)
