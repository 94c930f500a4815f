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

bool ModelConfig::reads_token_ids() const {
  return std::ranges::any_of(layers, [](const LayerSpec& layer) {
    const auto* moe = std::get_if<MoeSpec>(&layer.mlp);
    return layer.ngrams || (moe != nullptr && moe->routed_tokens > 0);
  });
}

int ModelConfig::shared_budget() const {
  for (const LayerSpec& layer : layers) {
    const auto* latent = std::get_if<LatentAttentionSpec>(&layer.attention);
    if (latent != nullptr && latent->borrows_choice) return latent->indexer.value().budget;
  }
  return 0;
}

}  // namespace anywarp
