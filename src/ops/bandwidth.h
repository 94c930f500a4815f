#pragma once

#include "device/device.h"

namespace anywarp::ops {

// Bytes a second that a plain read of the device's memory reaches, at best: the ceiling of decoding.
double measure_read_bandwidth(Device& device);

}  // namespace anywarp::ops
