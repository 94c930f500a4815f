"""anywarp.random. A seed does not give cuRAND's numbers."""

from anywarp.random import *  # noqa: F403
from anywarp.random import __all__ as __all__

from . import _missing

__getattr__ = _missing.refusing(__name__)
