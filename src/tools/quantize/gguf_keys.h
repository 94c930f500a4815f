// A model's settings as GGUF keys, spelled as llama.cpp reads them.
#pragma once

#include "formats/quantize/write_gguf.h"
#include "models/model_config.h"

namespace anywarp {

// `metadata` is a JSON object of further keys under "tokenizer." and "general.", or empty. Throws for a model that
// cannot be written as GGUF. `config` must outlive the result.
gguf::Description describe_for_gguf(const ModelConfig& config, const Mix& mix, std::string_view metadata);

}  // namespace anywarp
