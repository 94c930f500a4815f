#pragma once

#include <map>

#include "models/layer.h"

namespace anywarp {

// A family makes the layer whose weights are called `name`.*.
using Family = std::unique_ptr<Layer>(Weights& weights, const std::string& name, const ModelConfig& config);

Family llama_layer;
Family qwen2_layer;
Family qwen3_layer;

// By config.json's model_type.
inline std::map<std::string, Family*> families() {
  return {{"llama", llama_layer}, {"qwen2", qwen2_layer}, {"qwen3", qwen3_layer}};
}

}  // namespace anywarp
