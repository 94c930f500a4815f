// 128-bit vectors in the compiler's own notation: SSE2 on x86-64, NEON on aarch64.
#pragma once

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <cstdint>

#include "core/dtype.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

constexpr int kLanes = 4;
#if defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif
constexpr int kTileTokens = 6;
constexpr int kQuantTileTokens = 3;

using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Halves = uint16_t __attribute__((vector_size(8)));
using Ints = int32_t __attribute__((vector_size(16)));
using Shorts = int16_t __attribute__((vector_size(16)));
using Bytes = uint8_t __attribute__((vector_size(4)));

inline Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
inline Floats max(Floats a, Floats b) { return a > b ? a : b; }
inline Words zero_extend(Halves halves) { return __builtin_convertvector(halves, Words); }

#if defined(__aarch64__)
inline Floats from_float16(Halves halves) { return vcvt_f32_f16(float16x4_t(halves)); }
inline Halves to_float16(Floats x) { return Halves(vcvt_f16_f32(x)); }
#else
inline Floats from_float16(Halves halves) {
  constexpr uint32_t kRebias = (127 - 15) << 23;
  const Words bits = zero_extend(halves);
  const Words magnitude = bits & 0x7fff;
  const Words normal = (magnitude << 13) + kRebias;
  const auto subnormal = Words(Floats(normal + (1 << 23)) - 0x1p-14F);  // given a leading one, which is then taken off
  return Floats((magnitude < 0x400 ? subnormal : magnitude >= 0x7c00 ? normal + kRebias : normal) | bits >> 15 << 31);
}

inline Halves to_float16(Floats x) {
  return Halves{float_to_float16(x[0]), float_to_float16(x[1]), float_to_float16(x[2]), float_to_float16(x[3])};
}
#endif

inline Halves sign_extend(const void* bytes) {
  using Unaligned = int8_t __attribute__((vector_size(4), aligned(1)));
  return __builtin_convertvector(*static_cast<const Unaligned*>(bytes), Halves);
}

inline Bytes low_bytes(Words x) { return __builtin_convertvector(x, Bytes); }

inline Words look_up(Words table, Words indices) {
#if defined(__aarch64__)
  return Words(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
#else
  using Entries = uint8_t __attribute__((vector_size(16)));
  auto found = Entries(indices);
  for (int i = 0; i < 16; ++i) found[i] = Entries(table)[found[i]];
  return Words(found);
#endif
}

using UnsignedShorts = uint16_t __attribute__((vector_size(16)));

inline Shorts even_bytes(Words x) { return Shorts(UnsignedShorts(x) << 8) >> 8; }
inline Shorts odd_bytes(Words x) { return Shorts(x) >> 8; }

inline Shorts multiply_pairs(Words a, Words b) {
  return Shorts(a & 0x00ff00ff) * even_bytes(b) + Shorts(UnsignedShorts(a) >> 8) * odd_bytes(b);
}

inline Shorts multiply_signed_pairs(Words a, Words b) {
  return even_bytes(a) * even_bytes(b) + odd_bytes(a) * odd_bytes(b);
}

inline Ints add_pairs(Shorts x) { return (Ints(Words(x) << 16) >> 16) + (Ints(x) >> 16); }

template <class Vector>
inline Vector in_order(Vector x) {
  return x;
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
