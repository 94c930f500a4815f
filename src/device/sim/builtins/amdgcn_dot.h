// The int8 dot product of AMD's and Hygon's compilers, which changed its name with gfx11.
#pragma once

#include "device/sim/builtins/common.h"

namespace anywarp::sim {

inline int accumulate(int dot, int c, bool clamp) {
  int sum = 0;
  return __builtin_add_overflow(dot, c, &sum) && clamp ? (c < 0 ? -0x7fffffff - 1 : 0x7fffffff) : sum;
}

}  // namespace anywarp::sim

#if defined(__GFX11__) || defined(__GFX12__)

#define AW_SIM_HAS___builtin_amdgcn_sudot4 1
inline int __builtin_amdgcn_sudot4(bool a_signed, int a, bool b_signed, int b, int c, bool clamp) {
  return anywarp::sim::accumulate(anywarp::sim::dot4(a_signed, a, b_signed, b), c, clamp);
}

#elif defined(__gfx906__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx926__) || \
    defined(__gfx928__) || defined(__gfx936__)

#define AW_SIM_HAS___builtin_amdgcn_sdot4 1
inline int __builtin_amdgcn_sdot4(int a, int b, int c, bool clamp) {
  return anywarp::sim::accumulate(anywarp::sim::dot4(true, a, true, b), c, clamp);
}

#endif
