// Maths functions for snippets, under one name for float, double and Complex.
#pragma once

#include "kernels/gpu/arrays/array_values.h"

namespace anywarp::arrays::m {

#define AW_UNARY(name, function)  \
  template <class T>              \
  AW_DEVICE T name(T x) {         \
    return evaluate(function, x); \
  }
#define AW_BINARY(name, function)    \
  template <class T>                 \
  AW_DEVICE T name(T x, T y) {       \
    return evaluate(function, x, y); \
  }
// clang-format off
AW_UNARY(abs, kAbs) AW_UNARY(floor, kFloor) AW_UNARY(ceil, kCeil) AW_UNARY(trunc, kTrunc) AW_UNARY(rint, kRound)
AW_UNARY(sqrt, kSqrt) AW_UNARY(exp, kExp) AW_UNARY(exp2, kExp2) AW_UNARY(expm1, kExpm1) AW_UNARY(erf, kErf)
AW_UNARY(log, kLog) AW_UNARY(log2, kLog2) AW_UNARY(log10, kLog10) AW_UNARY(log1p, kLog1p)
AW_UNARY(sin, kSin) AW_UNARY(cos, kCos) AW_UNARY(tan, kTan) AW_UNARY(sinh, kSinh) AW_UNARY(cosh, kCosh)
AW_UNARY(tanh, kTanh) AW_UNARY(asin, kAsin) AW_UNARY(acos, kAcos) AW_UNARY(atan, kAtan) AW_UNARY(asinh, kAsinh)
AW_UNARY(acosh, kAcosh) AW_UNARY(atanh, kAtanh)
AW_BINARY(pow, kPow) AW_BINARY(atan2, kAtan2) AW_BINARY(hypot, kHypot) AW_BINARY(copysign, kCopysign)
#undef AW_UNARY
#undef AW_BINARY

template <class T> constexpr T kPi = T(3.14159265358979323846);
template <class T> constexpr T kLn2 = T(0.69314718055994530942);
template <class T> constexpr T kLn10 = T(2.30258509299404568402);
template <class T> constexpr int kFractionBits = sizeof(T) == 4 ? 23 : 52;
template <class T> constexpr int kBias = sizeof(T) == 4 ? 127 : 1023;  // of the exponent

template <class T> AW_DEVICE bool is_nan(T x) { return x != x; }
template <class T> AW_DEVICE bool is_inf(T x) { return evaluate(kIsInf, x) != 0; }
template <class T> AW_DEVICE bool is_finite(T x) { return evaluate(kIsFinite, x) != 0; }
template <class T> AW_DEVICE bool sign_bit(T x) { return same_bits<BitsOf<T>>(x) >> (8 * sizeof(T) - 1) != 0; }
// clang-format on

// `exponent` is that of a normal number.
template <class T>
AW_DEVICE T two_to(int exponent) {
  return same_bits<T>(BitsOf<T>(exponent + kBias<T>) << kFractionBits<T>);
}

// A fraction whose size is in [0.5, 1).
template <class T>
AW_DEVICE T frexp(T x, int& exponent) {
  exponent = 0;
  if (x == 0 || !is_finite(x)) return x;
  const int lift = m::abs(x) < two_to<T>(1 - kBias<T>) ? 64 : 0;  // makes a subnormal number normal
  const auto bits = same_bits<BitsOf<T>>(x * two_to<T>(lift));
  const int stored = int(bits >> kFractionBits<T>) & (2 * kBias<T> + 1);
  exponent = stored - (kBias<T> - 1) - lift;
  return same_bits<T>(bits ^ BitsOf<T>(stored ^ (kBias<T> - 1)) << kFractionBits<T>);
}

// Only the last product can be inexact, so a subnormal result is rounded once.
template <class T>
AW_DEVICE T ldexp(T x, Long by) {
  int own;
  const T fraction = m::frexp(x, own);
  const Long most = kBias<T> + 64;
  const int total = int(larger_of(-most, smaller_of(most, larger_of(-4 * most, smaller_of(4 * most, by)) + own)));
  return fraction * two_to<T>(total / 2) * two_to<T>(total - total / 2);
}

template <class T>
AW_DEVICE T cbrt(T x) {
  const T root = m::copysign(m::pow(m::abs(x), T(1) / 3), x);
  return x == 0 || !is_finite(x) ? x : root - (root - x / (root * root)) / 3;  // a step of Newton's mends 1 / 3
}

// The neighbour of x among the values of Stored.
template <class Stored, class T>
AW_DEVICE T next_after(T x, T towards) {
  if (is_nan(x) || is_nan(towards)) return x + towards;
  if (x == towards) return towards;
  const auto bits = same_bits<BitsOf<Stored>>(convert<Stored>(x == 0 ? m::copysign(x, towards) : x));
  return convert<T>(same_bits<Stored>(BitsOf<Stored>(x == 0 || (x < towards) == (x > 0) ? bits + 1 : bits - 1)));
}

// The logarithm of a sum, to the base whose natural logarithm is `unit`.
template <class T>
AW_DEVICE T log_add_exp(T x, T y, T unit) {
  return x == y ? x + kLn2<T> / unit : larger_of(x, y) + m::log1p(m::exp(-m::abs(x - y) * unit)) / unit;
}

// Bessel's I0, by its power series, whose terms are all positive.
template <class T>
AW_DEVICE T bessel_i0(T x) {
  T sum = 1;
  T term = 1;
  for (int k = 1; is_finite(sum) && !(term < sum * two_to<T>(-kFractionBits<T> - 2)); ++k) {
    term *= x / T(2 * k) * (x / T(2 * k));
    sum += term;
  }
  return sum;
}

template <class T>
AW_DEVICE BitsOf<T> magnitude(T x) {
  return BitsOf<T>(x < 1 ? 0 - ULong(x) : ULong(x));
}

template <class T>
AW_DEVICE BitsOf<T> gcd(T x, T y) {
  BitsOf<T> a = magnitude(x), b = magnitude(y);
  while (b != 0) {
    const BitsOf<T> rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

}  // namespace anywarp::arrays::m

#include "kernels/gpu/arrays/array_complex_math.h"
