// MetaX's builtins. The layout is that of tilelang-metax's mma_layout.py. There is no __dp4a.
#pragma once

#include "device/sim/builtins/vectors.h"

template <class T>
T __shfl_xor_sync(unsigned long members, T value, int mask, int width = 64) {
  return anywarp::sim::shuffle_xor(value, mask, width, members);
}

// The mask's type chooses the overload, and with 32 bits each half of the warp is on its own.
template <class T>
T __shfl_xor_sync(unsigned members, T value, int mask, int width = 32) {
  return anywarp::sim::shuffle_xor(value, mask < 32 ? mask : 0, width < 32 ? width : 32, members * 0x100000001ul);
}

inline unsigned long __ballot_sync(unsigned long members, int predicate) {
  return anywarp::sim::ballot(predicate) & members;
}

// Each byte of the selector picks one of the eight, of which the second argument has the first four.
inline unsigned __builtin_mxc_byte_perm(unsigned high, unsigned low, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    const unsigned pick = selector >> 8 * i & 255;
    if (pick > 7) anywarp::sim::fail("used a selector of byte_perm that is not modelled");
    result |= ((pick < 4 ? low : high) >> pick % 4 * 8 & 255) << 8 * i;
  }
  return result;
}

namespace anywarp::sim {

// Lane L has A[L % 16][4 (L / 16) + j], B[4 (L / 16) + j][L % 16] and C[4 (L / 16) + j][L % 16].
AW_SIM_UNCHECKED inline Vec<float, 4> mxc_mma(Vec<unsigned, 2> a, Vec<unsigned, 2> b, Vec<float, 4> c, Wait product) {
  Tiles& tiles = core().tiles;
  const int lane = own_lane();
  for (int j = 0; j < 4; ++j) {
    tiles.a[lane % 16][4 * (lane / 16) + j] = a[j / 2] >> j % 2 * 16;
    tiles.b[4 * (lane / 16) + j][lane % 16] = b[j / 2] >> j % 2 * 16;
  }
  wait(product);
  for (int j = 0; j < 4; ++j) c[j] += tiles.product[4 * (lane / 16) + j][lane % 16];
  return c;
}

}  // namespace anywarp::sim

#define AW_SIM_HAS___builtin_mxc_mma_16x16x16f16 1
#define AW_SIM_HAS___builtin_mxc_mma_16x16x16bf16 1
AW_SIM_MATRIX_BUILTIN(__builtin_mxc_mma_16x16x16f16, unsigned, 2, 4, mxc_mma, kFloat16Product)
AW_SIM_MATRIX_BUILTIN(__builtin_mxc_mma_16x16x16bf16, unsigned, 2, 4, mxc_mma, kBFloat16Product)

inline anywarp::sim::Vec<int, 4> __builtin_mxc_mma_16x16x16i8(int a, int b, anywarp::sim::Vec<int, 4> c) {
  using namespace anywarp::sim;
  return multiply_bytes<4>(a, b, c, [](auto left, auto right, Vec<float, 4> sums, Wait product) {
    return mxc_mma(Vec<unsigned, 2>(left), Vec<unsigned, 2>(right), sums, product);
  });
}
