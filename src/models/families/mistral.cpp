// Mistral: Llama without biases, whose attention may see only a window of the latest positions.
#include "models/families.h"

namespace anywarp {

std::unique_ptr<Layer> mistral_layer(Weights& weights, int index, const ModelConfig& config) {
  return dense_or_mixture(weights, index, config, {.window = config.sliding_window});
}

}  // namespace anywarp
