// Moving float32, float16 and bfloat16 between memory and float registers, and the arithmetic that cards spell apart.
#pragma once

#include "kernels/gpu/dialect.h"

namespace anywarp {

#if AW_USE_HALF
using native::pack_f16;
using native::widen_f16;
#else
AW_DEVICE float widen_f16(u16 bits) {
  const u32 size = bits & 0x7fffu;
  const u32 wide = size < 0x400u ? __float_as_uint(float(size) * 0x1p-24f)
                                 : (size << 13) + (size < 0x7c00u ? 0x38000000u : 0x70000000u);
  return __uint_as_float(wide | (bits & 0x8000u) << 16);
}

AW_DEVICE u32 narrow_f16(float value) {
  const u32 sign = __float_as_uint(value) >> 16 & 0x8000u, size = __float_as_uint(value) & 0x7fffffffu;
  if (size >= 0x477ff000u) return sign | (size > 0x7f800000u ? 0x7e00u : 0x7c00u);
  // Beside 0.5, a float's last place is that of a subnormal float16, so the addition does the rounding.
  if (size < 0x38800000u) return sign | (__float_as_uint(__uint_as_float(size) + 0.5f) - 0x3f000000u);
  return sign | (size - 0x38000000u + 0xfffu + (size >> 13 & 1)) >> 13;
}

AW_DEVICE u32 pack_f16(float low, float high) { return narrow_f16(low) | narrow_f16(high) << 16; }
#endif

// Rounds two values to the nearest T and packs them into a word, `low` first.
template <class T>
AW_DEVICE u32 pack(float low, float high) {
  if constexpr (kSame<T, f16>) {
    return pack_f16(low, high);
  } else {
#ifdef AW_NATIVE_BF16
    return native::pack_bf16(low, high);
#else
    const u32 a = __float_as_uint(low), b = __float_as_uint(high);
    return (low != low ? 0x7fc0u : (a + 0x7fffu + (a >> 16 & 1)) >> 16) |
           (high != high ? 0x7fc0u : (b + 0x7fffu + (b >> 16 & 1)) >> 16) << 16;
#endif
  }
}

AW_DEVICE float to_float(float value) { return value; }
AW_DEVICE float to_float(f16 value) { return widen_f16(value.bits); }
AW_DEVICE float to_float(bf16 value) { return __uint_as_float(u32(value.bits) << 16); }

template <class T>
AW_DEVICE T from_float(float value) {
  if constexpr (kSame<T, float>) {
    return value;
  } else {
    return T{u16(pack<T>(value, 0.0f))};
  }
}

// Element i of a run of T held in words.
template <class T, int N>
AW_DEVICE float element(const Words<N>& words, int i) {
  if constexpr (kSame<T, float>) {
    return __uint_as_float(words.word[i]);
  } else if constexpr (kSame<T, bf16>) {
    return __uint_as_float(i % 2 ? words.word[i / 2] & 0xffff0000u : words.word[i / 2] << 16);
  } else {
    return widen_f16(u16(words.word[i / 2] >> (i % 2 * 16)));
  }
}

// `from` is aligned to the whole run, or to 16 bytes if that is less.
template <int N, class T>
AW_DEVICE void load_run(float (&values)[N], const T* from) {
  if constexpr (N == 1) {
    values[0] = to_float(*from);
  } else {
    using Run = Words<N * sizeof(T) / 4>;
    const Run run = *reinterpret_cast<const Run*>(from);
    AW_UNROLL
    for (int i = 0; i < N; ++i) values[i] = element<T>(run, i);
  }
}

template <int N, class T>
AW_DEVICE void store_run(T* to, const float (&values)[N]) {
  if constexpr (N == 1) {
    *to = from_float<T>(values[0]);
  } else {
    constexpr int kWords = N * sizeof(T) / 4;
    Words<kWords> run;
    AW_UNROLL
    for (int i = 0; i < kWords; ++i) {
      if constexpr (kSame<T, float>) {
        run.word[i] = __float_as_uint(values[i]);
      } else {
        run.word[i] = pack<T>(values[2 * i], values[2 * i + 1]);
      }
    }
    *reinterpret_cast<Words<kWords>*>(to) = run;
  }
}

// Elements [first, first + N) of a row of kLength, with zeros past its end. `first` is a multiple of N.
template <int kLength, int N, class T>
AW_DEVICE void load_clipped(float (&values)[N], const T* row, int first) {
  if constexpr (kLength % N == 0) {
    AW_UNROLL
    for (int i = 0; i < N; ++i) values[i] = 0;
    if (first < kLength) load_run(values, row + first);
  } else {
    AW_UNROLL
    for (int i = 0; i < N; ++i) values[i] = first + i < kLength ? to_float(row[first + i]) : 0.0f;
  }
}

// sum + the products of four pairs of signed bytes.
AW_DEVICE int dot_int8(int a, int b, int sum) {
#if AW_USE_INT8_DOT
  return native::dot_int8(a, b, sum);
#else
  AW_UNROLL
  for (int shift = 0; shift < 32; shift += 8) sum += (int(u32(a) << shift) >> 24) * (int(u32(b) << shift) >> 24);
  return sum;
#endif
}

// Replaces each byte of `indices`, 0 to 7, with that byte of the table `low`, `high`.
AW_DEVICE u32 select_bytes(u32 low, u32 high, u32 indices) {
#ifdef AW_NATIVE_SELECT_BYTES
  return native::select_bytes(low, high, indices);
#else
  u32 selected = 0;
  AW_UNROLL
  for (int shift = 0; shift < 32; shift += 8)
    selected |= ((indices >> shift & 4 ? high : low) >> (indices >> shift & 3) * 8 & 0xffu) << shift;
  return selected;
#endif
}

// pack() for weights and probabilities. Without a native conversion to bfloat16 it takes 3 instructions in place of 11,
// as ties go away from zero and a NaN may be lost.
template <class T>
AW_DEVICE u32 pack_finite(float low, float high) {
#ifndef AW_NATIVE_BF16
  if constexpr (kSame<T, bf16>)
    return select_bytes(__float_as_uint(low) + 0x8000u, __float_as_uint(high) + 0x8000u, 0x07060302u);
#endif
  return pack<T>(low, high);
}

AW_DEVICE float exp2_fast(float x) {
#ifdef AW_NATIVE_EXP2
  return native::exp2(x);
#else
  return exp2f(x);
#endif
}

constexpr float kLog2E = 1.44269504f;

AW_DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + exp2_fast(-kLog2E * x)); }
AW_DEVICE float silu(float x) { return __fdividef(x, 1.0f + exp2_fast(-kLog2E * x)); }

}  // namespace anywarp
