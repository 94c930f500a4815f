#pragma once

#include "kernels/gpu/dialect.h"

namespace anywarp {

// The type of threadIdx and blockDim in a user's CUDA C.
struct Place {
  unsigned x, y, z;

  // For dim3 and uint3.
  template <class T, class = decltype(T::z)>
  AW_DEVICE operator T() const {
    return T{x, y, z};
  }
};

}  // namespace anywarp
