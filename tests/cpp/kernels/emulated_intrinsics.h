// Stands in for <immintrin.h>: SIMDe, and the few AVX-512 instructions that its version 0.7.4 lacks.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx2.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

#include <cstdint>

#include "core/dtype.h"

namespace anywarp::cpu::ANYWARP_SIMD_BUILD::emulated {

using Floats = float __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Halves = uint16_t __attribute__((vector_size(32)));

inline Floats from_float16(Halves halves) {
  Floats x{};
  for (int lane = 0; lane < 16; ++lane) x[lane] = float16_to_float(halves[lane]);
  return x;
}

inline Halves narrow(Floats x, uint16_t (*narrow_one)(float)) {
  Halves halves{};
  for (int lane = 0; lane < 16; ++lane) halves[lane] = narrow_one(x[lane]);
  return halves;
}

// The odd elements come first, as in the instruction.
inline Floats dot_bfloat16(Floats sum, Words a, Words b) {
  return sum + Floats(a & 0xffff0000) * Floats(b & 0xffff0000) + Floats(a << 16) * Floats(b << 16);
}

}  // namespace anywarp::cpu::ANYWARP_SIMD_BUILD::emulated

// The vector layer passes only full masks.
#define __m512bh emulated::Words  // NOLINT(bugprone-reserved-identifier)
#define _mm512_maskz_cvtepu16_epi32(mask, x) __builtin_convertvector(emulated::Halves(x), emulated::Words)
#define _mm512_maskz_cvtph_ps(mask, x) emulated::from_float16(emulated::Halves(x))
#define _mm512_maskz_cvtps_ph(mask, x, rounding) emulated::narrow(x, float_to_float16)
#define _mm512_cvtneps_pbh(x) emulated::narrow(x, float_to_bfloat16)
#define _mm512_dpbf16_ps(sum, a, b) emulated::dot_bfloat16(sum, a, b)
