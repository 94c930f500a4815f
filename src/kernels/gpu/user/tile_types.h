// The tile language's types of 8 and 4 bits, and reading a value's bits as another type.
#pragma once

#include "kernels/gpu/user/tiles.h"

namespace anywarp {

template <class To, class From>
AW_DEVICE To reinterpreted(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  copy_bytes<sizeof(To)>(&result, &value);
  return result;
}

template <class To, class From>
AW_DEVICE To* viewed_as(From* data) {
  return reinterpret_cast<To*>(data);
}
template <class To, class From>
AW_DEVICE const To* viewed_as(const From* data) {
  return reinterpret_cast<const To*>(data);
}

// ---- Small floats ----

enum class Specials { kNone, kNan, kNanAndInfinity, kNanForMinusZero };

// kLargest is the code of the largest finite value.
template <int kExponentBits, int kMantissaBits, int kBias, u32 kLargest, Specials kSpecials>
struct SmallFloat {
  static constexpr u32 kSign = 1u << (kExponentBits + kMantissaBits);
  static constexpr int kShift = 23 - kMantissaBits;
  static constexpr u32 kRebias = u32(127 - kBias) << 23;
  static constexpr u32 kLeastNormal = kRebias + (1u << 23);  // as the bits of a float
  unsigned char bits;

  AW_DEVICE float widened() const {
    const u32 size = bits & (kSign - 1);
    const float step = __uint_as_float(kLeastNormal - (kMantissaBits << 23));  // between subnormal numbers
    u32 wide = size >> kMantissaBits == 0 ? __float_as_uint(float(size) * step) : (size << kShift) + kRebias;
    if (kSpecials == Specials::kNanForMinusZero ? bits == kSign : size > kLargest) wide = 0x7fc00000u;
    if (kSpecials == Specials::kNanAndInfinity && size == kLargest + 1) wide = 0x7f800000u;
    return __uint_as_float((bits & kSign) != 0 ? wide | 0x80000000u : wide);
  }

  // To the nearest, ties to even. A finite number that is too large becomes the largest, as in CUDA's conversions.
  static AW_DEVICE SmallFloat nearest(float value) {
    constexpr u32 kWideLargest = (kLargest << kShift) + kRebias;
    constexpr u32 kNan = kSpecials == Specials::kNanForMinusZero ? kSign : kSign - 1;
    const u32 given = __float_as_uint(value) & 0x7fffffffu, size = given < kWideLargest ? given : kWideLargest;
    // Beside this number, a float's last place is that of a subnormal, so the addition does the rounding.
    constexpr u32 kAnchor = kLeastNormal + (kShift << 23);
    u32 code = size < kLeastNormal ? __float_as_uint(__uint_as_float(size) + __uint_as_float(kAnchor)) - kAnchor
                                   : (size - kRebias + (1u << (kShift - 1)) - 1 + (size >> kShift & 1)) >> kShift;
    if (kSpecials == Specials::kNanAndInfinity && given == 0x7f800000u) code = kLargest + 1;
    if (__float_as_uint(value) >> 31 != 0 && (kSpecials != Specials::kNanForMinusZero || code != 0)) code |= kSign;
    return {static_cast<unsigned char>(given > 0x7f800000u ? kNan : code)};
  }
};

#define AW_SMALL_FLOAT(name, ...)                                  \
  using name = SmallFloat<__VA_ARGS__>;                            \
  AW_DEVICE float to_float(name value) { return value.widened(); } \
  template <>                                                      \
  AW_DEVICE name from_float<name>(float value) {                   \
    return name::nearest(value);                                   \
  }
AW_SMALL_FLOAT(e4m3, 4, 3, 7, 0x7e, Specials::kNan)
AW_SMALL_FLOAT(e5m2, 5, 2, 15, 0x7b, Specials::kNanAndInfinity)
AW_SMALL_FLOAT(e4m3_uz, 4, 3, 8, 0x7f, Specials::kNanForMinusZero)
AW_SMALL_FLOAT(e5m2_uz, 5, 2, 16, 0x7f, Specials::kNanForMinusZero)
AW_SMALL_FLOAT(e2m1, 2, 1, 1, 0x7, Specials::kNone)
#undef AW_SMALL_FLOAT

// A power of two, which scales a block of small floats. It is rounded up, so that the block still fits.
struct e8m0 {
  unsigned char bits;
};
AW_DEVICE float to_float(e8m0 value) {
  return __uint_as_float(u32(value.bits) << 23 | (value.bits == 0 || value.bits == 255 ? 1u << 22 : 0));
}
template <>
AW_DEVICE e8m0 from_float<e8m0>(float value) {
  const u32 size = __float_as_uint(value) & 0x7fffffffu, above = size <= 1u << 22 ? 0 : (size + 0x7fffffu) >> 23;
  return {static_cast<unsigned char>(size > 0x7f800000u ? 255 : smaller(int(above), 254))};
}

// ---- Four bits. A tensor holds two elements in a byte, the first in the low half. A tile gives each a byte ----

template <class T>
AW_DEVICE T from_nibble(u32 bits) {
  const u32 byte = kSame<T, signed char> ? ((bits & 15) ^ 8) - 8 : bits & 15;
  return reinterpreted<T>(static_cast<unsigned char>(byte));
}

template <class T>
AW_DEVICE u32 to_nibble(T value) {
  return reinterpreted<unsigned char>(value) & 15u;
}

// `first` is a multiple of N.
template <int N, class T>
AW_DEVICE Run<T, N> load_packed(const T* tensor, i64 first, bool valid = true) {
  const auto bytes = load_wide<(N + 1) / 2>(viewed_as<unsigned char>(tensor) + (first >> 1), valid);
  Run<T, N> run;
  AW_UNROLL
  for (int i = 0; i < N; ++i) run.at[i] = from_nibble<T>(u32(bytes.at[i / 2]) >> (N == 1 ? int(first & 1) : i % 2) * 4);
  return run;
}

template <int N, class T>
AW_DEVICE void store_packed(T* tensor, i64 first, const Run<T, N>& run) {
  if constexpr (N == 1) {  // another thread may be writing the byte's other half
    u32* word = viewed_as<u32>(tensor) + (first >> 3);
    const int shift = int(first & 7) * 4;
    atomicAnd(word, ~(15u << shift));
    atomicOr(word, to_nibble(run.at[0]) << shift);
  } else {
    Run<unsigned char, N / 2> bytes;
    AW_UNROLL
    for (int i = 0; i < N / 2; ++i)
      bytes.at[i] = static_cast<unsigned char>(to_nibble(run.at[2 * i]) | to_nibble(run.at[2 * i + 1]) << 4);
    store_wide(viewed_as<unsigned char>(tensor) + (first >> 1), bytes);
  }
}

}  // namespace anywarp
