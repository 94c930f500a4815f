// The activations of core/activation.h.
#pragma once

namespace anywarp {

template <bool kGeluTanh>
AW_DEVICE float activate(float x) {
  if constexpr (kGeluTanh) return x * sigmoid(x * (1.59576912f + 0.0713548163f * x * x));
  return silu(x);
}

}  // namespace anywarp
