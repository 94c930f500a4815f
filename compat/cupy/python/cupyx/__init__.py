"""CuPy's extensions."""

from cupy import _missing

from . import scipy

__getattr__ = _missing.refusing(__name__)
__all__ = ["scipy"]
