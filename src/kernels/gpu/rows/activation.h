// The activations of core/activation.h. Constants: kGelu, kShifted, and kLimitBits, the bits of the float `limit`.
#pragma once

namespace anywarp {

// activation(gate) * up. The clamps keep a NaN.
AW_DEVICE float activate(float gate, float up) {
  if constexpr (kLimitBits != 0) {
    const float limit = __uint_as_float(u32(kLimitBits));
    gate = gate > limit ? limit : gate;
    up = up > limit ? limit : up < -limit ? -limit : up;
  }
  if constexpr (kShifted) return gate * sigmoid(1.702f * gate) * (up + 1);
  if constexpr (kGelu) return gate * sigmoid(gate * (1.59576912f + 0.0713548163f * gate * gate)) * up;
  return silu(gate) * up;
}

}  // namespace anywarp
