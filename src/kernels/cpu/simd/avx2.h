// AVX2 with FMA and F16C.
#pragma once

#include <cstdint>

#include ANYWARP_SIMD_INTRINSICS

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

constexpr int kLanes = 8;
constexpr int kRegisters = 16;
constexpr int kTileTokens = 6;
constexpr int kQuantTileTokens = 4;

using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Halves = uint16_t __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(32)));
using Shorts = int16_t __attribute__((vector_size(32)));
using Bytes = uint8_t __attribute__((vector_size(8)));

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Words zero_extend(Halves halves) { return Words(_mm256_cvtepu16_epi32(__m128i(halves))); }
inline Floats from_float16(Halves halves) { return _mm256_cvtph_ps(__m128i(halves)); }
inline Halves to_float16(Floats x) { return Halves(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

inline Halves sign_extend(const void* bytes) {
  return Halves(_mm_cvtepi8_epi16(_mm_loadl_epi64(static_cast<const __m128i*>(bytes))));
}

inline Bytes low_bytes(Words x) {
  const auto gathered = Words(_mm256_shuffle_epi8(__m256i(x), __m256i(Words{} + 0x0c080400)));
  return Bytes(gathered[0] | uint64_t{gathered[4]} << 32);
}

inline Words look_up(Words table, Words indices) {
  return Words(_mm256_shuffle_epi8(__m256i(table), __m256i(indices)));
}
inline Shorts multiply_pairs(Words a, Words b) { return Shorts(_mm256_maddubs_epi16(__m256i(a), __m256i(b))); }

inline Shorts multiply_signed_pairs(Words a, Words b) {
  return multiply_pairs(Words(_mm256_abs_epi8(__m256i(a))), Words(_mm256_sign_epi8(__m256i(b), __m256i(a))));
}

inline Ints add_pairs(Shorts x) { return Ints(_mm256_madd_epi16(__m256i(x), __m256i(Shorts{} + 1))); }

// Makes the compiler finish a sum here. It would otherwise compute all the terms first, and spill them.
template <class Vector>
inline Vector in_order(Vector x) {
#if defined(__AVX2__)
  asm volatile("" : "+x"(x));
#endif
  return x;
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
