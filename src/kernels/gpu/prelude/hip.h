// What the HIP compilers of AMD and Hygon share. hipRTC declares __half and the shuffles by itself.
#pragma once

#include "kernels/gpu/prelude/row_per_lane.h"
#if AW_USE_HALF
#include "kernels/gpu/prelude/half_type.h"
#endif

// The second bound counts the waves on each of a core's four SIMDs. Two are asked for where the kernel expects that
// many. On CDNA 2 and later this also keeps matrix results in ordinary registers. Other chips' matrix kernels may need
// more than half of the registers.
#if AW_USE_MATRIX && !(defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__))
#define AW_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)
#else
#define AW_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads, (threads) * (blocks) >= 512 ? 2 : 1)
#endif

#define AW_LOADS_IN_ORDER

namespace anywarp::native {

// Moved as four words, a Vector would be split into narrower accesses.
#define AW_NATIVE_VECTORS
using WholeVector = u32 __attribute__((vector_size(16)));

#if __has_builtin(__builtin_amdgcn_exp2f)
#define AW_NATIVE_EXP2
AW_DEVICE float exp2(float x) { return __builtin_amdgcn_exp2f(x); }
#endif

#if __has_builtin(__builtin_amdgcn_sched_barrier)
#define AW_NATIVE_KEEP_ORDER
AW_DEVICE void keep_order() { __builtin_amdgcn_sched_barrier(0); }
AW_DEVICE void compute_here(float& value) { asm volatile("" : "+v"(value)); }
#endif

#if AW_USE_SHUFFLE
template <class T>
AW_DEVICE T shuffle_xor_among(u32, T value, int mask) {
  return __shfl_xor(value, mask, kWarpSize);
}

// DPP moves values within a row of 16 lanes, without the trip through LDS. The empty statement keeps it out of
// branches, for the reason that amd.h gives for wmma.
#if defined(AW_HAS_DPP) && defined(__clang__)
template <int kControl>
AW_DEVICE int move_in_row(int value) {
  value = __builtin_amdgcn_update_dpp(0, value, kControl, 0xf, 0xf, true);
  asm volatile("" : "+v"(value));
  return value;
}
#endif

template <class T>
AW_DEVICE T shuffle_xor(T value, int mask) {
#if defined(AW_HAS_DPP) && defined(__clang__)
  if constexpr (sizeof value == 4) {
    constexpr int kXor1 = 0xb1, kXor2 = 0x4e, kXor3 = 0x1b, kXor7 = 0x141, kXor8 = 0x128;
    const int bits = reinterpret<int>(value), known = __builtin_constant_p(mask) ? mask : 0;
    if (known == 1) return reinterpret<T>(move_in_row<kXor1>(bits));
    if (known == 2) return reinterpret<T>(move_in_row<kXor2>(bits));
    if (known == 4) return reinterpret<T>(move_in_row<kXor3>(move_in_row<kXor7>(bits)));
    if (known == 8) return reinterpret<T>(move_in_row<kXor8>(bits));
  }
#endif
  return shuffle_xor_among(~0u, value, mask);
}
#endif

#if AW_USE_BALLOT
template <class T>
AW_DEVICE u32 ballot(u32, T predicate) {
  return u32(__ballot(predicate) >> (lane() & 32));
}
#endif

#if AW_USE_INT8_DOT
AW_DEVICE int dot_int8(int a, int b, int sum) {
#if defined(__GFX11__) || defined(__GFX12__)
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#else
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#endif
}

#define AW_NATIVE_SELECT_BYTES
AW_DEVICE u32 select_bytes(u32 low, u32 high, u32 indices) { return __builtin_amdgcn_perm(high, low, indices); }
#endif

#if AW_USE_FLOAT16_DOT
AW_DEVICE float dot_float16(u32 a, u32 b, float sum) {
  using Halves2 = _Float16 __attribute__((vector_size(4)));
  return __builtin_amdgcn_fdot2(reinterpret<Halves2>(a), reinterpret<Halves2>(b), sum, false);
}
#endif

#if AW_USE_MATRIX
using Halves4 = _Float16 __attribute__((vector_size(8)));
using Shorts4 = short __attribute__((vector_size(8)));
#endif

}  // namespace anywarp::native
