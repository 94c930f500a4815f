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

using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Halves = uint16_t __attribute__((vector_size(8)));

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

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
