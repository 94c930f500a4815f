#include "models/model_config.h"

#include <algorithm>

namespace anywarp {

void ModelConfig::fit_rotation(int context) {
  const auto fit = [&](auto& attention) {
    if constexpr (requires { attention.rotary; }) {
      RotarySpec& rotary = attention.rotary;
      if (rotary.short_frequencies.empty() || context > rotary.original_positions) return;
      rotary.inverse_frequencies = rotary.short_frequencies;
      rotary.description += ", with the factors of short contexts";
    }
  };
  for (LayerSpec& layer : layers) std::visit(fit, layer.attention);
  if (mtp_layer) std::visit(fit, mtp_layer->attention);
}

int ModelConfig::latest_split() const {
  int latest = num_layers() - 1;
  for (const LayerSpec& layer : layers) {
    if (const auto* attention = std::get_if<AttentionSpec>(&layer.attention))
      latest = std::min(latest, attention->cache_layer.value_or(latest));
  }
  return latest;
}

}  // namespace anywarp
