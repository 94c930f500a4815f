// The settings of experts and of latent attention in a config.json. Absent keys mean what they do in transformers.
#pragma once

#include "formats/json.h"
#include "formats/model_config.h"

namespace anywarp {

// Each needs the model's type and plain sizes, and does nothing for a family that lacks its subject.
void read_mixture(const Json& config, ModelConfig& model);
void read_latent_attention(const Json& config, ModelConfig& model);

// For GGUF too. Each names the keys that it blames.
void check_routing(const Routing& routing, const Json& chosen, const Json& groups);
void check_latent(const ModelConfig& model, const Json& rank, const Json& rotary_dim);

}  // namespace anywarp
