#include "runtime/layer_embeddings.h"

#include <cmath>
#include <numbers>

#include "ops/rows/copy.h"
#include "ops/rows/embedding.h"
#include "ops/streams/ngrams.h"
#include "ops/transfer/collectives.h"

namespace anywarp {

LayerEmbeddings::LayerEmbeddings(const ModelConfig& config, int width, ModelBuilder& builder)
    : layers_(config.num_layers()), width_(width), ranks_(builder.sharding().collectives) {
  if (builder.sharding().rank != 0) return;
  Weights& weights = builder.weights();
  const Part stored{"embed_tokens_per_layer.weight", config.vocab_size};
  if (weights.placement().left_in_files.tables) {
    const auto own_row = [](std::span<const float> id, std::span<int64_t> row) { row[0] = std::llround(id[0]); };
    file_table_ =
        make_file_table(weights, {{stored}, layers_ * width_, 1, own_row}, std::sqrt(static_cast<float>(width_)));
  } else {
    table_ = weights.table(weights.matrix_slice(stored, layers_ * width_));
  }
  projection_ = builder.linear({{"per_layer_model_projection", layers_ * width_}}, config.hidden_size, {});
  // The projection is to be divided by sqrt(hidden size) first. Under an RMS norm, that is the same as a larger eps.
  norm_ = {builder.vector({"per_layer_projection_norm.weight", width_}), config.rms_norm_eps * config.hidden_size};
  factor_ = weights.constants({1 / std::numbers::sqrt2_v<float>});
}

Tensor LayerEmbeddings::operator()(const Step& step, const Tensor& embedded, const Tensor& last_tokens) const {
  const int64_t tokens = step.tokens();
  Tensor inputs = step.workspace.take(DType::kFloat32, {layers_, tokens, width_});
  if (projection_) {
    const Workspace::Scope scope(step.workspace);
    const Tensor rows = step.workspace.take(DType::kFloat32, {tokens, layers_ * width_});
    if (file_table_) {
      const Tensor ids = step.workspace.take(DType::kFloat32, {tokens, 1});
      ops::resolve_tokens(ids, step.batches[0].token_ids, last_tokens);
      file_table_->run(step, rows, {ids}, /*accumulate=*/false);
    } else {
      ops::embedding(step.workspace, rows, table_, step.batches[0].token_ids, last_tokens,
                     std::sqrt(static_cast<float>(width_)));
    }
    const Tensor projected = Pending{step, *projection_, {embedded}}.as(DType::kFloat32);
    const Shape each{tokens * layers_, width_};
    ops::add_rms_norm(step.workspace, rows.reshape(each), projected.reshape(each), norm_, factor_);
    ops::copy(inputs, rows.reshape({tokens, layers_, width_}).permute({1, 0, 2}));
  } else {
    ops::clear(inputs);
  }
  if (ranks_ != nullptr) ranks_->sum(inputs);
  return inputs;
}

}  // namespace anywarp
