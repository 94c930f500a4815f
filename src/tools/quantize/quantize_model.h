#pragma once

#include "formats/quantize/write_gguf.h"
#include "runtime/loaded_model.h"

namespace anywarp {

// As aw_quantize_json describes it.
gguf::Written quantize_model(const fs::path& model, const fs::path& out, std::string_view metadata,
                             const LoadOptions& options);

}  // namespace anywarp
