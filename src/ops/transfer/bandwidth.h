#pragma once

#include "tensor/tensor.h"

namespace anywarp::ops {

// Reads `data`, a whole number of MiB, as fast as the device can. Its content is undefined afterwards.
// A CPU thread reads `streams` places at once.
void read_memory(const Tensor& data, int streams = 2);

// Bytes a second that a plain read of the device's memory reaches, at best: the ceiling of decoding.
double measure_read_bandwidth(Device& device);

}  // namespace anywarp::ops
