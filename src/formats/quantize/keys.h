// A model's settings as GGUF keys, spelled as llama.cpp reads them.
#pragma once

#include <nlohmann/json.hpp>

#include "formats/model_config.h"
#include "formats/quantize/mix.h"

namespace anywarp::gguf {

using Keys = nlohmann::ordered_json;

// `metadata` is a JSON object of further keys under "tokenizer." and "general.", or empty. Throws for a model that
// GGUF cannot describe.
Keys keys_of(const ModelConfig& config, const Mix& mix, std::string_view metadata);

// The values of the tensor kRotaryDivisors, if keys alone cannot describe the rotary scaling.
std::vector<float> rotary_divisors(const ModelConfig& config);

}  // namespace anywarp::gguf
