// Compiled into both kernels and the host, so it includes nothing.
#pragma once

namespace anywarp {

// A driver's own encoding of a TensorTiling (driver.h), by which a kernel asks for bulk copies.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

}  // namespace anywarp
