// AVX-512 F, DQ, BW and VL, with or without BF16 and VNNI.
#pragma once

#include <cstdint>

#include ANYWARP_SIMD_INTRINSICS

namespace anywarp::cpu::ANYWARP_SIMD_BUILD {

constexpr int kLanes = 16;
constexpr int kRegisters = 32;
constexpr int kTileTokens = 12;
constexpr int kQuantTileTokens = 8;

using Floats = float __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Halves = uint16_t __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(64)));
using Bytes = uint8_t __attribute__((vector_size(16)));

// With a full mask these are the plain instructions, whose intrinsics make GCC 12 warn of uninitialised values.
constexpr uint16_t kAll = 0xffff;

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats max(Floats a, Floats b) { return _mm512_maskz_max_ps(kAll, a, b); }
inline Words zero_extend(Halves halves) { return Words(_mm512_maskz_cvtepu16_epi32(kAll, __m256i(halves))); }
inline Floats from_float16(Halves halves) { return _mm512_maskz_cvtph_ps(kAll, __m256i(halves)); }
inline Halves to_float16(Floats x) { return Halves(_mm512_maskz_cvtps_ph(kAll, x, _MM_FROUND_TO_NEAREST_INT)); }

inline Halves sign_extend(const void* bytes) {
  return Halves(_mm256_cvtepi8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(bytes))));
}

#if defined(ANYWARP_SIMD_BFLOAT16_DOT)
// Each word is a pair of bfloat16.
inline Floats dot_bfloat16(Words a, Words b, Floats sum) { return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b)); }
inline Halves to_bfloat16(Floats x) { return Halves(_mm512_cvtneps_pbh(x)); }  // flushes subnormals, as the dot does
#endif

#if defined(ANYWARP_SIMD_BYTE_DOT)
inline Bytes low_bytes(Words x) { return __builtin_convertvector(x, Bytes); }
inline Words look_up(Words table, Words indices) {
  return Words(_mm512_shuffle_epi8(__m512i(table), __m512i(indices)));
}
inline Ints dot_bytes(Words a, Words b, Ints sum) {
  return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
}
#endif

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD
