// PEFT's LoRA adapters, merged into the weights as they are read.
#pragma once

#include "formats/checkpoint.h"

namespace anywarp {

constexpr const char* kAdapterConfig = "adapter_config.json";

// Throws for a setting of the adapter in `folder` that is not implemented. It needs none of the adapter's weights.
void check_adapter_config(const fs::path& folder);

// `base` with the adapter in `folder`. A quantised matrix that the adapter changes comes unpacked. If the base is
// `tied` and the adapter changes its embedding or its output matrix, the result has the two apart.
std::unique_ptr<Checkpoint> with_adapter(std::unique_ptr<Checkpoint> base, const fs::path& folder,
                                         const TensorLayout& layout, bool tied);

}  // namespace anywarp
