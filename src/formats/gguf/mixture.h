// The settings of experts and of latent attention in a GGUF file.
#pragma once

#include "formats/gguf/parts.h"
#include "formats/model_config.h"

namespace anywarp::gguf {

// The keys under an architecture's name.
struct ModelKeys {
  Json settings;
  std::string architecture;

  Json operator[](std::string_view key) const { return settings[format("{}.{}", architecture, key)]; }
};

// Both need the model's type and plain sizes. Its routing tells DeepSeek-V3 from V2, so the second may change the type.
void read_latent_attention(const ModelKeys& keys, ModelConfig& model);
void read_mixture(const Parts& parts, const ModelKeys& keys, ModelConfig& model);

}  // namespace anywarp::gguf
