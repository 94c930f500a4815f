#include "models/decoder.h"

#include "models/families.h"
#include "ops/embedding.h"
#include "ops/rope.h"

namespace anywarp {
namespace {

constexpr const char* kEmbedding = "model.embed_tokens.weight";
constexpr const char* kOutput = "lm_head.weight";

std::vector<std::unique_ptr<Layer>> make_layers(Weights& weights, const ModelConfig& config) {
  Family* const make_layer = families().at(config.model_type);
  std::vector<std::unique_ptr<Layer>> layers;
  layers.reserve(config.num_layers);
  for (int i = 0; i < config.num_layers; ++i)
    layers.push_back(make_layer(weights, "model.layers." + std::to_string(i), config));
  return layers;
}

}  // namespace

std::vector<std::string> Decoder::model_types() {
  std::vector<std::string> types;
  for (const auto& [type, family] : families()) types.push_back(type);
  return types;
}

// A tied model may store its one matrix under either name. If it stores two, both are used.
Decoder::Decoder(Weights& weights, const ModelConfig& config)
    : tied_(config.tie_word_embeddings && !(weights.has(kEmbedding) && weights.has(kOutput))),
      embed_tokens_(
          weights.table({tied_ && weights.has(kOutput) ? kOutput : kEmbedding, config.vocab_size}, config.hidden_size)),
      inverse_frequencies_(weights.constants(config.rotary.inverse_frequencies)),
      rotary_magnitude_(config.rotary.magnitude),
      layers_(make_layers(weights, config)),
      norm_(weights, "model.norm", config.hidden_size, config.rms_norm_eps),
      lm_head_(tied_ ? ops::Stack{{embed_tokens_}}
                     : weights.stack({{kOutput, config.vocab_size}}, config.hidden_size)) {}

Tensor Decoder::forward(Workspace& workspace, const ops::Batch& batch, std::span<const Tensor> caches,
                        const Tensor& last_tokens, const Tap& tap) const {
  const Step step{workspace, batch, workspace.take(DType::kFloat32, {batch.tokens, 2 * inverse_frequencies_.count()})};
  Tensor x = workspace.take(DType::kFloat32, {batch.tokens, embed_tokens_.cols()});
  ops::rotary_angles(step.angles, batch.positions, inverse_frequencies_, rotary_magnitude_);
  ops::embedding(workspace, x, embed_tokens_, batch.token_ids, last_tokens);
  if (tap) tap(x);
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Workspace::Scope scope(workspace);
    layers_[i]->forward(step, x, caches[i]);
    if (tap) tap(x);
  }
  if (batch.logit_rows.count() < batch.tokens) {
    const Tensor wanted = workspace.take(DType::kFloat32, {batch.logit_rows.count(), x.size(1)});
    ops::gather_rows(wanted, x, batch.logit_rows);
    x = wanted;
  }
  return lm_head_(step, norm_(x)).as(DType::kFloat32);
}

}  // namespace anywarp
