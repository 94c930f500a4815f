#pragma once

#include "device/gpu/driver.h"

namespace anywarp::sim {

// It refuses what the manual of cuTensorMapEncodeTiled does.
TensorMap tensor_map_of(const TensorTiling& tiling);

}  // namespace anywarp::sim
