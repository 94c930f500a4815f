#include "models/layers/stream_layer.h"

#include "models/layers/blocks.h"
#include "ops/rows/copy.h"
#include "ops/streams/streams.h"

namespace anywarp {
namespace {

Tensor as_streams(const Tensor& x, int count) { return x.reshape({x.size(0), count, x.size(1) / count}); }

void add_block_to_streams(const Step& step, const Tensor& streams, const StreamMixer& mixer, const Block& block) {
  const Workspace::Scope scope(step.workspace);
  const StreamMixer::Mixture mixture = mixer(step, streams);
  ops::add_to_streams(streams, block(step, mixture.input).as(DType::kFloat32), mixture.weights);
}

// Its features are the streams themselves. Each goes through h_proj, and gets the next token's embedding added.
class StreamMtpHead final : public DraftHead {
 public:
  StreamMtpHead(const BlockSite& site, const ModelConfig& config, const StreamsSpec& streams)
      : streams_(streams.count),
        enorm_(site, "enorm"),
        hnorm_(site.builder, site.name("hnorm"), streams.head_norms_all ? config.stream_width() : site.hidden_size,
               site.rms_norm_eps),
        h_proj_(site, {{streams.head_has_one_matrix ? "eh_proj" : "h_proj", site.hidden_size}},
                int64_t{streams.head_has_one_matrix ? 2 : 1} * site.hidden_size),
        layer_(site, config.mtp_layer.value(), streams),
        norm_(site.builder, config, site.prefix, site.name("shared_head.norm")) {
    if (!streams.head_has_one_matrix) e_proj_ = Linear(site, {{"e_proj", site.hidden_size}}, site.hidden_size);
  }

  void make_features(const Step& /*step*/, const Tensor& features, const Tensor& hidden) const override {
    ops::copy(features, hidden);
  }

  void fill_cache(const Step& step, const Tensor& features, const Tensor& embeddings) const override {
    const Tensor x = step.workspace.take(DType::kFloat32, features.shape());
    combine(step, x, features, embeddings);
    layer_.fill_cache(step, x);
  }

  Input advance(const Step& step, const Tensor& features, const Tensor& embeddings) const override {
    combine(step, features, features, embeddings);
    layer_.forward(step, features);
    return norm_(step, features);
  }

 private:
  // `out` may be `features`.
  void combine(const Step& step, const Tensor& out, const Tensor& features, const Tensor& embeddings) const {
    const Workspace::Scope scope(step.workspace);
    const int64_t tokens = features.size(0);
    const int64_t normed_width = hnorm_.norm().gain.count();
    const Shape normed_rows{features.count() / normed_width, normed_width};
    const Tensor normed = step.workspace.take(DType::kFloat32, normed_rows);
    ops::rms_norm(step.workspace, normed, features.reshape(normed_rows), hnorm_.norm());
    const Shape rows{tokens * streams_, embeddings.size(1)};
    const Tensor inputs = e_proj_ ? normed.reshape(rows) : beside_embeddings(step, normed.reshape(rows), embeddings);
    // No product has more rows than the step has tokens, or the step could not be replayed.
    for (int64_t first = 0; first < rows[0]; first += tokens) {
      const Pending product = h_proj_(step, {inputs.rows(first, tokens)});
      product.operation.run(step, out.reshape(rows).rows(first, tokens), product.input, /*accumulate=*/false);
    }
    if (e_proj_)
      ops::add_to_streams(as_streams(out, streams_), (*e_proj_)(step, enorm_(embeddings)).as(DType::kFloat32), {});
  }

  // [tokens x streams, 2 x hidden]: each of `streams` after its token's normalised embedding.
  Tensor beside_embeddings(const Step& step, const Tensor& streams, const Tensor& embeddings) const {
    const int64_t hidden = embeddings.size(1);
    const Shape half{embeddings.size(0), streams_, hidden};
    const Tensor both = step.workspace.take(DType::kFloat32, {half[0], streams_, 2 * hidden});
    const Tensor normed = step.workspace.take(DType::kFloat32, embeddings.shape());
    ops::rms_norm(step.workspace, normed, embeddings, enorm_.norm());
    ops::copy(both.slice(2, 0, hidden), normed.restride(0, half, {hidden, 0, 1}));
    ops::copy(both.slice(2, hidden, hidden), streams.reshape(half));
    return both.reshape({streams.size(0), 2 * hidden});
  }

  int streams_;
  RmsNorm enorm_;
  RmsNorm hnorm_;
  Linear h_proj_;  // or eh_proj
  std::optional<Linear> e_proj_;
  StreamLayer layer_;
  FinalNorm norm_;
};

}  // namespace

StreamLayer::StreamLayer(Builder& builder, const ModelConfig& config, int index)
    : StreamLayer({builder, format("model.layers.{}", index), config.hidden_size, config.rms_norm_eps},
                  config.layers[index], config.streams) {}

StreamLayer::StreamLayer(const BlockSite& site, const LayerSpec& spec, const StreamsSpec& streams)
    : streams_(streams.count),
      attention_mixer_(make_stream_mixer(site, streams, StreamMixer::kAttention, site.name("input_layernorm"))),
      attention_(std::visit([&](const auto& kind) { return make_block(site, kind); }, spec.attention)),
      mlp_mixer_(make_stream_mixer(site, streams, StreamMixer::kMlp, site.name("post_attention_layernorm"))),
      mlp_(std::visit([&](const auto& kind) { return make_block(site, kind); }, spec.mlp)) {
  if (spec.ngrams) ngrams_.emplace(site.inside("ple"), *spec.ngrams, streams.count);
}

void StreamLayer::forward(const Step& step, const Tensor& x) const {
  const Tensor streams = as_streams(x, streams_);
  if (ngrams_) ngrams_->add_to(step, streams);
  add_block_to_streams(step, streams, *attention_mixer_, *attention_);
  add_block_to_streams(step, streams, *mlp_mixer_, *mlp_);
}

void StreamLayer::fill_cache(const Step& step, const Tensor& x) const {
  (*attention_)(step, (*attention_mixer_)(step, as_streams(x, streams_)).input);
}

FinalNorm::FinalNorm(Builder& builder, const ModelConfig& config, const std::string& prefix, const std::string& norm)
    : streams_(config.streams.count) {
  if (streams_ == 1) {
    norm_.emplace(builder, norm, config.hidden_size, config.rms_norm_eps);
  } else {
    mixer_ = make_stream_mixer({builder, prefix, config.hidden_size, config.rms_norm_eps}, config.streams,
                               StreamMixer::kOutput, norm);
  }
}

Input FinalNorm::operator()(const Step& step, const Tensor& x) const {
  return norm_ ? (*norm_)(x) : (*mixer_)(step, as_streams(x, streams_)).input;
}

std::unique_ptr<DraftHead> make_stream_mtp_head(const BlockSite& site, const ModelConfig& config) {
  return std::make_unique<StreamMtpHead>(site, config, config.streams);
}

}  // namespace anywarp
