#pragma once

#include "runtime/stages.h"

namespace anywarp {

// An encoder's layers [first, end), which lie on one device. Each item of a step must be a whole text. Before layer 0
// it adds the embeddings of positions and token types.
std::unique_ptr<Stage> make_encoder_stage(const ModelConfig& config, ModelBuilder& builder, int first, int end);

}  // namespace anywarp
