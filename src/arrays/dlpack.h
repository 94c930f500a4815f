// DLPack 1.0, by which libraries lend each other arrays. `managed` is a DLManagedTensorVersioned if `versioned`, and
// otherwise a DLManagedTensor.
#pragma once

#include "arrays/array_device.h"

namespace anywarp::arrays {

struct DlpackDevice {
  int32_t type;
  int32_t index;
};
DlpackDevice dlpack_device(Device& device);

// What the other library sees. Here complex numbers are pairs of real ones, along a last axis that lies together.
enum class Numbers { kReal, kComplex };

void* to_dlpack(const Tensor& array, bool versioned, Numbers numbers);

// Takes `managed` over, unless it throws.
Tensor from_dlpack(ArrayDevice& device, void* managed, bool versioned, Numbers numbers);

void free_dlpack(void* managed, bool versioned);

}  // namespace anywarp::arrays
