// From a path to a model's description and weights.
#pragma once

#include "formats/checkpoint.h"
#include "models/model_config.h"

namespace anywarp {

struct Vision;

struct Model {
  // Whether one matrix is both the embedding and the output. A tied model that stores two uses both.
  bool tied() const {
    return config.tie_word_embeddings && !(checkpoint->has(kEmbeddingName) && checkpoint->has(kOutputName));
  }

  void leave_out_vision(std::string reason) {
    vision = nullptr;
    no_vision = std::move(reason);
    lost_vision = true;
  }

  ModelConfig config;
  std::unique_ptr<Checkpoint> checkpoint;

  // These are set by open_vision(); see models/vision/vision.h.
  std::shared_ptr<Vision> vision;
  std::string no_vision;      // a sentence on why that is null
  bool lost_vision = false;   // it has a tower, which is faulty or does not fit
  bool lacks_mmproj = false;  // it is a GGUF model that would take one
};

// Reads a Hugging Face config file, in the layout of transformers 4 or 5, and the files of settings beside it. A
// setting that would change the result, and that we do not implement, is refused by name. Here and below,
// `overrides` change the config: see config/overrides.h.
ModelConfig read_config_json(const fs::path& file, std::string_view overrides = {});

// `path` is a Hugging Face folder, a file in one, a GGUF file or its folder. Everything cheap is checked here, before
// any weight is read. A LoRA adapter beside safetensors weights is merged, and then the one in `adapter`, if given.
Model open_model(const fs::path& path, const fs::path& adapter = {}, std::string_view overrides = {});

// Random weights for the config at `path`: a folder, or a lone file of any name. A GGUF or a quantised folder opens as
// it is, so that each tensor keeps its type. Random matrices are quantised as the config says, unless `plain`.
Model random_model(const fs::path& path, std::string_view overrides = {}, bool plain = false);

}  // namespace anywarp
