// A model's own draft head. Its tensors are asked for as one more layer, beside which lie enorm, hnorm, eh_proj and
// shared_head.norm. It shares the model's embedding and output matrix. If a model has several, the first makes every
// draft.
#include "models/layers/decoder_layer.h"
#include "models/layers/draft_head.h"
#include "models/layers/stream_layer.h"
#include "ops/rows/copy.h"

namespace anywarp {
namespace {

std::string mtp_prefix(const ModelConfig& config) { return format("model.layers.{}", config.num_layers()); }

class MtpHead final : public DraftHead {
 public:
  MtpHead(const BlockSite& site, const LayerSpec& spec)
      : model_norm_(site.builder, "model.norm", site.hidden_size, site.rms_norm_eps),
        enorm_(site, "enorm"),
        hnorm_(site, "hnorm"),
        eh_proj_(site, {{"eh_proj", site.hidden_size}}, 2 * int64_t{site.hidden_size}),
        layer_(site, spec),
        norm_(site, "shared_head.norm") {}

  void make_features(const Step& step, const Tensor& features, const Tensor& hidden) const override {
    ops::rms_norm(step.workspace, features, hidden, model_norm_.norm());
  }

  void fill_cache(const Step& step, const Tensor& features, const Tensor& embeddings) const override {
    layer_.fill_cache(step, combined(step, features, embeddings));
  }

  Input advance(const Step& step, const Tensor& features, const Tensor& embeddings) const override {
    const Tensor x = combined(step, features, embeddings);
    layer_.forward(step, x);
    ops::rms_norm(step.workspace, features, x, norm_.norm());
    return norm_(x);
  }

 private:
  Tensor combined(const Step& step, const Tensor& features, const Tensor& embeddings) const {
    return eh_proj_(step, {side_by_side(step, enorm_(embeddings), hnorm_(features))}).as(DType::kFloat32);
  }

  RmsNorm model_norm_;
  RmsNorm enorm_;
  RmsNorm hnorm_;
  Linear eh_proj_;
  DecoderLayer layer_;
  RmsNorm norm_;
};

}  // namespace

Tensor side_by_side(const Step& step, const Input& left, const Input& right) {
  const int64_t width = left.x.size(1);
  Tensor both = step.workspace.take(DType::kFloat32, {left.x.size(0), 2 * width});
  const Workspace::Scope scope(step.workspace);
  const Tensor normed = step.workspace.take(DType::kFloat32, left.x.shape());
  for (int64_t first = 0; const Input* input : {&left, &right}) {
    ops::rms_norm(step.workspace, normed, input->x, input->norm);
    ops::copy(both.slice(1, first, width), normed);
    first += width;
  }
  return both;
}

std::unique_ptr<DraftHead> make_mtp_head(Builder& builder, const ModelConfig& config) {
  const BlockSite site{builder, mtp_prefix(config), config.hidden_size, config.rms_norm_eps};
  if (config.streams.count > 1) return make_stream_mtp_head(site, config);
  return std::make_unique<MtpHead>(site, config.mtp_layer.value());
}

std::string mtp_tensor_name(const ModelConfig& config) {
  const bool has_two = config.streams.count > 1 && !config.streams.head_has_one_matrix;
  return mtp_prefix(config) + (has_two ? ".e_proj.weight" : ".eh_proj.weight");
}

}  // namespace anywarp
