#pragma once

struct __half {
  unsigned short bits;
};
__device__ __half __ushort_as_half(unsigned short), __float2half(float);
__device__ unsigned short __half_as_ushort(__half);
__device__ float __half2float(__half);
