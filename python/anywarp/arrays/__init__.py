"""Arrays on any device, with NumPy's functions. This is their namespace of the array API standard.

These names are also at the top of the package, except `tile`, which there is the tile language.
"""

import importlib
from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from numpy import euler_gamma, newaxis

from . import dispatch, methods

# fmt: off
# isort: off
from .bits import packbits, unpackbits
from .calculus import convolve, correlate, diff, ediff1d, gradient, interp, trapezoid, unwrap
from .comparing import allclose, array_equal, array_equiv, isclose, iscomplex, isneginf, isposinf, isreal
from .contraction import einsum
from .core import Array, empty
from .counting import bincount, digitize, histogram, histogram2d, histogram_bin_edges, histogramdd
from .creation import (
    array, asanyarray, asarray, asarray_chkfinite, ascontiguousarray, asfortranarray, asnumpy, astype, copy, empty_like,
    full, full_like, ones, ones_like, require, zeros, zeros_like,
)
from .devices import Device, Event, Stream, current_device, current_stream, device_count
from .dlpack import from_dlpack
from .dtypes import (
    DType, bfloat16, bool_, can_cast, common_type, complex128, complex64, finfo, float16, float32, float64, iinfo,
    inexact, int16, int32, int64, int8, isdtype, issubdtype, min_scalar_type, promote_types, result_type, uint16,
    uint32, uint64, uint8,
)
from .elementwise import (
    abs, absolute, acos, acosh, add, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, asin, asinh, atan,
    atan2, atanh, bitwise_and, bitwise_count, bitwise_invert, bitwise_left_shift, bitwise_not, bitwise_or,
    bitwise_right_shift, bitwise_xor, cbrt, ceil, conj, conjugate, copysign, cos, cosh, deg2rad, degrees, divide,
    divmod, equal, erf, exp, exp2, expm1, fabs, float_power, floor, floor_divide, fmax, fmin, fmod, frexp, gcd, greater,
    greater_equal, heaviside, hypot, i0, invert, isfinite, isinf, isnan, lcm, ldexp, left_shift, less, less_equal, log,
    log10, log1p, log2, logaddexp, logaddexp2, logical_and, logical_not, logical_or, logical_xor, maximum, minimum, mod,
    modf, multiply, negative, nextafter, not_equal, positive, pow, power, rad2deg, radians, reciprocal, remainder,
    right_shift, rint, sign, signbit, sin, sinh, sqrt, square, subtract, tan, tanh, true_divide, trunc,
)
from .functional import apply_along_axis, apply_over_axes, piecewise
from .grids import c_, fromfunction, indices, ix_, meshgrid, mgrid, ogrid, r_
from .hosted import (
    array2string, array_repr, array_str, bartlett, blackman, frombuffer, fromfile, fromiter, fromstring, genfromtxt,
    hamming, hanning, kaiser, load, loadtxt, save, savetxt, savez, savez_compressed,
)
from .index_arrays import (
    diag_indices, diag_indices_from, mask_indices, ravel_multi_index, tril_indices, tril_indices_from, triu_indices,
    triu_indices_from, unravel_index,
)
from .joining import (
    append, block, column_stack, concat, concatenate, delete, dstack, hstack, insert, repeat, resize, roll, row_stack,
    stack, tile, trim_zeros, vstack,
)
from .mathematics import angle, around, clip, fix, nan_to_num, real_if_close, round, sinc
from .matrices import diag, diagflat, eye, identity, tri, tril, triu, vander
from .nans import nanargmax, nanargmin, nancumprod, nancumsum, nanmax, nanmean, nanmin, nanprod, nanstd, nansum, nanvar
from .ordering import argpartition, argsort, lexsort, partition, searchsorted, sort, sort_complex
from .padding import pad
from .picking import (
    argwhere, choose, compress, copyto, extract, fill_diagonal, flatiter, flatnonzero, nonzero, place, put,
    put_along_axis, putmask, select, take, take_along_axis, where,
)
from .polynomials import poly, polyadd, polyder, polyfit, polymul, polysub, polyval, roots
from .products import cross, dot, inner, kron, matmul, matvec, outer, tensordot, trace, vdot, vecdot, vecmat
from .quantiles import median, nanmedian, nanpercentile, nanquantile, percentile, quantile
from .ranges import arange, geomspace, linspace, logspace
from .reductions import (
    all, amax, amin, any, argmax, argmin, count_nonzero, cumprod, cumsum, cumulative_prod, cumulative_sum, max, mean,
    min, prod, ptp, std, sum, var,
)
from .sets import (
    in1d, intersect1d, isin, setdiff1d, setxor1d, union1d, unique, unique_all, unique_counts, unique_inverse,
    unique_values,
)
from .shapes import (
    array_split, as_strided, atleast_1d, atleast_2d, atleast_3d, broadcast, broadcast_arrays, broadcast_shapes,
    broadcast_to, byte_bounds, diagonal, dsplit, expand_dims, flip, fliplr, flipud, hsplit, imag, iscomplexobj,
    isfortran, isrealobj, matrix_transpose, may_share_memory, moveaxis, ndim, permute_dims, ravel, real, reshape,
    rollaxis, rot90, shape, shares_memory, size, sliding_window_view, split, squeeze, swapaxes, transpose, unstack,
    vsplit,
)
from .statistics import average, corrcoef, cov
from .ufuncs import ufunc

methods.bind()

bool, ndarray = bool_, Array
__array_api_version__, __array_namespace_info__ = dispatch.API_VERSIONS[-1], dispatch.NamespaceInfo

__all__ = [  # noqa: RUF022
    "Array", "DType", "Device", "Event", "Stream", "abs", "absolute", "acos", "acosh", "add", "all", "allclose", "amax",
    "amin", "angle", "any", "append", "apply_along_axis", "apply_over_axes", "arange", "arccos", "arccosh", "arcsin",
    "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin", "argpartition", "argsort", "argwhere", "around",
    "array", "array2string", "array_equal", "array_equiv", "array_repr", "array_split", "array_str", "as_strided",
    "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray", "asfortranarray", "asin", "asinh", "asnumpy",
    "astype", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d", "average", "bartlett", "bfloat16",
    "bincount", "bitwise_and", "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "blackman", "block", "bool", "bool_", "broadcast", "broadcast_arrays",
    "broadcast_shapes", "broadcast_to", "byte_bounds", "c_", "can_cast", "cbrt", "ceil", "choose", "clip",
    "column_stack", "common_type", "complex128", "complex64", "compress", "concat", "concatenate", "conj", "conjugate",
    "convolve", "copy", "copysign", "copyto", "corrcoef", "correlate", "cos", "cosh", "count_nonzero", "cov", "cross",
    "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "current_device", "current_stream", "deg2rad", "degrees",
    "delete", "device_count", "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "diff", "digitize",
    "divide", "divmod", "dot", "dsplit", "dstack", "e", "ediff1d", "einsum", "empty", "empty_like", "equal", "erf",
    "euler_gamma", "exp", "exp2", "expand_dims", "expm1", "extract", "eye", "fabs", "fill_diagonal", "finfo", "fix",
    "flatiter", "flatnonzero", "flip", "fliplr", "flipud", "float16", "float32", "float64", "float_power", "floor",
    "floor_divide", "fmax", "fmin", "fmod", "frexp", "from_dlpack", "frombuffer", "fromfile", "fromfunction",
    "fromiter", "fromstring", "full", "full_like", "gcd", "genfromtxt", "geomspace", "gradient", "greater",
    "greater_equal", "hamming", "hanning", "heaviside", "histogram", "histogram2d", "histogram_bin_edges",
    "histogramdd", "hsplit", "hstack", "hypot", "i0", "identity", "iinfo", "imag", "in1d", "indices", "inexact", "inf",
    "inner", "insert", "int16", "int32", "int64", "int8", "interp", "intersect1d", "invert", "isclose", "iscomplex",
    "iscomplexobj", "isdtype", "isfinite", "isfortran", "isin", "isinf", "isnan", "isneginf", "isposinf", "isreal",
    "isrealobj", "issubdtype", "ix_", "kaiser", "kron", "lcm", "ldexp", "left_shift", "less", "less_equal", "lexsort",
    "linspace", "load", "loadtxt", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logspace", "mask_indices", "matmul", "matrix_transpose", "matvec",
    "max", "maximum", "may_share_memory", "mean", "median", "meshgrid", "mgrid", "min", "min_scalar_type", "minimum",
    "mod", "modf", "moveaxis", "multiply", "nan", "nan_to_num", "nanargmax", "nanargmin", "nancumprod", "nancumsum",
    "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
    "ndarray", "ndim", "negative", "newaxis", "nextafter", "nonzero", "not_equal", "ogrid", "ones", "ones_like",
    "outer", "packbits", "pad", "partition", "percentile", "permute_dims", "pi", "piecewise", "place", "poly",
    "polyadd", "polyder", "polyfit", "polymul", "polysub", "polyval", "positive", "pow", "power", "prod",
    "promote_types", "ptp", "put", "put_along_axis", "putmask", "quantile", "r_", "rad2deg", "radians", "ravel",
    "ravel_multi_index", "real", "real_if_close", "reciprocal", "remainder", "repeat", "require", "reshape", "resize",
    "result_type", "right_shift", "rint", "roll", "rollaxis", "roots", "rot90", "round", "row_stack", "save", "savetxt",
    "savez", "savez_compressed", "searchsorted", "select", "setdiff1d", "setxor1d", "shape", "shares_memory", "sign",
    "signbit", "sin", "sinc", "sinh", "size", "sliding_window_view", "sort", "sort_complex", "split", "sqrt", "square",
    "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot",
    "tile", "trace", "transpose", "trapezoid", "tri", "tril", "tril_indices", "tril_indices_from", "trim_zeros", "triu",
    "triu_indices", "triu_indices_from", "true_divide", "trunc", "ufunc", "uint16", "uint32", "uint64", "uint8",
    "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values", "unpackbits",
    "unravel_index", "unstack", "unwrap", "vander", "var", "vdot", "vecdot", "vecmat", "vsplit", "vstack", "where",
    "zeros", "zeros_like",
]
# fmt: on

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The packages that are built on arrays, where the standard and NumPy have them."""
        if name not in ("fft", "linalg", "random"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(__name__.partition(".")[0]), name)
