// Hygon's mmac, as tilelang-hygon's hcu_mmac_layout.py describes it. gfx926 has it for float32 only.
#pragma once

#include "device/sim/builtins/amdgcn_dot.h"
#include "device/sim/builtins/vectors.h"

namespace anywarp::sim {

// Lane 16 g + r gives row r of A and column r of B for k = 4 g to 4 g + 3, and gets columns g, g + 4, ... of row r.
template <class Operand>
AW_SIM_UNCHECKED Vec<float, 4> mmac(Operand a, Operand b, Vec<float, 4> c, Wait product) {
  Tiles& tiles = core().tiles;
  const int r = own_lane() % 16, g = own_lane() / 16;
  for (int i = 0; i < 4; ++i) {
    tiles.a[r][4 * g + i] = a[i];
    tiles.b[4 * g + i][r] = b[i];
  }
  wait(product);
  for (int i = 0; i < 4; ++i) c[i] += tiles.product[r][4 * i + g];
  return c;
}

// With int8, k = 8 g to 8 g + 7.
template <class Bytes>
Vec<int, 4> mmac_bytes(Bytes a, Bytes b, Vec<int, 4> c) {
  return multiply_bytes<4>(a, b, c, mmac<Vec<unsigned short, 4>>);
}

}  // namespace anywarp::sim

// The spelling depends on the toolkit's release, not on the chip. Each profile has one, so that both are run.
#if defined(__gfx928__)
#define AW_SIM_HAS___builtin_amdgcn_mmac_f32_16x16x16f16 1
#define AW_SIM_HAS___builtin_amdgcn_mmac_f32_16x16x16bf16 1
AW_SIM_MATRIX_BUILTIN(__builtin_amdgcn_mmac_f32_16x16x16f16, _Float16, 4, 4, mmac, kFloat16Product)
AW_SIM_MATRIX_BUILTIN(__builtin_amdgcn_mmac_f32_16x16x16bf16, short, 4, 4, mmac, kBFloat16Product)
#define __builtin_amdgcn_mmac_i32_16x16x32i8 anywarp::sim::mmac_bytes<long>
#elif defined(__gfx936__)
#define AW_SIM_HAS___builtin_hcu_mmac_i32_16x16x32_i8 1
#define AW_SIM_HAS___builtin_hcu_mmac_f32_16x16x16_f16 1
#define AW_SIM_HAS___builtin_hcu_mmac_f32_16x16x16_bf16 1
AW_SIM_MATRIX_BUILTIN(__builtin_hcu_mmac_f32_16x16x16_f16, _Float16, 4, 4, mmac, kFloat16Product)
AW_SIM_MATRIX_BUILTIN(__builtin_hcu_mmac_f32_16x16x16_bf16, short, 4, 4, mmac, kBFloat16Product)
inline auto __builtin_hcu_mmac_i32_16x16x32_i8(anywarp::sim::Vec<int, 2> a, anywarp::sim::Vec<int, 2> b,
                                               anywarp::sim::Vec<int, 4> c) {
  return anywarp::sim::mmac_bytes(a, b, c);
}
#endif
