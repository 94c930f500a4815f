// Each vendor's fp16 header.
#pragma once

#include "device/sim/builtins/common.h"

struct __half {
  unsigned short bits;
};
inline __half __ushort_as_half(unsigned short bits) { return {bits}; }
inline unsigned short __half_as_ushort(__half value) { return value.bits; }
inline float __half2float(__half value) { return anywarp::sim::from_float16(value.bits); }
inline __half __float2half(float value) { return {anywarp::sim::to_float16(value)}; }
