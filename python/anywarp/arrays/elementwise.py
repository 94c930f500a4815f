"""The universal functions. Each has its loops, its snippet for a card, and NumPy's function for the CPU."""

import math
from typing import Any

import numpy

from . import dtypes
from .builtin import ADD, COMPLEX, EVERY, FLOATS, INTEGERS, NUMBERS, builtin, loops
from .dtypes import HAS_NUMPY_2, AnyDType
from .operations import Operation
from .ufuncs import ufunc

_REALS = INTEGERS + FLOATS
_INEXACT = ("e->e", "f->f", "d->d", "F->F", "D->D")


def _builtin(*arguments: Any, **traits: Any) -> ufunc:
    return ufunc.of(builtin(*arguments, **traits))


def _snippet(name: str, types: tuple[str, ...], code: str | dict[str, str], host: Any = None, **traits: Any) -> ufunc:
    snippets = {"biufc": code} if isinstance(code, str) else code
    return ufunc.of(Operation(name, types, snippets, host or getattr(numpy, name), **traits))


def _maths(name: str, short: str = "") -> ufunc:
    short = short or name
    return _builtin(name, _INEXACT, f"k{short.capitalize()}", f"m::{short}(in0)", library=short)


def _whole(name: str) -> ufunc:
    """Older releases of NumPy take integers through float64."""

    def host(x: Any) -> Any:
        return getattr(numpy, name)(x) if x.dtype.kind == "f" else x.copy()

    return _builtin(name, loops("?" + _REALS, "T->T"), f"k{name.capitalize()}", host=host)


class _Comparison(ufunc):
    def _results(self, given: Any, out: Any = (), dtype: AnyDType = None, casting: str = "same_kind") -> Any:
        try:
            return super()._results(given, out, dtype, casting)
        except OverflowError:  # a Python integer beyond the other operand's type is on one side of all its values
            first, second = given
            if type(first) is not int or type(second) is not int:
                first, second = (one if type(one) is int else 0 for one in given)
            verdict = bool(self._operation.numpys((first > second) - (first < second), 0))
            other = next((one for one in given if type(one) is not int), 0)
            return (equal if verdict else not_equal)._results((other, other), out, dtype, casting)


def _comparison(name: str, sign: str) -> ufunc:
    types = (*loops("?" + INTEGERS, "TT->?"), "lL->?", "Ll->?", *loops(FLOATS + COMPLEX, "TT->?"))
    return _Comparison.of(builtin(name, types, f"k{name.title().replace('_', '')}", f"in0 {sign} in1"))


class _Logical(ufunc):
    def _results(self, given: Any, out: Any = (), dtype: AnyDType = None, casting: str = "same_kind") -> Any:
        """Only whether a number is zero counts, and an array's type might round it to zero."""
        return super()._results([bool(one) if dtypes.letter_of(one) else one for one in given], out, dtype, casting)


def _logical(name: str, sign: str, identity: bool) -> ufunc:
    code = f"convert<bool>(in0) {sign} convert<bool>(in1)"
    function = f"kLogical{name.capitalize()}"
    return _Logical.of(
        builtin(f"logical_{name}", loops(EVERY, "TT->?"), function, code, identity=identity, reorderable=True)
    )


def _bitwise(name: str, identity: int) -> ufunc:
    types = loops("?" + INTEGERS, "TT->T")
    return _builtin(f"bitwise_{name}", types, f"k{name.capitalize()}", identity=identity, reorderable=True)


def _ones_in(x: Any) -> Any:
    """numpy.bitwise_count came with NumPy 2."""
    bits = numpy.unpackbits(numpy.asarray(numpy.abs(x))[..., None].copy().view(numpy.uint8), axis=-1)
    return bits.sum(axis=-1)


def _sign(x: Any) -> Any:
    """NumPy 1 has another for complex numbers."""
    return x / numpy.where(x == 0, 1, numpy.abs(x)) if x.dtype.kind == "c" and not HAS_NUMPY_2 else numpy.sign(x)


# ---- Arithmetic ----

add = ufunc.of(ADD)
subtract = _builtin("subtract", loops(NUMBERS, "TT->T"), "kSubtract", "in0 - in1", refuses_bools=True)
multiply = _builtin("multiply", loops(EVERY, "TT->T"), "kMultiply", "in0 * in1", identity=1, reorderable=True)
divide = true_divide = _builtin("divide", loops(FLOATS + COMPLEX, "TT->T"), "kDivide", "in0 / in1", integers_as="d")
floor_divide = _builtin("floor_divide", loops(_REALS, "TT->T"), "kFloorDivide")
remainder = mod = _builtin("remainder", loops(_REALS, "TT->T"), "kRemainder")
power = pow = _builtin("power", loops(NUMBERS, "TT->T"), "kPow", "m::pow(in0, in1)", library="pow")
float_power = _builtin(
    "float_power", ("dd->d", "DD->D"), "kPow", "m::pow(in0, in1)", library="pow", narrows_builtin=True
)
negative = _builtin("negative", loops(NUMBERS, "T->T"), "kNegative", "-in0", refuses_bools=True)
positive = _builtin("positive", loops(NUMBERS, "T->T"), "kCopy", "in0", refuses_bools=True)
absolute = abs = _builtin("absolute", loops(EVERY, "T->R"), "kAbs", "m::abs(in0)", library="abs")
fabs = _builtin("fabs", loops(FLOATS, "T->T"), "kAbs", library="abs", narrows_builtin=True)
sign = _builtin("sign", loops(NUMBERS, "T->T"), "kSign", "m::sign(in0)", refuses_bools=True, host=_sign)
square = _builtin("square", loops(NUMBERS, "T->T"), "kSquare", "in0 * in0")
conjugate = conj = _snippet("conjugate", loops(NUMBERS, "T->T"), {"iuf": "out0 = in0", "c": "out0 = m::conj(in0)"})
reciprocal = _snippet(
    "reciprocal", loops(NUMBERS, "T->T"), {"iu": "out0 = in0 == 0 ? 0 : 1 / in0", "fc": "out0 = in0_type(1) / in0"}
)
fmod = _snippet(
    "fmod",
    loops(_REALS, "TT->T"),
    {
        "i": "out0 = in1 == 0 || in1 == -1 ? 0 : in0 % in1",
        "u": "out0 = in1 == 0 ? 0 : in0 % in1",
        "f": "out0 = truncated_remainder(in0, in1)",
    },
)
divmod: Any = _snippet(
    "divmod", loops(_REALS, "TT->TT"), "out0 = floored(in0, in1, true); out1 = floored(in0, in1, false)"
)
gcd = _snippet(
    "gcd", loops(INTEGERS, "TT->T"), "out0 = m::gcd(in0, in1)", refuses_bools=True, identity=0, reorderable=True
)
lcm = _snippet(
    "lcm",
    loops(INTEGERS, "TT->T"),
    "out0 = in0 == 0 ? 0 : ULong(m::magnitude(in0) / m::gcd(in0, in1)) * m::magnitude(in1)",
    refuses_bools=True,
)
maximum = _builtin("maximum", loops(EVERY, "TT->T"), "kMaximum", "larger_of(in0, in1)", reorderable=True)
minimum = _builtin("minimum", loops(EVERY, "TT->T"), "kMinimum", "smaller_of(in0, in1)", reorderable=True)
fmax = _snippet("fmax", loops(EVERY, "TT->T"), "out0 = in0 >= in1 || in1 != in1 ? in0 : in1", reorderable=True)
fmin = _snippet("fmin", loops(EVERY, "TT->T"), "out0 = in0 <= in1 || in1 != in1 ? in0 : in1", reorderable=True)
heaviside = _snippet(
    "heaviside", loops(FLOATS, "TT->T"), "out0 = in0 == 0 ? in1 : in0 != in0 ? in0 : in0_type(in0 > 0)"
)

# ---- Rounding, and the parts of a float ----

floor, ceil, trunc = _whole("floor"), _whole("ceil"), _whole("trunc")
rint = _builtin("rint", _INEXACT, "kRound", "m::rint(in0)", library="round", narrows_builtin=True)
copysign = _builtin("copysign", loops(FLOATS, "TT->T"), "kCopysign")
signbit = _snippet("signbit", loops(FLOATS, "T->?"), "out0 = m::sign_bit(in0)")
nextafter = _snippet("nextafter", loops(FLOATS, "TT->T"), "out0 = m::next_after<out0_stored>(in0, in1)")
frexp: Any = _snippet("frexp", loops(FLOATS, "T->Ti"), "out0 = m::frexp(in0, out1)")
ldexp = _snippet("ldexp", loops(FLOATS, "Tl->T"), "out0 = m::ldexp(in0, in1)")
modf: Any = _snippet(
    "modf", loops(FLOATS, "T->TT"), "out1 = m::trunc(in0); out0 = m::copysign(m::is_inf(in0) ? 0 : in0 - out1, in0)"
)

# ---- Maths ----

sqrt, exp, exp2, expm1 = map(_maths, ("sqrt", "exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_maths, ("log", "log2", "log10", "log1p"))
sin, cos, tan, sinh, cosh, tanh = map(_maths, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
arcsin = asin = _maths("arcsin", "asin")
arccos = acos = _maths("arccos", "acos")
arctan = atan = _maths("arctan", "atan")
arcsinh = asinh = _maths("arcsinh", "asinh")
arccosh = acosh = _maths("arccosh", "acosh")
arctanh = atanh = _maths("arctanh", "atanh")
arctan2 = atan2 = _builtin("arctan2", loops(FLOATS, "TT->T"), "kAtan2", library="atan2")
hypot = _builtin("hypot", loops(FLOATS, "TT->T"), "kHypot", identity=0, reorderable=True)
erf = _builtin("erf", loops(FLOATS, "T->T"), "kErf")
cbrt = _snippet("cbrt", loops(FLOATS, "T->T"), "out0 = m::cbrt(in0)")
i0 = _snippet("i0", loops(FLOATS, "T->T"), "out0 = m::bessel_i0(in0)", integers_as="d")
deg2rad = radians = _snippet("deg2rad", loops(FLOATS, "T->T"), "out0 = in0 * (m::kPi<in0_type> / 180)")
rad2deg = degrees = _snippet("rad2deg", loops(FLOATS, "T->T"), "out0 = in0 * (180 / m::kPi<in0_type>)")
logaddexp, logaddexp2 = (
    _snippet(
        name, loops(FLOATS, "TT->T"), f"out0 = m::log_add_exp(in0, in1, {unit})", identity=-math.inf, reorderable=True
    )
    for name, unit in (("logaddexp", "in0_type(1)"), ("logaddexp2", "m::kLn2<in0_type>"))
)

# ---- Tests and bits ----

equal, not_equal = _comparison("equal", "=="), _comparison("not_equal", "!=")
less, less_equal = _comparison("less", "<"), _comparison("less_equal", "<=")
greater, greater_equal = _comparison("greater", ">"), _comparison("greater_equal", ">=")
isnan = _builtin("isnan", loops(EVERY, "T->?"), "kIsNan", "m::is_nan(in0)")
isinf = _builtin("isinf", loops(EVERY, "T->?"), "kIsInf", "m::is_inf(in0)")
isfinite = _builtin("isfinite", loops(EVERY, "T->?"), "kIsFinite", "m::is_finite(in0)")
logical_not = _builtin("logical_not", loops(EVERY, "T->?"), "kLogicalNot", "!convert<bool>(in0)")
logical_and, logical_or, logical_xor = (
    _logical("and", "&&", True),
    _logical("or", "||", False),
    _logical("xor", "!=", False),
)
bitwise_and, bitwise_or, bitwise_xor = _bitwise("and", -1), _bitwise("or", 0), _bitwise("xor", 0)
invert = bitwise_invert = bitwise_not = _builtin(
    "invert", loops("?" + INTEGERS, "T->T"), "kInvert", library="bitwise_invert", for_bools="!in0"
)
left_shift = bitwise_left_shift = _builtin(
    "left_shift", loops(INTEGERS, "TT->T"), "kLeftShift", library="bitwise_left_shift"
)
right_shift = bitwise_right_shift = _builtin(
    "right_shift", loops(INTEGERS, "TT->T"), "kRightShift", library="bitwise_right_shift"
)
bitwise_count = _snippet(
    "bitwise_count",
    loops(INTEGERS, "T->B"),
    "const ULong size = m::magnitude(in0); out0 = count_ones(u32(size)) + count_ones(u32(size >> 32))",
    getattr(numpy, "bitwise_count", _ones_in),
)
