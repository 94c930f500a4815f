"""Kernels in CUDA C, called as CuPy's are."""

from .elementwise import ElementwiseKernel
from .module import RawModule
from .raw import RawKernel
from .reduction import ReductionKernel

__all__ = ["ElementwiseKernel", "RawKernel", "RawModule", "ReductionKernel"]
