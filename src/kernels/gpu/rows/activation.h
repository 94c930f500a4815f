// The activations of core/activation.h. Constants: kGelu, kShifted, and kLimitBits, the bits of the float `limit`.
#pragma once

namespace anywarp {

// The result is activate(gate) * up_factor(up). The clamps keep a NaN.
AW_DEVICE float activate(float x) {
  if constexpr (kLimitBits != 0) x = x > __uint_as_float(kLimitBits) ? __uint_as_float(kLimitBits) : x;
  if constexpr (kShifted) return x * sigmoid(1.702f * x);
  if constexpr (kGelu) return x * sigmoid(x * (1.59576912f + 0.0713548163f * x * x));
  return silu(x);
}

AW_DEVICE float up_factor(float x) {
  if constexpr (kLimitBits != 0) {
    const float limit = __uint_as_float(kLimitBits);
    x = x > limit ? limit : x < -limit ? -limit : x;
  }
  return kShifted ? x + 1 : x;
}

}  // namespace anywarp
