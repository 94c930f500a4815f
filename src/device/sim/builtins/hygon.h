// HIP's builtins and Hygon's mmac, as tilelang-hygon's hcu_mmac_layout.py describes it.
#pragma once

#include "device/sim/builtins/common.h"

// Not every host compiler has the type, and kernels only move its bits.
#define _Float16 unsigned short

struct __half {
  unsigned short bits;
};
inline __half __ushort_as_half(unsigned short bits) { return {bits}; }
inline unsigned short __half_as_ushort(__half value) { return value.bits; }
inline float __half2float(__half value) { return anywarp::sim::from_float16(value.bits); }
inline __half __float2half(float value) { return {anywarp::sim::to_float16(value)}; }

template <class T>
T __shfl_xor(T value, int mask, int width = 64) {
  return anywarp::sim::shuffle_xor(value, mask, width);
}

namespace anywarp::sim {

using Float4 = float __attribute__((vector_size(16)));
using Half4 = _Float16 __attribute__((vector_size(8)));
using Short4 = short __attribute__((vector_size(8)));

// Lane 16 g + r gives row r of A and column r of B for k = 4 g to 4 g + 3, and gets columns g, g + 4, ... of row r.
template <class Operand>
Float4 mmac(Operand a, Operand b, Float4 c, float (*widen)(unsigned short)) {
  struct Inputs {
    float a[4], b[4];
  } mine;
  for (int i = 0; i < 4; ++i) {
    mine.a[i] = widen(a[i]);
    mine.b[i] = widen(b[i]);
  }
  const Lanes<Inputs> lanes = exchange(mine);
  for (int i = 0; i < 4; ++i) {
    const int row = own_lane() % 16, col = 4 * i + own_lane() / 16;
    for (int k = 0; k < 16; ++k) c[i] += lanes[k / 4 * 16 + row].a[k % 4] * lanes[k / 4 * 16 + col].b[k % 4];
  }
  return c;
}

inline Float4 mmac_f16(Half4 a, Half4 b, Float4 c) { return mmac(a, b, c, from_float16); }
inline Float4 mmac_bf16(Short4 a, Short4 b, Float4 c) { return mmac(a, b, c, from_bfloat16); }

}  // namespace anywarp::sim

#define __builtin_amdgcn_mmac_f32_16x16x16f16 anywarp::sim::mmac_f16
#define __builtin_amdgcn_mmac_f32_16x16x16bf16 anywarp::sim::mmac_bf16
