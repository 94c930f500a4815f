// Qwen3: Llama with a norm on each query and key head.
#include "models/families.h"

namespace anywarp {

std::unique_ptr<Layer> qwen3_layer(Weights& weights, const std::string& name, const ModelConfig& config) {
  const SelfAttention::Options attention{
      .qkv_bias = config.attention_bias, .output_bias = config.attention_bias, .head_norms = true};
  return std::make_unique<PreNormLayer>(weights, name, config, attention, /*mlp_bias=*/false);
}

}  // namespace anywarp
