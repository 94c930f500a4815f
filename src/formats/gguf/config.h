#pragma once

#include <span>
#include <string>

#include "formats/gguf/parts.h"
#include "formats/model_config.h"

namespace anywarp::gguf {

// A model's settings, from its keys and from which tensors it has. Any setting that would change the result, and that
// we do not implement, is refused by name.
ModelConfig read_config(const Parts& parts, std::span<const std::string> model_types);

// The tensor of divisors for the rotary frequencies, which is how Llama 3's scaling is stored. read_config() applies
// it.
constexpr const char* kRotaryDivisors = "rope_freqs.weight";

}  // namespace anywarp::gguf
