#include "runtime/pooling/encoder_stage.h"

#include "models/layers/encoder_layer.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"
#include "ops/rows/embedding.h"

namespace anywarp {
namespace {

class EncoderInput {
 public:
  EncoderInput(const EncoderSpec& spec, int hidden, ModelBuilder& builder)
      : positions_(table(builder.weights(), "model.embed_positions.weight", spec.positions, hidden)),
        types_(table(builder.weights(), "model.embed_types.weight", spec.token_types, hidden)),
        norm_(declare_layer_norm({builder, "model", hidden, 0}, "embed_norm", spec.layer_norm_eps)) {}

  // `stream` comes with the tokens' own embeddings. It and x end as EncoderLayer takes them.
  void forward(const Pass& pass, const Tensor& stream, const Tensor& x) const {
    Workspace& workspace = pass.step.workspace;
    const Workspace::Scope scope(workspace);
    const Tensor term = workspace.take(DType::kFloat32, stream.shape());
    const Tensor type_ids = workspace.take(DType::kInt32, {stream.size(0)});
    type_ids.upload(types_of(pass.items).data());
    ops::embedding(workspace, term, types_, type_ids);
    ops::add(workspace, stream, stream, term);
    ops::embedding(workspace, term, positions_, pass.step.batches[0].positions);
    ops::add_layer_norm(workspace, x, stream, {term}, norm_, ops::Residual::kNormalized);
  }

 private:
  static ops::Matrix table(Weights& weights, const std::string& name, int rows, int cols) {
    return weights.exact_matrix(weights.matrix_slice({name, rows}, cols));
  }

  std::vector<int32_t> types_of(std::span<const ops::BatchItem> items) const {
    std::vector<int32_t> types;
    for (const ops::BatchItem& item : items) {
      types.resize(types.size() + item.tokens.size());
      if (types_.rows() > 1) std::fill_n(types.rbegin(), item.document_tokens, 1);
    }
    return types;
  }

  ops::Matrix positions_;
  ops::Matrix types_;
  ops::LayerNorm norm_;
};

class EncoderStage final : public Stage {
 public:
  EncoderStage(const ModelConfig& config, ModelBuilder& builder, int first, int end) : dtype_(builder.dtype()) {
    const EncoderSpec& spec = config.encoder.value();
    if (first == 0) input_.emplace(spec, config.hidden_size, builder);
    // Pages that hold nothing. So a text has all of its pages as it starts, and the cache never cuts it into chunks.
    builder.cache({.width = 0});
    for (int index = first; index < end; ++index) {
      builder.begin_layer(index);
      layers_.emplace_back(BlockSite{builder, format("model.layers.{}", index), config.hidden_size, 0}, spec);
    }
    builder.begin_layer(std::nullopt);
  }

  Tensor forward(const Pass& pass, Tensor hidden) const override {
    const Step& step = pass.step;
    const Workspace::Scope scope(step.workspace);
    std::vector<int32_t> starts = {0};
    for (const ops::BatchItem& item : pass.items)
      starts.push_back(starts.back() + static_cast<int>(item.tokens.size()));
    // Sized by tokens, since a dry run has few texts.
    const ops::FlatBatch batch{starts,
                               step.workspace.take(DType::kInt32, {step.tokens() + 1}).rows(0, std::ssize(starts))};
    batch.device_starts.upload(starts.data());

    const DType dtype = ops::encoder_dtype(hidden.device(), dtype_);
    const bool narrows = dtype != DType::kFloat32;
    const Tensor x = narrows ? step.workspace.take(dtype, hidden.shape()) : hidden;
    if (input_) input_->forward(pass, hidden, x);
    if (!input_ && narrows) ops::copy(x, hidden);
    for (const EncoderLayer& layer : layers_) {
      layer.forward(step, batch, hidden, x);
      if (!step.hooks.stream) continue;
      step.hooks.stream(hidden);
      if (narrows) ops::copy(x, hidden);  // the hook may have changed it
    }
    return hidden;
  }

 private:
  DType dtype_;
  std::optional<EncoderInput> input_;
  std::vector<EncoderLayer> layers_;
};

}  // namespace

std::unique_ptr<Stage> make_encoder_stage(const ModelConfig& config, ModelBuilder& builder, int first, int end) {
  return std::make_unique<EncoderStage>(config, builder, first, end);
}

}  // namespace anywarp
