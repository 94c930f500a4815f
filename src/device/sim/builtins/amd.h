// AMD's matrix builtins. In all of them lane l gives row l % 16 of A and column l % 16 of B, and gets part of column
// l % 16 of the result; its group, l / 16, decides which k and which rows.
#pragma once

#include "device/sim/builtins/amdgcn_dot.h"
#include "device/sim/builtins/vectors.h"

namespace anywarp::sim {

// mfma, with 4 elements a lane, and the wmma of gfx12, with 8: a group has one run of k, and the same run of rows.
template <class Operand, class Sums>
AW_SIM_UNCHECKED Sums multiply_runs(Operand a, Operand b, Sums c, Wait product) {
  constexpr int kRun = sizeof(Sums) / sizeof(float);
  Tiles& tiles = core().tiles;
  const int across = own_lane() % 16, first = own_lane() / 16 * kRun;
  for (int i = 0; i < kRun; ++i) {
    tiles.a[across][first + i] = a[i];
    tiles.b[first + i][across] = b[i];
  }
  wait(product);
  for (int i = 0; i < kRun; ++i) c[i] += tiles.product[first + i][across];
  return c;
}

// The wmma of gfx11: both groups give all 16 k, and they get alternate rows.
template <class Operand>
AW_SIM_UNCHECKED Vec<float, 8> multiply_mirrored(Operand a, Operand b, Vec<float, 8> c, Wait product) {
  struct Operands {
    unsigned long word[8];
  } mine;
  __builtin_memcpy(mine.word, &a, sizeof a);
  __builtin_memcpy(mine.word + 4, &b, sizeof b);
  Tiles& tiles = core().tiles;
  const int lane = own_lane();
  if (lane < 16) {
    for (int k = 0; k < 16; ++k) {
      tiles.a[lane][k] = a[k];
      tiles.b[k][lane] = b[k];
    }
  }
  const Operands& mirrored = exchange(mine, product)[lane ^ 16];
  for (int i = 0; i < 8; ++i) {
    if (mirrored.word[i] != mine.word[i]) fail("gave wmma different operands in the two halves of a wave");
    c[i] += tiles.product[2 * i + lane / 16][lane % 16];
  }
  return c;
}

}  // namespace anywarp::sim

#define AW_SIM_WMMA_IU8(name, bytes, ...)                                                                  \
  inline anywarp::sim::Vec<int, 8> name(bool a_signed, anywarp::sim::Vec<int, bytes / 4> a, bool b_signed, \
                                        anywarp::sim::Vec<int, bytes / 4> b, anywarp::sim::Vec<int, 8> c,  \
                                        bool clamp) {                                                      \
    using namespace anywarp::sim;                                                                          \
    if (!a_signed || !b_signed || clamp) fail("used a form of wmma that is not modelled");                 \
    return multiply_bytes<bytes>(a, b, c, __VA_ARGS__);                                                    \
  }

#if defined(__gfx90a__) || defined(__gfx942__)

#define AW_SIM_MFMA(name, Element, product)                                                                    \
  inline anywarp::sim::Vec<float, 4> name(anywarp::sim::Vec<Element, 4> a, anywarp::sim::Vec<Element, 4> b,    \
                                          anywarp::sim::Vec<float, 4> c, int cbsz, int abid, int blgp) {       \
    if ((cbsz | abid | blgp) != 0) anywarp::sim::fail("used a broadcast mode of mfma, which is not modelled"); \
    return anywarp::sim::multiply_runs(a, b, c, anywarp::sim::product);                                        \
  }
#define AW_SIM_HAS___builtin_amdgcn_mfma_f32_16x16x16f16 1
#define AW_SIM_HAS___builtin_amdgcn_mfma_f32_16x16x16bf16_1k 1
AW_SIM_MFMA(__builtin_amdgcn_mfma_f32_16x16x16f16, _Float16, kFloat16Product)
AW_SIM_MFMA(__builtin_amdgcn_mfma_f32_16x16x16bf16_1k, short, kBFloat16Product)

#ifdef __gfx942__
inline anywarp::sim::Vec<int, 4> __builtin_amdgcn_mfma_i32_16x16x32_i8(long a, long b, anywarp::sim::Vec<int, 4> c,
#else
inline anywarp::sim::Vec<int, 4> __builtin_amdgcn_mfma_i32_16x16x16i8(int a, int b, anywarp::sim::Vec<int, 4> c,
#endif
                                                                       int cbsz, int abid, int blgp) {
  using namespace anywarp::sim;
  if ((cbsz | abid | blgp) != 0) fail("used a broadcast mode of mfma, which is not modelled");
  return multiply_bytes<4>(a, b, c, multiply_runs<Vec<unsigned short, 4>, Vec<float, 4>>);
}

#elif defined(__GFX11__)

#define AW_SIM_HAS___builtin_amdgcn_wmma_f32_16x16x16_f16_w32 1
#define AW_SIM_HAS___builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 1
AW_SIM_MATRIX_BUILTIN(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32, _Float16, 16, 8, multiply_mirrored, kFloat16Product)
AW_SIM_MATRIX_BUILTIN(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32, short, 16, 8, multiply_mirrored, kBFloat16Product)
AW_SIM_WMMA_IU8(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32, 16, multiply_mirrored<Vec<unsigned short, 16>>)

#elif defined(__GFX12__)

#define AW_SIM_HAS___builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 1
#define AW_SIM_HAS___builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 1
AW_SIM_MATRIX_BUILTIN(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12, _Float16, 8, 8, multiply_runs, kFloat16Product)
AW_SIM_MATRIX_BUILTIN(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12, short, 8, 8, multiply_runs, kBFloat16Product)
AW_SIM_WMMA_IU8(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12, 8,
                multiply_runs<Vec<unsigned short, 8>, Vec<float, 8>>)

#endif
