// float16 conversions through the type __half, which the prelude's headers have declared.
#pragma once

#include "kernels/gpu/dialect.h"

namespace anywarp::native {

AW_DEVICE float widen_f16(u16 bits) { return __half2float(__ushort_as_half(bits)); }

AW_DEVICE u32 pack_f16(float low, float high) {
  return __half_as_ushort(__float2half(low)) | u32(__half_as_ushort(__float2half(high))) << 16;
}

}  // namespace anywarp::native
