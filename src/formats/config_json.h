#pragma once

#include <span>
#include <string>

#include "core/system.h"
#include "formats/model_config.h"

namespace anywarp {

constexpr int64_t kMaxConfigBytes = 4 << 20;

// Reads a Hugging Face config file, in the layout of transformers 4 or 5, and the generation_config.json beside it.
// Any setting that would change the result, and that we do not implement, is refused by name.
ModelConfig read_config_json(const fs::path& file, std::span<const std::string> model_types);

}  // namespace anywarp
