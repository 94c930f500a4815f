"""The parts of SciPy's interface that anywarp has."""

from cupy import _missing

__getattr__ = _missing.refusing(__name__)
