#pragma once

#include "models/layers/basic.h"
#include "models/model_config.h"

namespace anywarp {

// One small layer that guesses the token after next. At each position it reads features of the model's hidden states
// there, and the embedding of the token that follows. It then makes the features of the next position itself, so it can
// go on guessing without the model. All tensors are float32, with a row for each token.
class DraftHead {
 public:
  virtual ~DraftHead() = default;

  // The layers whose inputs it reads, side by side. If there are none, it reads the output of the last layer.
  virtual std::vector<int> tapped_layers() const { return {}; }

  // features: [tokens, hidden] are made from the hidden states that it reads.
  virtual void make_features(const Step& step, const Tensor& features, const Tensor& hidden) const = 0;

  // Only as much of advance() as puts the tokens into the head's cache. It changes no feature.
  virtual void fill_cache(const Step& step, const Tensor& features, const Tensor& embeddings) const = 0;

  // Replaces the features with those of the next position. Returns what the output matrix multiplies.
  virtual Input advance(const Step& step, const Tensor& features, const Tensor& embeddings) const = 0;
};

// [tokens, 2 x width] in the workspace: the two inputs, each normalised.
Tensor side_by_side(const Step& step, const Input& left, const Input& right);

// The model's own head, for multi-token prediction (MTP). config.mtp_layer must be set.
std::unique_ptr<DraftHead> make_mtp_head(Builder& builder, const ModelConfig& config);

// A tensor that the files have only if they have that head.
std::string mtp_tensor_name(const ModelConfig& config);

}  // namespace anywarp
