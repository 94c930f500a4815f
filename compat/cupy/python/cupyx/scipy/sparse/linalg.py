"""anywarp.sparse.linalg."""

from anywarp.sparse.linalg import *  # noqa: F403
from anywarp.sparse.linalg import __all__ as __all__
from cupy import _missing

__getattr__ = _missing.refusing(__name__)
