"""The parts of SciPy's interface that anywarp has."""

from cupy import _missing

from . import fft, fftpack, sparse

__getattr__ = _missing.refusing(__name__)
__all__ = ["fft", "fftpack", "sparse"]
