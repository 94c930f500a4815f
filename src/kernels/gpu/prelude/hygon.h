// Hygon's mmac takes its inputs as AMD's mfma does, but gives a lane every fourth column of one row.
#pragma once

#include "kernels/gpu/prelude/hip.h"

#if AW_USE_MATRIX

#if __has_builtin(__builtin_hcu_mmac_f32_16x16x16_f16)
#define AW_MMAC_F16 __builtin_hcu_mmac_f32_16x16x16_f16
#define AW_MMAC_BF16 __builtin_hcu_mmac_f32_16x16x16_bf16
#else
#define AW_MMAC_F16 __builtin_amdgcn_mmac_f32_16x16x16f16
#define AW_MMAC_BF16 __builtin_amdgcn_mmac_f32_16x16x16bf16
#endif

namespace anywarp::native {

struct MatrixUnit : RowPerLane<4> {
  static constexpr int kRun = 1;
  static AW_DEVICE int col(int i) { return 4 * i + group(); }
  static AW_DEVICE int chained_k(int k) { return k % 4 * 4 + k / 4; }

  // Hygon's own TileLang forbids its compiler to move instructions into branches. An empty statement that takes the
  // result does that for mmac alone, which needs every lane's operands.
  template <class T, class Sums>
  static AW_DEVICE void assign(T (&c)[4], Sums sums) {
#ifdef __clang__  // the simulator's GCC has no such registers
    asm volatile("" : "+v"(sums));
#endif
    native::assign(c, sums);
  }

  static AW_DEVICE void multiply(f16, float (&c)[4], const Operand& a, const Operand& b) {
    assign(c, AW_MMAC_F16(reinterpret<Halves4>(a), reinterpret<Halves4>(b), reinterpret<Floats4>(c)));
  }
  static AW_DEVICE void multiply(bf16, float (&c)[4], const Operand& a, const Operand& b) {
    assign(c, AW_MMAC_BF16(reinterpret<Shorts4>(a), reinterpret<Shorts4>(b), reinterpret<Floats4>(c)));
  }
#if AW_USE_MATRIX_INT8
  static AW_DEVICE void multiply(i8x2, int (&c)[4], const Operand& a, const Operand& b) {
#if __has_builtin(__builtin_hcu_mmac_i32_16x16x32_i8)
    assign(c, __builtin_hcu_mmac_i32_16x16x32_i8(reinterpret<Ints2>(a), reinterpret<Ints2>(b), reinterpret<Ints4>(c)));
#else
    assign(c, __builtin_amdgcn_mmac_i32_16x16x32i8(reinterpret<long>(a), reinterpret<long>(b), reinterpret<Ints4>(c)));
#endif
  }
#endif
};

}  // namespace anywarp::native

#endif
