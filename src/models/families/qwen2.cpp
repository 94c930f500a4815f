// Qwen2, Qwen2.5 and the DeepSeek-R1 distills of them: Llama with biases on queries, keys and values.
// Qwen2-MoE has experts, and a gate on a shared one.
#include "models/families.h"

namespace anywarp {

std::unique_ptr<Layer> qwen2_layer(Weights& weights, int index, const ModelConfig& config) {
  return dense_or_mixture(weights, index, config, {.qkv_bias = config.model_type == "qwen2" || config.attention_bias},
                          {.shared = "shared_expert", .shared_gate = true});
}

}  // namespace anywarp
