// Reading the codes of an 8-bit cache. Constants: Element, kFp8.
#pragma once

#include "kernels/shared/cache_codes.h"

namespace anywarp {

using Code = unsigned char;

struct Larger {
  AW_DEVICE int operator()(int a, int b) const { return a > b ? a : b; }
};

// 16 codes in one access, or zeros if not `valid`. Assigned word by word, for the reason given at load_or_zero().
AW_DEVICE Vector load_codes(const Code* from, bool valid) {
  Vector codes = {};
  if (valid) {
    const Vector loaded = load_streaming(from);
    AW_UNROLL
    for (int i = 0; i < 4; ++i) codes.word[i] = loaded.word[i];
  }
  return codes;
}

// The four codes of `word`, times `scale`. No FP8 or integer conversion is used: few cards have fast ones.
AW_DEVICE void decode_word(float* values, u32 word, float scale) {
  if constexpr (kFp8) {
    // An e4m3 moved into a float16, sign to sign and mantissa to mantissa, is 1/256 of its value.
    AW_UNROLL
    for (int i = 0; i < 2; ++i) {
      const u32 high_bytes = i == 0 ? word << 8 : word;
      const u32 halves = (high_bytes & 0x80008000u) | (high_bytes >> 1 & 0x3f803f80u);
      values[i] = widen_f16(u16(halves)) * (scale * 256);
      values[i + 2] = widen_f16(u16(halves >> 16)) * (scale * 256);
    }
  } else {
    // An unsigned byte b, placed in bits 8 to 15 of the float 2^15, makes 2^15 + b. The low byte of `base` is never
    // selected. It keeps `base` in a register, so that the instruction's one immediate operand can be the indices.
    const u32 base = 0x47000000u | u32(lane());
    AW_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float biased = __uint_as_float(select_bytes(word ^ 0x80808080u, base, 0x07050005u + (i << 8)));
      values[i] = biased * scale + scale * -(0x1p15f + 128);
    }
  }
}

// Stores eight codes, times `scale`.
AW_DEVICE void store_decoded(Element* to, u32 low, u32 high, float scale) {
  float values[8];
  decode_word(values, low, scale);
  decode_word(values + 4, high, scale);
  store_run(to, values);
}

}  // namespace anywarp
