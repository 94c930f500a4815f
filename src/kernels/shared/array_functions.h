// The elementwise functions of arrays, with NumPy's results at the edges. Written in the GPU dialect.
#pragma once

#include "kernels/shared/array_arguments.h"

// The C library's function of that name, for the float type Work.
#define AW_MATH(name, ...)           \
  if constexpr (sizeof(Work) == 4) { \
    return ::name##f(__VA_ARGS__);   \
  } else {                           \
    return ::name(__VA_ARGS__);      \
  }

// Here x != x tests for NaN, and a test of the sign serves unsigned types too.
// NOLINTBEGIN(misc-redundant-expression, clang-diagnostic-tautological-overlap-compare)
namespace anywarp::arrays {

// clang-format off
enum Function {
  kCopy, kNegative, kAbs, kSign, kSquare, kFloor, kCeil, kTrunc, kRound,
  kAdd, kSubtract, kMultiply, kFloorDivide, kRemainder, kPow, kMaximum, kMinimum, kClip, kWhere,
  kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual, kIsNan, kIsInf, kIsFinite,
  kLogicalNot, kLogicalAnd, kLogicalOr, kLogicalXor,
  kInvert, kAnd, kOr, kXor, kLeftShift, kRightShift,
  kDivide, kReciprocal, kSqrt, kExp, kExp2, kExpm1, kLog, kLog2, kLog10, kLog1p, kSin, kCos, kTan, kAsin, kAcos, kAtan,
  kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kErf, kAtan2, kHypot, kCopysign,
  kFunctions
};
// clang-format on

template <class Work>
AW_DEVICE Work truncated_remainder(Work a, Work b) {
  AW_MATH(fmod, a, b)
}

template <class Work>
AW_DEVICE Work with_sign_of(Work a, Work b) {
  AW_MATH(copysign, a, b)
}

template <class Work>
AW_DEVICE Work nearest_whole(Work a) {
  AW_MATH(rint, a)
}

// As Python divides: the quotient is rounded down, and the remainder has the sign of b.
template <class Work>
AW_DEVICE Work floored(Work a, Work b, bool wants_quotient) {
  if constexpr (kIsReal<Work>) {
    const Work rest = truncated_remainder(a, b);
    const bool crosses = rest != 0 && (rest < 0) != (b < 0);
    if (!wants_quotient) return crosses ? rest + b : rest == 0 ? with_sign_of(rest, b) : rest;
    return b == 0 ? a / b : with_sign_of(nearest_whole((a - rest) / b - crosses), a / b);
  } else {
    constexpr bool kSigned = static_cast<Work>(-1) < 1;
    if (b == 0) return 0;
    if (kSigned && b == static_cast<Work>(-1)) return wants_quotient ? static_cast<Work>(0 - static_cast<ULong>(a)) : 0;
    const bool crosses = kSigned && a % b != 0 && (a % b < 1) != (b < 1);
    return wants_quotient ? a / b - crosses : a % b + (crosses ? b : 0);
  }
}

template <class Work>
AW_DEVICE Work real_function(int function, Work a, Work b) {
  // clang-format off
  switch (function) {
    case kNegative: return -a;
    case kAbs: AW_MATH(fabs, a)
    case kSign: return a > 0 ? 1 : a < 0 ? -1 : a + 0;
    case kSquare: return a * a;
    case kFloor: AW_MATH(floor, a)
    case kCeil: AW_MATH(ceil, a)
    case kTrunc: AW_MATH(trunc, a)
    case kRound: return nearest_whole(a);
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kPow: AW_MATH(pow, a, b)
    case kIsNan: return a != a;
    case kIsInf: return a == a && a - a != 0;
    case kIsFinite: return a - a == 0;
    case kDivide: return a / b;
    case kReciprocal: return 1 / a;
    case kSqrt: AW_MATH(sqrt, a)
    case kExp: AW_MATH(exp, a)
    case kExp2: AW_MATH(exp2, a)
    case kExpm1: AW_MATH(expm1, a)
    case kLog: AW_MATH(log, a)
    case kLog2: AW_MATH(log2, a)
    case kLog10: AW_MATH(log10, a)
    case kLog1p: AW_MATH(log1p, a)
    case kSin: AW_MATH(sin, a)
    case kCos: AW_MATH(cos, a)
    case kTan: AW_MATH(tan, a)
    case kAsin: AW_MATH(asin, a)
    case kAcos: AW_MATH(acos, a)
    case kAtan: AW_MATH(atan, a)
    case kSinh: AW_MATH(sinh, a)
    case kCosh: AW_MATH(cosh, a)
    case kTanh: AW_MATH(tanh, a)
    case kAsinh: AW_MATH(asinh, a)
    case kAcosh: AW_MATH(acosh, a)
    case kAtanh: AW_MATH(atanh, a)
    case kErf: AW_MATH(erf, a)
    case kAtan2: AW_MATH(atan2, a, b)
    case kHypot: AW_MATH(hypot, a, b)
    case kCopysign: return with_sign_of(a, b);
    default: return a;
  }
  // clang-format on
}

// The exponent is not negative.
template <class Work>
AW_DEVICE ULong integer_power(Work base, Work exponent) {
  ULong power = 1;
  for (auto factor = static_cast<ULong>(base), bits = static_cast<ULong>(exponent); bits != 0; bits /= 2) {
    if (bits % 2 == 1) power *= factor;
    factor *= factor;
  }
  return power;
}

// Unsigned inside, so that overflow wraps.
template <class Work>
AW_DEVICE ULong integer_function(int function, Work a, Work b) {
  constexpr ULong kBits = 8 * sizeof(Work);
  const auto x = static_cast<ULong>(a);
  const auto y = static_cast<ULong>(b);
  const bool negative = a < 1 && a != 0;
  switch (function) {
    case kNegative: return 0 - x;
    case kAbs: return negative ? 0 - x : x;
    case kSign: return negative ? ~0ULL : a != 0;
    case kSquare: return x * x;
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kPow: return integer_power(a, b);
    case kIsNan:
    case kIsInf: return 0;
    case kIsFinite: return 1;
    case kInvert: return ~x;
    case kAnd: return x & y;
    case kOr: return x | y;
    case kXor: return x ^ y;
    case kLeftShift: return y < kBits ? x << y : 0;
    case kRightShift: return y < kBits ? static_cast<ULong>(a >> y) : negative ? ~0ULL : 0;
    default: return x;
  }
}

// A NaN wins.
template <class Work>
AW_DEVICE Work larger_of(Work a, Work b) {
  return a > b || a != a ? a : b;
}

template <class Work>
AW_DEVICE Work smaller_of(Work a, Work b) {
  return a < b || a != a ? a : b;
}

template <class Work>
AW_DEVICE Work evaluate(int function, Work a, Work b = 0, Work c = 0) {
  switch (function) {
    case kFloorDivide:
    case kRemainder: return floored(a, b, function == kFloorDivide);
    case kMaximum: return larger_of(a, b);
    case kMinimum: return smaller_of(a, b);
    case kClip: return smaller_of(larger_of(a, b), c);
    case kWhere: return a != 0 ? b : c;
    case kEqual: return a == b;
    case kNotEqual: return a != b;
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kGreater: return a > b;
    case kGreaterEqual: return a >= b;
    case kLogicalNot: return a == 0;
    case kLogicalAnd: return a != 0 && b != 0;
    case kLogicalOr: return a != 0 || b != 0;
    case kLogicalXor: return (a != 0) != (b != 0);
    default: break;
  }
  if constexpr (kIsReal<Work>) {
    return real_function(function, a, b);
  } else {
    return static_cast<Work>(integer_function(function, a, b));
  }
}

}  // namespace anywarp::arrays

#undef AW_MATH
// NOLINTEND(misc-redundant-expression, clang-diagnostic-tautological-overlap-compare)
