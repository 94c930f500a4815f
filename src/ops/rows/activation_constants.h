#pragma once

#include <bit>

#include "core/activation.h"
#include "device/gpu/kernel.h"

namespace anywarp::ops {

// With the constants of kernels/gpu/rows/activation.h.
inline Kernel with_activation(Kernel kernel, Activation activation) {
  return kernel.flag("kGelu", activation.kind == Activation::kGeluTanh)
      .flag("kShifted", activation.kind == Activation::kShiftedSwiglu)
      .constant("kLimitBits", std::bit_cast<int32_t>(activation.limit));
}

}  // namespace anywarp::ops
