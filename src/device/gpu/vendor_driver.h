#pragma once

#include "device/gpu/gpu_device.h"
#include "device/gpu/vendor_api.h"

namespace anywarp {

// Throws if the card cannot be used: no compiler for it, or a driver that refuses a context.
std::unique_ptr<GpuDevice> open_card(const Card& card);

}  // namespace anywarp
