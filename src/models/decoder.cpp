#include "models/decoder.h"

#include <algorithm>

#include "models/families.h"
#include "ops/attention/rope.h"
#include "ops/rows/copy.h"
#include "ops/rows/embedding.h"

namespace anywarp {
namespace {

constexpr const char* kEmbedding = "model.embed_tokens.weight";
constexpr const char* kOutput = "lm_head.weight";

std::vector<std::unique_ptr<Layer>> make_layers(Weights& weights, const ModelConfig& config) {
  Family* const make_layer = families().at(config.model_type);
  std::vector<std::unique_ptr<Layer>> layers;
  layers.reserve(config.num_layers);
  for (int i = 0; i < config.num_layers; ++i) {
    weights.begin_layer(i);
    layers.push_back(make_layer(weights, i, config));
    if (i > 0 && layers[i - 1]->mixture() != nullptr && layers[i]->mixture() != nullptr)
      layers[i - 1]->mixture()->precede(*layers[i]->mixture());
  }
  weights.begin_layer(std::nullopt);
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
    : rank_(config.rank),
      ranks_(weights.placement().collectives),
      hidden_size_(config.hidden_size),
      vocab_size_(config.vocab_size),
      card_layers_(std::min(weights.placement().card_layers, config.num_layers)),
      tied_(config.tie_word_embeddings && !(weights.has(kEmbedding) && weights.has(kOutput))),
      embed_tokens_(rank_.index > 0
                        ? ops::Matrix()
                        : weights.table({tied_ && weights.has(kOutput) ? kOutput : kEmbedding, config.vocab_size},
                                        config.hidden_size)),
      inverse_frequencies_(weights.constants(config.rotary.inverse_frequencies)),
      rotary_magnitude_(config.rotary.magnitude),
      layers_(make_layers(weights, config)),
      norm_(weights, "model.norm", config.hidden_size, config.rms_norm_eps),
      lm_head_(tied_ ? ops::Stack{{embed_tokens_}}
                     : weights.stack({{kOutput, ceil_div(config.vocab_size, rank_.count)}}, config.hidden_size)) {
  if (card_layers_ == config.num_layers) return;
  weights.begin_layer(card_layers_);
  host_frequencies_ = weights.constants(config.rotary.inverse_frequencies);
}

int Decoder::window() const {
  int widest = 0;
  for (const auto& layer : layers_) {
    const Keeps keeps = layer->keeps();
    if (keeps.page_elements > 0 && keeps.window == 0) return 0;
    widest = std::max(widest, keeps.window);
  }
  return widest;
}

bool Decoder::is_recurrent() const {
  return std::ranges::any_of(layers_, [](const auto& layer) { return layer->keeps().state_floats > 0; });
}

Tensor Decoder::angles_of(Workspace& workspace, const ops::Batch& batch, const Tensor& frequencies) const {
  Tensor angles = workspace.take(DType::kFloat32, {batch.tokens, 2 * frequencies.count()});
  ops::rotary_angles(angles, batch.positions, frequencies, rotary_magnitude_);
  return angles;
}

void Decoder::run_layers(const Step& step, const Tensor& x, int first, int end, std::span<const Tensor> caches) const {
  for (int i = first; i < end; ++i) {
    const Workspace::Scope scope(step.workspace);
    layers_[i]->forward(step, x, caches[i]);
    if (step.hooks.stream) step.hooks.stream(x);
  }
}

Tensor Decoder::embed(const Step& step, const Tensor& last_tokens) const {
  Tensor x = step.workspace.take(DType::kFloat32, {step.batch.tokens, hidden_size_});
  rank_.index > 0 ? ops::clear(x) : ops::embedding(step.workspace, x, embed_tokens_, step.batch.token_ids, last_tokens);
  if (ranks_ != nullptr) ranks_->sum(x);
  return x;
}

Tensor Decoder::gather_logits(Workspace& workspace, const Tensor& own) const {
  const int64_t rows = own.size(0);
  const Tensor parts = workspace.take(DType::kFloat32, {rank_.count * rows, own.size(1)});
  ranks_->gather(parts, own);
  if (rank_.index > 0) return {};
  Tensor logits = workspace.take(DType::kFloat32, {rows, vocab_size_});
  for (int rank = 0; rank < rank_.count && rows > 0; ++rank)
    ops::copy(logits.slice(1, RankConfig::vocab_offset(vocab_size_, rank, rank_.count), own.size(1)),
              parts.rows(rank * rows, rows));
  return logits;
}

Tensor Decoder::forward(Workspace& workspace, const ops::Batch& batch, std::span<const Tensor> caches,
                        const Tensor& last_tokens, HostSide host, const DebugHooks& hooks) const {
  const Step step{workspace,   batch, angles_of(workspace, batch, inverse_frequencies_), hooks, host.link,
                  host.stream, ranks_};
  Tensor x = embed(step, last_tokens);
  if (hooks.stream) hooks.stream(x);
  run_layers(step, x, 0, card_layers_, caches);
  if (host_frequencies_) {
    host.link->start({x});
    host.link->finish(x, [&](const std::vector<Tensor>& sent) {  // such a step is never replayed
      Workspace& on_host = host.link->workspace();
      const Step there{on_host, *host.batch, angles_of(on_host, *host.batch, host_frequencies_), hooks};
      run_layers(there, sent[0], card_layers_, static_cast<int>(layers_.size()), caches);
      return sent[0];
    });
  }
  if (batch.logit_rows.count() < batch.tokens) {
    const Tensor wanted = workspace.take(DType::kFloat32, {batch.logit_rows.count(), x.size(1)});
    ops::gather_rows(wanted, x, batch.logit_rows);
    x = wanted;
  }
  const Tensor logits = lm_head_(step, norm_(x)).as(DType::kFloat32);
  return ranks_ != nullptr ? gather_logits(workspace, logits) : logits;
}

}  // namespace anywarp
