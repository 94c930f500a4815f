"""anywarp.sparse."""

import importlib

from anywarp.sparse import *  # noqa: F403
from anywarp.sparse import __all__ as __all__
from cupy import _missing

linalg = importlib.import_module(f"{__name__}.linalg")  # ours, in place of the one just imported
__getattr__ = _missing.refusing(__name__)
