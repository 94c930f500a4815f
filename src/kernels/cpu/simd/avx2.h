// AVX2 with FMA and F16C.
#pragma once

#include <cstdint>

#include ANYWARP_SIMD_INTRINSICS

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

constexpr int kLanes = 8;
constexpr int kRegisters = 16;
constexpr int kTileTokens = 6;

using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Halves = uint16_t __attribute__((vector_size(16)));

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Words zero_extend(Halves halves) { return Words(_mm256_cvtepu16_epi32(__m128i(halves))); }
inline Floats from_float16(Halves halves) { return _mm256_cvtph_ps(__m128i(halves)); }
inline Halves to_float16(Floats x) { return Halves(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
