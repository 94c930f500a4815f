// Llama 1 to 3, and SmolLM2.
#include "models/families.h"

namespace anywarp {

std::unique_ptr<Layer> llama_layer(Weights& weights, int index, const ModelConfig& config) {
  const SelfAttention::Options attention{.qkv_bias = config.attention_bias, .output_bias = config.attention_bias};
  return std::make_unique<PreNormLayer<>>(weights, index, config, attention,
                                          GatedMlp::Options{.bias = config.mlp_bias});
}

}  // namespace anywarp
