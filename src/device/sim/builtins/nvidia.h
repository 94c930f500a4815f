// NVIDIA's builtins. Its assembly is modelled in ptx.h.
#pragma once

#include "device/sim/builtins/dp4a.h"

template <class T>
T __shfl_xor_sync(unsigned members, T value, int mask, int width = 32) {
  return anywarp::sim::shuffle_xor(value, mask, width, members);
}

// The prelude calls it with every lane.
AW_SIM_UNCHECKED inline int __shfl_sync(unsigned, int value, int source) {
  return anywarp::sim::exchange(value)[source];
}

inline unsigned __ballot_sync(unsigned members, int predicate) { return anywarp::sim::ballot(predicate) & members; }

// Each of the selector's four low nibbles picks one of the eight bytes, of which x has the first four.
inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  const unsigned long bytes = x | static_cast<unsigned long>(y) << 32;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}
