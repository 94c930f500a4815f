// NVIDIA's builtins. Its assembly is modelled in ptx.h.
#pragma once

#include "device/sim/builtins/dp4a.h"

template <class T>
T __shfl_xor_sync(unsigned members, T value, int mask, int width = 32) {
  return anywarp::sim::shuffle_xor(value, mask, width, members);
}
