"""anywarp.linalg. As in CuPy, a singular matrix is an error only within cupyx.errstate(linalg="raise")."""

from anywarp.linalg import *  # noqa: F403
from anywarp.linalg import __all__ as __all__

from . import _missing

__getattr__ = _missing.refusing(__name__)
