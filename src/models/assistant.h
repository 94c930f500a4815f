// An assistant: a few narrow layers that were trained to draft for one model, and are published apart from it. They
// have no keys or values of their own, and attend to the model's. So they cost nothing for a prompt, and no cache.
#pragma once

#include "models/layers/decoder_layer.h"
#include "models/model.h"

namespace anywarp {

struct Assistant {
  Model model;            // each layer's cache_layer is a layer of the model that it drafts for
  int feature_width = 0;  // that model's hidden size
};

// Nothing if the files at `path` are not an assistant. Throws if it was not made for a model like `target`.
std::optional<Assistant> open_assistant(const fs::path& path, const ModelConfig& target, bool random_weights);

class AssistantLayers {
 public:
  // `builder` must know the caches of the model's layers.
  AssistantLayers(Builder& builder, const Assistant& assistant);

  // From the features of a position and the embedding of the token after it, both float32 [tokens, feature_width].
  // Replaces the features with those of the next position. Returns what the output matrix multiplies.
  Input advance(const Step& step, const Tensor& features, const Tensor& embeddings) const;

  const Linear& output() const { return output_; }

 private:
  AssistantLayers(const BlockSite& site, const Assistant& assistant);

  Linear pre_projection_;
  std::vector<DecoderLayer> layers_;
  RmsNorm norm_;
  Linear post_projection_;
  Linear output_;
};

}  // namespace anywarp
