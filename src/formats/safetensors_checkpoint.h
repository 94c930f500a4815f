#pragma once

#include "formats/checkpoint.h"

namespace anywarp {

// The model in `folder`. If `path` is a weights file or an index, it says which set of weights is meant.
std::unique_ptr<Checkpoint> open_safetensors(const fs::path& folder, const fs::path& path, const TensorLayout& layout);

}  // namespace anywarp
