// Arithmetic on single values, as AMD's instruction set manuals define it. It shares no code with anywarp.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace amd_emulator {

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;

constexpr u64 low_bits(u32 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

// Takes bit `bits - 1` as the sign. `bits` is 1 to 32.
constexpr i32 sign_extend(u32 value, u32 bits) { return static_cast<i32>(value << (32 - bits)) >> (32 - bits); }

// `width` bits from `first` on. A signed T gives a signed field.
template <class T>
constexpr T bit_field(T value, u32 first, u32 width) {
  constexpr u32 kBits = 8 * sizeof(T);
  const u32 spare = kBits - std::clamp<u32>(width, 1, kBits);
  return width == 0 ? 0 : static_cast<T>((value >> first) << spare) >> spare;
}

template <class T>
constexpr T reverse_bits(T value) {
  T reversed = 0;
  for (u32 i = 0; i < 8 * sizeof(T); ++i) reversed = reversed << 1 | (value >> i & 1);
  return reversed;
}

// These three give -1 if there is no such bit.
template <class T>
constexpr i32 first_one_from_top(T value) {
  return value == 0 ? -1 : std::countl_zero(value);
}
template <class T>
constexpr i32 first_one_from_bottom(T value) {
  return value == 0 ? -1 : std::countr_zero(value);
}
template <class T>
constexpr i32 first_unlike_the_sign(T value) {
  return first_one_from_top(static_cast<std::make_unsigned_t<T>>(value < 0 ? ~value : value));
}

inline float from_half(u32 bits) {
  const u32 magnitude = (bits & 0x7fff) << 13;
  const u32 finite = std::bit_cast<u32>(std::bit_cast<float>(magnitude) * 0x1p112F);
  return std::bit_cast<float>((magnitude >= 0x0f800000 ? magnitude | 0x7f800000 : finite) | (bits & 0x8000) << 16);
}

inline float from_bfloat(u32 bits) { return std::bit_cast<float>(bits << 16); }

// Rounds once: to the nearest even, or toward zero.
inline u32 to_half(double value, bool toward_zero = false) {
  const u32 sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  const double magnitude = std::min(std::abs(value), toward_zero ? 65504.0 : 65536.0);
  const i64 exponent = std::max<i64>((std::bit_cast<i64>(magnitude) >> 52) - 1023, -14);
  const double last_places = magnitude * std::bit_cast<double>((1023 + 10 - exponent) << 52);
  const double rounded = toward_zero ? std::trunc(last_places) : std::nearbyint(last_places);
  return sign | ((static_cast<u32>(exponent + 14) << 10) + static_cast<u32>(rounded));
}

constexpr float kLeastNormalHalf = 0x1p-14F;

inline float flush(float value, float least_normal = std::numeric_limits<float>::min()) {
  return std::abs(value) < least_normal ? std::copysign(0.0F, value) : value;
}

// To the nearest value that the integer type holds. NaN becomes 0.
template <class Integer, class From>
Integer saturate(From value) {
  using Limits = std::numeric_limits<Integer>;
  const auto wide = static_cast<double>(value);
  return std::isnan(wide) ? 0 : static_cast<Integer>(std::clamp<double>(wide, Limits::min(), Limits::max()));
}

// These two pass over a NaN, and put -0 below +0.
template <class T>
T larger(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(b) || (a == b && std::signbit(b))) return a;
  }
  return a > b ? a : b;
}
template <class T>
T smaller(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(b) || (a == b && std::signbit(a))) return a;
  }
  return a < b ? a : b;
}

// One bit for each way that two values can compare. A condition is a set of these.
enum Order : u32 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T>
u32 order_of(T a, T b) {
  return a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
}

}  // namespace amd_emulator
