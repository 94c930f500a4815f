// MetaX's spelling of the primitives. Its compiler takes no assembly.
#pragma once

#if AW_USE_HALF
#include <maca_fp16.h>

#include "kernels/gpu/prelude/half_type.h"
#endif
#include "kernels/gpu/prelude/row_per_lane.h"

#define AW_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)

namespace anywarp::native {

#if AW_USE_SHUFFLE
// The mask's type picks the overload: with 32 bits, the warp would act as two.
template <class T>
AW_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(0xffffffffffffffffUL, value, mask, kWarpSize);
}

template <class T>
AW_DEVICE T shuffle_xor_among(u32 members, T value, int mask) {
  return __shfl_xor_sync(members * 0x100000001UL, value, mask, kWarpSize);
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
// There is no instruction for the dot product, but there is one for the look-up.
AW_DEVICE int dot_int8(int a, int b, int sum) {
  AW_UNROLL
  for (int i = 0; i < 32; i += 8) sum += static_cast<signed char>(a >> i) * static_cast<signed char>(b >> i);
  return sum;
}

#define AW_NATIVE_SELECT_BYTES
AW_DEVICE u32 select_bytes(u32 low, u32 high, u32 indices) { return __builtin_mxc_byte_perm(high, low, indices); }
#endif

#if AW_USE_MATRIX
struct MatrixUnit : ConsecutiveColumns<4> {
  using Pair = u32 __attribute__((vector_size(8)));
  static AW_DEVICE void multiply(f16, float (&c)[4], const Operand& a, const Operand& b) {
    assign(c, __builtin_mxc_mma_16x16x16f16(reinterpret<Pair>(b), reinterpret<Pair>(a), reinterpret<Floats4>(c)));
  }
  static AW_DEVICE void multiply(bf16, float (&c)[4], const Operand& a, const Operand& b) {
    assign(c, __builtin_mxc_mma_16x16x16bf16(reinterpret<Pair>(b), reinterpret<Pair>(a), reinterpret<Floats4>(c)));
  }
#if AW_USE_MATRIX_INT8
  static AW_DEVICE void multiply(i8x2, int (&c)[4], const Operand& a, const Operand& b) {
    AW_UNROLL
    for (int i = 0; i < 2; ++i)
      assign(c, __builtin_mxc_mma_16x16x16i8(int(b.word[i]), int(a.word[i]), reinterpret<Ints4>(c)));
  }
#endif
};
#endif

}  // namespace anywarp::native
