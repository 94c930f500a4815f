#pragma once

#include "device/device.h"
#include "tools/doctor/check.h"

namespace anywarp::doctor {

// Every op in `dtype`, against the same op in float32 on the CPU's portable kernels.
std::vector<Check> check_ops(Device& device, DType dtype);

}  // namespace anywarp::doctor
