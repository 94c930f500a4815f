// Iluvatar's spelling of the primitives. It looks like CUDA, but its warps have 64 lanes and it takes no PTX.
#pragma once

#if AW_USE_HALF
#include <cuda_fp16.h>

#include "kernels/gpu/prelude/half_type.h"
#endif
#include "kernels/gpu/prelude/row_per_lane.h"

#define AW_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)

namespace anywarp::native {

#if AW_USE_SHUFFLE
// The form without a mask, whose width differs between releases.
template <class T>
AW_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor(value, mask, kWarpSize);
}

template <class T>
AW_DEVICE T shuffle_xor_among(u32, T value, int mask) {
  return shuffle_xor(value, mask);
}
#endif

#if AW_USE_BALLOT
template <class T>
AW_DEVICE u32 ballot(u32, T predicate) {
  const auto bits = __ballot_sync(0xffffffffffffffffUL, predicate);
  static_assert(sizeof bits == 8, "this toolkit's ballot does not cover a warp of 64");
  return u32(bits >> (lane() & 32));
}
#endif

#if AW_USE_INT8_DOT
AW_DEVICE int dot_int8(int a, int b, int sum) { return __dp4a(a, b, sum); }
#endif

#if AW_USE_MATRIX
// The instruction gives a lane the same four rows of both its operands, so our two lie across each other.
struct MatrixUnit : RowPerLane<4> {
  static constexpr int kRun = 1;
  static constexpr bool kConsecutiveDepth = false;
  static AW_DEVICE int col(int i) { return 4 * i + group(); }
  static AW_DEVICE int a_k(int i) { return 2 * group() + i % 2 + i / 2 * 8; }
  static AW_DEVICE int b_col(int i) { return a_k(i); }
  static AW_DEVICE int b_k(int) { return lane() % 16; }
  static AW_DEVICE int chained_k(int k) { return k % 8 / 2 + 4 * (k % 2 + k / 8 * 2); }

  static constexpr bool kOperandsAlike = false;
  static AW_DEVICE int b_part(int) { return lane() % 8 / 2; }
  static AW_DEVICE int b_place(int) { return lane() % 2 + lane() % 16 / 8 * 2; }

  static AW_DEVICE void multiply(f16, float (&c)[4], const Operand& a, const Operand& b) {
    using Four = _Float16 __attribute__((vector_size(8)));
    assign(c, __ivcorex_matrix_mad_f32x4_f16x4(reinterpret<Four>(b), reinterpret<Four>(a), reinterpret<Floats4>(c)));
  }
  static AW_DEVICE void multiply(bf16, float (&c)[4], const Operand& a, const Operand& b) {
    using Four = __bf16 __attribute__((vector_size(8)));
    assign(c, __ivcorex_matrix_mad_f32x4_bf16x4(reinterpret<Four>(b), reinterpret<Four>(a), reinterpret<Floats4>(c)));
  }
};
#endif

}  // namespace anywarp::native
