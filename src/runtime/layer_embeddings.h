#pragma once

#include "models/model_config.h"
#include "runtime/model_builder.h"

namespace anywarp {

// Per-layer embeddings: each token's input to each layer that has a LayerInputSpec. It is the token's row of a second
// table, plus a normalised projection of its ordinary embedding, over sqrt(2). Rank 0 makes them for all ranks.
class LayerEmbeddings {
 public:
  LayerEmbeddings(const ModelConfig& config, int width, ModelBuilder& builder);

  // Step::layer_inputs, in the workspace. `embedded` is the residual stream before the first layer.
  Tensor operator()(const Step& step, const Tensor& embedded, const Tensor& last_tokens) const;

  int64_t table_bytes() const { return table_.tensor() ? table_.tensor().bytes() : 0; }

 private:
  int64_t layers_;
  int64_t width_;
  ops::Collectives* ranks_;
  // Only rank 0 has these.
  ops::Matrix table_;
  std::unique_ptr<Operation> file_table_;  // in its place, if there is no room for it
  std::unique_ptr<Operation> projection_;
  ops::Norm norm_;
  Tensor factor_;
};

}  // namespace anywarp
