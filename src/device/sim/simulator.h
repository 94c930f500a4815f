#pragma once

#include "device/gpu/gpu_device.h"

namespace anywarp::sim {

// A GPU of that architecture, played by `threads` host threads. Throws if there is no such profile.
std::unique_ptr<GpuDevice> open_simulator(const std::string& architecture, int threads);

}  // namespace anywarp::sim
