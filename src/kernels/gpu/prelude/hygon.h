// Hygon's spelling of the primitives. Its mmac instruction takes its inputs as AMD's mfma does, but lays its result
// out differently.
#pragma once

#include "kernels/gpu/dialect.h"

// In HIP the second bound counts waves, not blocks, so it is left out.
#define AW_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)

namespace anywarp::native {

template <class T>
AW_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor(value, mask, kWarpSize);
}

AW_DEVICE float widen_f16(u16 bits) { return __half2float(__ushort_as_half(bits)); }

AW_DEVICE u32 pack_f16(float low, float high) {
  return __half_as_ushort(__float2half(low)) | u32(__half_as_ushort(__float2half(high))) << 16;
}

#if AW_USE_MATRIX

struct MatrixUnit {
  using Operand = Words<2>;
  static constexpr int kRows = 1;
  static constexpr int kRun = 1;
  static constexpr int kRowFirstMask = 16;
  static constexpr int kRowEndMask = 64;
  static AW_DEVICE constexpr int row_slot(int) { return 0; }
  static AW_DEVICE int row(int) { return lane() % 16; }
  static AW_DEVICE int col(int i) { return 4 * i + lane() / 16; }
  static AW_DEVICE int a_row(int) { return lane() % 16; }
  static AW_DEVICE int a_k(int i) { return lane() / 16 * 4 + i; }
  static AW_DEVICE int b_col(int) { return lane() % 16; }
  static AW_DEVICE int b_k(int i) { return a_k(i); }
  static AW_DEVICE int chained_k(int k) { return k % 4 * 4 + k / 4; }

  template <class T>
  static AW_DEVICE void multiply(T, float (&c)[4], const Operand& a, const Operand& b) {
    using Floats = float __attribute__((vector_size(16)));
    using Halves = _Float16 __attribute__((vector_size(8)));
    using Shorts = short __attribute__((vector_size(8)));
    Floats sum = {c[0], c[1], c[2], c[3]};
    if constexpr (kSame<T, f16>) {
      sum = __builtin_amdgcn_mmac_f32_16x16x16f16(__builtin_bit_cast(Halves, a), __builtin_bit_cast(Halves, b), sum);
    } else {
      sum = __builtin_amdgcn_mmac_f32_16x16x16bf16(__builtin_bit_cast(Shorts, a), __builtin_bit_cast(Shorts, b), sum);
    }
    AW_UNROLL
    for (int i = 0; i < 4; ++i) c[i] = sum[i];
  }
};

#endif

}  // namespace anywarp::native
