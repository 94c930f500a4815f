#pragma once

#include "engine/loaded_model.h"
#include "formats/quantize/write_gguf.h"

namespace anywarp {

// As aw_quantize_json describes it.
gguf::Written quantize_model(const fs::path& model, const fs::path& out, std::string_view metadata,
                             const LoadOptions& options);

}  // namespace anywarp
