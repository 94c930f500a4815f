#pragma once

#include <string>

#include "core/dtype.h"

namespace anywarp {

// Optional fast paths. Everything runs without any of them.
struct Features {
  bool matrix = false;  // matrix units, for both 16-bit types
  bool async_copy = false;
  bool early_launch = false;
  bool graphs = false;
  bool blas = false;
};

// `features` without those that ANYWARP_DISABLE lists.
Features without_disabled(Features features);

// What a card can do: all that kernels and their launchers may know of it.
struct Target {
  std::string vendor;
  std::string architecture;  // "sm_90", "gfx928"
  std::string prelude;       // the path of an embedded source
  int warp_size = 0;
  int cores = 0;         // multiprocessors, or compute units
  int shared_bytes = 0;  // the most that a block can have
  Features features;

  bool has_matrix_unit(DType dtype) const { return features.matrix && size_of(dtype) == 2; }
};

}  // namespace anywarp
