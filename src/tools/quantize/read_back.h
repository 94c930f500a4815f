#pragma once

#include "core/system.h"
#include "models/model_config.h"

namespace anywarp {

// Throws unless the header of that GGUF file gives the model `config` again. GGUF has no key for many settings, which
// its readers take to be as in the family's published models.
void check_read_back(const ModelConfig& config, const fs::path& file);

}  // namespace anywarp
