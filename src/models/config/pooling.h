// What a model's files say of pooling. Both are called after the family has read the model, and may amend what it set.
#pragma once

#include "models/config/gguf.h"
#include "models/config/hf.h"

namespace anywarp {

// Whether the config is that of a ...ForSequenceClassification.
bool has_classifier(const HfConfig& config);

// From the config, and from the files that sentence-transformers keeps beside it.
void read_pooling(const HfConfig& config, const fs::path& folder, ModelConfig& model);

void read_pooling(const GgufConfig& config, ModelConfig& model);

}  // namespace anywarp
