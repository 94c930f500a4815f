// Conversions between numbers, with the rounding and the clamping that CUDA defines for them.
#pragma once

#include "kernels/gpu/numbers.h"

namespace anywarp::user {

template <bool kCondition, class T>
struct Enable {};
template <class T>
struct Enable<true, T> {
  using Type = T;
};
template <bool kCondition, class T = int>
using If = typename Enable<kCondition, T>::Type;

template <class T, class... Options>
constexpr bool kIsOneOf = (kSame<T, Options> || ...);
template <class T>
constexpr bool kIsInteger = kIsOneOf<T, bool, char, signed char, unsigned char, short, unsigned short, int, unsigned,
                                     long, unsigned long, long long, unsigned long long>;
template <class T>
constexpr bool kIsNumber = kIsInteger<T> || kIsOneOf<T, float, double>;

enum Rounding { kNearest, kTowardZero, kDown, kUp };

// The same value, but a compiler cannot fuse the operation that made it with the next one. Only a NaN's bits change.
AW_DEVICE float unfused(float value) { return __uint_as_float(__float_as_uint(value) | u32(value != value)); }

// "Round to odd": a float that is inexact gets a last bit of 1. Rounding that to 16 bits, in any direction, then gives
// what rounding the exact value would. `excess` has the sign of the exact value minus `nearest`.
AW_DEVICE float made_odd(float nearest, float excess) {
  const u32 bits = __float_as_uint(nearest);
  if (bits % 2 == 1 || !(excess < 0 || excess > 0)) return nearest;
  return __uint_as_float((excess < 0) == (bits >> 31 != 0) ? bits + 1 : bits - 1);
}

template <class T>
AW_DEVICE float to_odd_float(T value) {
  if constexpr (kSame<T, double>) {
    const float nearest = float(value);
    return made_odd(nearest, float((value > T(nearest)) - (value < T(nearest))));
  } else if constexpr (kIsInteger<T> && sizeof(T) >= 4) {
    const bool negative = value < 1 && value != 0;
    unsigned long long size = negative ? 0ULL - value : value;
    float scale = negative ? -1.0f : 1.0f;
    for (; size >> 24 != 0; scale *= 256) size = size >> 8 | (size % 256 != 0);  // leaves at least 17 digits
    return float(u32(size)) * scale;
  } else {
    return float(value);
  }
}

// Stored is f16 or bf16.
template <class Stored>
AW_DEVICE Stored round_to(float value, Rounding rounding) {
  const Stored nearest = from_float<Stored>(value);
  const float back = to_float(nearest);
  const bool down = rounding == kDown || (rounding == kTowardZero && value > 0);
  if (rounding == kNearest || !(down ? back > value : back < value)) return nearest;
  return Stored{u16(down == (value < 0) ? nearest.bits + 1 : nearest.bits - 1)};
}

AW_DEVICE float whole(float x, Rounding rounding) {
  return rounding == kNearest ? rintf(x) : rounding == kDown ? floorf(x) : rounding == kUp ? ceilf(x) : truncf(x);
}
AW_DEVICE double whole(double x, Rounding rounding) {
  return rounding == kNearest ? rint(x) : rounding == kDown ? floor(x) : rounding == kUp ? ceil(x) : trunc(x);
}

// Clamps to the range of Integer. A NaN gives 0, or only the top bit if either type has 64 bits.
template <class Integer, class Real>
AW_DEVICE Integer to_integer(Real value, Rounding rounding) {
  constexpr bool kSigned = Integer(-1) < 1;
  constexpr unsigned long long kTopBit = 1ULL << (8 * sizeof(Integer) - 1);
  constexpr Integer kMost = Integer(kSigned ? kTopBit - 1 : ~0ULL), kLeast = Integer(kSigned ? kTopBit : 0);
  constexpr Real kEnd = Real(kTopBit) * (kSigned ? 1 : 2), kStart = Real(kLeast);
  value = whole(value, rounding);
  if (value != value) return Integer(sizeof(Integer) == 8 || sizeof(Real) == 8 ? kTopBit : 0);
  return value >= kEnd ? kMost : value <= kStart ? kLeast : Integer(value);
}

}  // namespace anywarp::user

// Calls X(suffix, rounding, ...) for each of CUDA's four roundings.
#define AW_EACH_ROUNDING(X, ...)                  \
  X(_rn, anywarp::user::kNearest, __VA_ARGS__)    \
  X(_rz, anywarp::user::kTowardZero, __VA_ARGS__) \
  X(_rd, anywarp::user::kDown, __VA_ARGS__)       \
  X(_ru, anywarp::user::kUp, __VA_ARGS__)
