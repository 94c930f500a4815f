// Fourier transforms of a few values in registers, and the roots of unity that longer ones need.
#pragma once

#include "kernels/gpu/arrays/array_math.h"

namespace anywarp::fft {

using Value = arrays::Complex<Real>;
using arrays::m::conj;
using arrays::m::over_i;

// cos(2 pi k / n), for the compiler to evaluate. Taylor's series is summed only for angles up to pi / 4.
AW_DEVICE constexpr double cosine(int k, int n) {
  k = smaller(k % n, n - k % n);
  const double sign = 4 * k > n ? -1 : 1;
  const int eighths = smaller(8 * k, 4 * n - 8 * k);  // of a turn, times n
  const bool as_sine = eighths > n;
  const double x = 0.78539816339744830962 * (as_sine ? 2 * n - eighths : eighths) / n;
  double sum = 1;
  for (int power = as_sine ? 21 : 20; power > 1; power -= 2) sum = 1 - sum * x * x / (power * (power - 1));
  return sign * (as_sine ? x * sum : sum);
}
AW_DEVICE constexpr double sine(int k, int n) { return cosine(4 * k + 3 * n, 4 * n); }

// z * exp(-2 pi i k / n)
template <int kK, int kN>
AW_DEVICE Value rotated(Value z) {
  constexpr Real kCosine = Real(cosine(kK, kN)), kSine = Real(sine(kK, kN));
  if constexpr (4 * kK % kN != 0) return z * Value(kCosine, -kSine);
  constexpr int kQuarters = 4 * kK / kN % 4;
  return kQuarters == 0 ? z : kQuarters == 1 ? over_i(z) : kQuarters == 2 ? -z : -over_i(z);
}

AW_DEVICE constexpr int first_factor(int n) {
  int factor = n % 4 == 0 && n > 4 ? 4 : 2;
  while (n % factor != 0) ++factor;
  return factor;
}

// The next three are loops written as recursion, so that their counters are constant expressions.

// Multiplies each element of a matrix of kB columns by the root of the product of its row and its column.
template <int kN, int kB, int kStep, int kI = 0>
AW_DEVICE void rotate_all(Value* v) {
  v[kI * kStep] = rotated<(kI / kB) * (kI % kB), kN>(v[kI * kStep]);
  if constexpr (kI + 1 < kN) rotate_all<kN, kB, kStep, kI + 1>(v);
}

// For term k of an odd length n. Values j and n - j share their cosines and sines.
template <int kN, int kStep, int kK, int kJ = 1>
AW_DEVICE void add_pairs(const Value* v, Value& even, Value& odd) {
  constexpr Real kCosine = Real(cosine(kJ * kK, kN)), kSine = Real(sine(kJ * kK, kN));
  even = even + (v[kJ * kStep] + v[(kN - kJ) * kStep]) * kCosine;
  odd = odd + (v[kJ * kStep] - v[(kN - kJ) * kStep]) * kSine;
  if constexpr (kJ < kN / 2) add_pairs<kN, kStep, kK, kJ + 1>(v, even, odd);
}

template <int kN, int kStep, int kK = 0>
AW_DEVICE void odd_terms(const Value* v, Value* result) {
  Value even = v[0], odd = Value(0);
  add_pairs<kN, kStep, kK>(v, even, odd);
  result[kK] = kK == 0 ? even : even + over_i(odd);
  if constexpr (kK > 0) result[kN - kK] = even - over_i(odd);
  if constexpr (kK < kN / 2) odd_terms<kN, kStep, kK + 1>(v, result);
}

// The forward transform of v[0], v[kStep] and so on, in place.
template <int kN, int kStep = 1>
AW_DEVICE void butterfly(Value* v) {
  constexpr int kA = first_factor(kN), kB = kN / kA;
  Value result[kN];
  if constexpr (kN == 2) {
    result[0] = v[0] + v[kStep];
    result[1] = v[0] - v[kStep];
  } else if constexpr (kB == 1) {
    odd_terms<kN, kStep>(v, result);
  } else {  // Cooley and Tukey, on the values as a matrix of kA by kB
    AW_UNROLL
    for (int b = 0; b < kB; ++b) butterfly<kA, kB * kStep>(v + b * kStep);
    rotate_all<kN, kB, kStep>(v);
    AW_UNROLL
    for (int a = 0; a < kA; ++a) butterfly<kB, kStep>(v + a * kB * kStep);
    AW_UNROLL
    for (int i = 0; i < kN; ++i) result[i] = v[(i % kA * kB + i / kA) * kStep];
  }
  AW_UNROLL
  for (int i = 0; i < kN; ++i) v[i * kStep] = result[i];
}

// v[r] *= power(r), for r from 1. Only powers of two are looked up, and the others are products of up to four of those.
template <int kN, class Power>
AW_DEVICE void twiddle(Value* v, Power power) {
  Value w[kN];
  AW_UNROLL
  for (int r = 1; r < kN; ++r) {
    w[r] = (r & (r - 1)) == 0 ? power(r) : w[r & -r] * w[r & (r - 1)];
    v[r] = v[r] * w[r];
  }
}

// exp(-2 pi i k / n) for a large n, from two tables of about its square root.
struct Circle {
  const Value* table;  // the first 2^shift roots, and then every 2^shift-th
  i64 shift;

  AW_DEVICE Value operator()(i64 k) const {
    const i64 fine = i64(1) << shift;
    return table[k & (fine - 1)] * table[fine + (k >> shift)];
  }
};

// A real sequence of length 2n is transformed as n complex numbers. Terms k and n - k of that transform, and the root
// exp(-pi i k / n), give twice term k of the real one. With the root's negated conjugate, this is also the way back.
AW_DEVICE Value separated(Value own, Value mirror, Value root) {
  return own + conj(mirror) + over_i(root * (own - conj(mirror)));
}

}  // namespace anywarp::fft
