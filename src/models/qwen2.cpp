// Qwen2, Qwen2.5 and the DeepSeek-R1 distills of them: Llama with biases on queries, keys and values.
#include "models/families.h"

namespace anywarp {

std::unique_ptr<Layer> qwen2_layer(Weights& weights, const std::string& name, const ModelConfig& config) {
  const SelfAttention::Options attention{.qkv_bias = true};
  return std::make_unique<PreNormLayer>(weights, name, config, attention, /*mlp_bias=*/false);
}

}  // namespace anywarp
