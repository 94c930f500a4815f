// The vision tower of a GGUF model lies in a file of its own, which llama.cpp calls an mmproj.
#pragma once

#include "models/vision/vision.h"

namespace anywarp {

// As open_vision(), for the model in `file`. If that gives null, it has set the model's no_vision.
std::unique_ptr<Vision> open_mmproj(const VisionFamily& family, Model& model, const fs::path& file,
                                    const fs::path& mmproj);

}  // namespace anywarp
