// The dot products of AMD's and Hygon's compilers. That of int8 changed its name with gfx11.
#pragma once

#include "device/sim/builtins/vectors.h"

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

inline float __builtin_amdgcn_fdot2(anywarp::sim::Vec<_Float16, 2> a, anywarp::sim::Vec<_Float16, 2> b, float c,
                                    bool clamp) {
  if (clamp) anywarp::sim::fail("clamped a float16 dot product, which is not modelled");
  for (int i = 0; i < 2; ++i) c += anywarp::sim::from_float16(a[i]) * anywarp::sim::from_float16(b[i]);
  return c;
}

// v_perm_b32: each byte of the selector picks one of the eight, of which the second argument has the first four. The
// selectors from 8 on, which give signs and constants, are not modelled.
inline unsigned __builtin_amdgcn_perm(unsigned high, unsigned low, unsigned selector) {
  if (selector & 0xf8f8f8f8) __builtin_trap();
  const unsigned long bytes = low | static_cast<unsigned long>(high) << 32;
  unsigned result = 0;
  for (int i = 0; i < 32; i += 8) result |= (bytes >> (selector >> i & 7) * 8 & 255) << i;
  return result;
}
