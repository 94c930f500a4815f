// What the HIP compilers of AMD and Hygon share. hipRTC declares __half and the shuffles by itself.
#pragma once

#include "kernels/gpu/prelude/row_per_lane.h"
#if AW_USE_HALF
#include "kernels/gpu/prelude/half_type.h"
#endif

// The second bound counts waves here, not blocks, so it is left out.
#define AW_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)

namespace anywarp::native {

#if AW_USE_SHUFFLE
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

#if AW_USE_MATRIX
using Halves4 = _Float16 __attribute__((vector_size(8)));
using Shorts4 = short __attribute__((vector_size(8)));
#endif

}  // namespace anywarp::native
