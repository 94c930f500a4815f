// Qwen3: Llama with a norm on each query and key head. Qwen3-MoE has experts, and no shared one.
#include "models/families.h"

namespace anywarp {

std::unique_ptr<Layer> qwen3_layer(Weights& weights, int index, const ModelConfig& config) {
  return dense_or_mixture(
      weights, index, config,
      {.qkv_bias = config.attention_bias, .output_bias = config.attention_bias, .head_norms = true});
}

}  // namespace anywarp
