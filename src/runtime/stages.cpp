#include "runtime/stages.h"

#include "device/cpu/cpu_device.h"
#include "models/layers/decoder_layer.h"
#include "models/layers/stream_layer.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"
#include "ops/rows/embedding.h"
#include "ops/streams/ngrams.h"
#include "ops/transfer/collectives.h"
#include "runtime/pooling/encoder_stage.h"
#include "runtime/pooling/pooling_stage.h"
#include "runtime/products.h"

namespace anywarp {

void Taps::copy_if_wanted(int layer, const Tensor& hidden) const {
  for (int64_t i = 0; i < std::ssize(layers); ++i) {
    if (layers[i] == layer) ops::copy(out.slice(1, i * hidden.size(1), hidden.size(1)), hidden);
  }
}

// Token ids become the residual stream. Only rank 0 sees the ids and has the table; an all-reduce copies its rows.
class EmbeddingStage final : public Stage {
 public:
  EmbeddingStage(const ModelConfig& config, ops::Matrix table, const Sharding& sharding)
      : table_(std::move(table)),
        hidden_size_(config.hidden_size),
        streams_(config.streams.count),
        scale_(config.embedding_scale),
        ranks_(sharding.collectives) {}

  Tensor forward(const Pass& pass, Tensor /*hidden*/) const override {
    const Step& step = pass.step;
    Tensor x = embed(step, step.batches[0].token_ids, pass.last_tokens, pass.images);
    if (streams_ > 1) x = repeated(step.workspace, x);
    if (step.hooks.stream) step.hooks.stream(x);
    return x;
  }

  // For Step::token_ids.
  Tensor token_ids(const Pass& pass) const {
    Tensor ids = pass.step.workspace.take(DType::kFloat32, {pass.step.tokens(), 1});
    const bool knows_them = ranks_ == nullptr || ranks_->leads();
    knows_them ? ops::resolve_tokens(ids, pass.step.batches[0].token_ids, pass.last_tokens) : ops::clear(ids);
    if (ranks_ != nullptr) ranks_->sum(ids);
    return ids;
  }

  Tensor embed(const Step& step, const Tensor& ids, const Tensor& last_tokens,
               const ImageRows* images = nullptr) const {
    Tensor x = step.workspace.take(DType::kFloat32, {step.tokens(), hidden_size_});
    if (ranks_ == nullptr || ranks_->leads()) {
      ops::embedding(step.workspace, x, table_, ids, last_tokens, scale_);
      if (images != nullptr) images->replace_embeddings(x);
    } else {
      ops::clear(x);
    }
    if (ranks_ != nullptr) ranks_->sum(x);
    return x;
  }

  const ops::Matrix& table() const { return table_; }

 private:
  // Every stream starts as the embedding.
  Tensor repeated(Workspace& workspace, const Tensor& x) const {
    const Shape shape{x.size(0), streams_, hidden_size_};
    const Tensor streams = workspace.take(DType::kFloat32, shape);
    ops::copy(streams, x.restride(0, shape, {hidden_size_, 0, 1}));
    return streams.reshape({x.size(0), int64_t{streams_} * hidden_size_});
  }

  ops::Matrix table_;
  int hidden_size_;
  int streams_;
  float scale_;
  ops::Collectives* ranks_;
};

namespace {

// Layers [first, end), which lie on one device.
template <class Layer>
class LayersStage final : public Stage {
 public:
  LayersStage(const ModelConfig& config, ModelBuilder& builder, int first, int end)
      : first_(first), ends_model_(end == config.num_layers()) {
    for (int index = first; index < end; ++index) {
      builder.begin_layer(index);
      layers_.emplace_back(builder, config, index);
    }
    builder.begin_layer(std::nullopt);
    rotary_tables_ = builder.take_rotary_tables();
  }

  Tensor forward(const Pass& pass, Tensor hidden) const override {
    Step step = pass.step;
    const Tensor wanted = place_for_logit_rows(pass, hidden);
    const Workspace::Scope of_angles(step.workspace);
    const std::vector<Tensor> angles = rotary_tables_.angles(step.workspace, step.batches[0]);
    step.rotary_angles = angles;
    for (int index = first_; const Layer& layer : layers_) {
      pass.taps.copy_if_wanted(index, hidden);
      const Workspace::Scope scope(step.workspace);
      if (wanted && &layer == &layers_.back()) return finish_logit_rows(step, wanted, hidden);
      layer.forward(step, hidden);
      if (pass.images != nullptr) pass.images->add_after_layer(step.workspace, index, hidden);
      ++index;
      if (step.hooks.stream) step.hooks.stream(hidden);
    }
    return hidden;
  }

 private:
  static constexpr bool kHasHalves = std::is_same_v<Layer, DecoderLayer>;

  // Nothing reads what the last MLP adds to a prompt's other rows. Null if all rows are to be computed.
  Tensor place_for_logit_rows(const Pass& pass, const Tensor& hidden) const {
    if constexpr (kHasHalves) {
      const int64_t rows = pass.step.batches[0].logit_rows.count();
      if (pass.only_logits && ends_model_ && !layers_.empty() && layers_.back().has_plain_mlp() &&
          rows < hidden.size(0))
        return pass.step.workspace.take(DType::kFloat32, {rows, hidden.size(1)});
    }
    return {};
  }

  Tensor finish_logit_rows(const Step& step, const Tensor& wanted, const Tensor& hidden) const {
    if constexpr (kHasHalves) {
      layers_.back().attend(step, hidden);
      ops::gather_rows(wanted, hidden, step.batches[0].logit_rows);
      if (wanted.size(0) > 0) layers_.back().feed_forward(step, wanted);
    }
    return wanted;
  }

  int first_;
  bool ends_model_;
  std::vector<Layer> layers_;
  RotaryTables rotary_tables_;
};

// Carries the residual stream to a stage on the host, and back. A step through it cannot be replayed.
class HostStage final : public Stage {
 public:
  HostStage(std::unique_ptr<Stage> inner, Offload& offload) : inner_(std::move(inner)), offload_(offload) {}

  Tensor forward(const Pass& pass, Tensor hidden) const override {
    const Step& step = pass.step;
    const std::vector<ops::Batch> batches = offload_.batches()->upload(pass.items, std::ssize(step.batches));
    ops::HostLink& link = offload_.link();
    std::vector<Tensor> parts{hidden};
    for (const auto member : kCarried) {  // the link carries a row for each token, whatever the rows mean
      if (const Tensor& part = step.*member)
        parts.push_back(part.reshape({step.tokens(), part.count() / step.tokens()}));
    }
    link.start(parts);
    link.finish(hidden, [&](const std::vector<Tensor>& sent) {
      Step on_host{link.workspace(), batches, step.caches, step.hooks};
      for (size_t next = 1; const auto member : kCarried) {
        if (step.*member) on_host.*member = sent[next++].reshape((step.*member).shape());
      }
      return inner_->forward({on_host, pass.items, pass.last_tokens}, sent[0]);
    });
    return hidden;
  }

 private:
  // What layers read beside the stream. The link has room for two of them, and no model has more.
  static constexpr std::array kCarried{&Step::layer_inputs, &Step::token_ids, &Step::choice};

  std::unique_ptr<Stage> inner_;
  Offload& offload_;
};

// A tied model may store its one matrix under either name.
const char* table_name(const Model& model) {
  return model.tied() && model.checkpoint->has(kOutputName) ? kOutputName : kEmbeddingName;
}

// Whether the head uses the embedding's table itself.
bool shares_table(const Model& model, const Sharding& sharding) { return model.tied() && sharding.ranks == 1; }

Extent vocabulary_of(ModelBuilder& builder, const ModelConfig& config) {
  return builder.split(Axis::vocabulary(config.vocab_size)).per_group();
}

}  // namespace

std::unique_ptr<Stage> make_layers(const ModelConfig& config, ModelBuilder& builder, int first, int end) {
  if (config.encoder) return make_encoder_stage(config, builder, first, end);
  if (config.streams.count > 1) return std::make_unique<LayersStage<StreamLayer>>(config, builder, first, end);
  return std::make_unique<LayersStage<DecoderLayer>>(config, builder, first, end);
}

// Computes the logits of the wanted rows. Each rank has a range of the vocabulary, and rank 0 gathers them.
class HeadStage final : public Stage {
 public:
  HeadStage(FinalNorm norm, std::unique_ptr<Operation> output, const ModelConfig& config, const Sharding& sharding)
      : norm_(std::move(norm)),
        output_(std::move(output)),
        vocab_size_(config.vocab_size),
        cap_(config.logit_cap),
        rank_count_(sharding.ranks),
        ranks_(sharding.collectives) {}

  Tensor forward(const Pass& pass, Tensor hidden) const override {
    const Step& step = pass.step;
    if (const Tensor& rows = step.batches[0].logit_rows; rows.count() < hidden.size(0)) {
      const Tensor wanted = step.workspace.take(DType::kFloat32, {rows.count(), hidden.size(1)});
      ops::gather_rows(wanted, hidden, rows);
      hidden = wanted;
    }
    return project(step, norm_(step, hidden));
  }

  const FinalNorm& norm() const { return norm_; }

  Tensor project(const Step& step, const Input& input) const {
    const Tensor logits = Pending{step, *output_, input}.as(DType::kFloat32);
    if (cap_ > 0) ops::soft_cap(logits, cap_);
    return ranks_ != nullptr ? gather(step.workspace, logits) : logits;
  }

 private:
  Tensor gather(Workspace& workspace, const Tensor& own) const {
    const int64_t rows = own.size(0);
    const Tensor parts = workspace.take(DType::kFloat32, {rank_count_ * rows, own.size(1)});
    ranks_->gather(parts, own);
    if (!ranks_->leads()) return {};
    Tensor logits = workspace.take(DType::kFloat32, {rows, vocab_size_});
    for (int rank = 0; rank < rank_count_ && rows > 0; ++rank)
      ops::copy(logits.slice(1, vocabulary_run(vocab_size_, rank, rank_count_).first, own.size(1)),
                parts.rows(rank * rows, rows));
    return logits;
  }

  FinalNorm norm_;
  std::unique_ptr<Operation> output_;
  int vocab_size_;
  float cap_;
  int rank_count_;
  ops::Collectives* ranks_;
};

Pipeline::Pipeline(const Model& model, ModelBuilder builder)
    : config_(model.config),
      sharding_(builder.sharding()),
      card_layers_(std::min(builder.weights().placement().card_layers, config_.num_layers())),
      reads_token_ids_(config_.reads_token_ids()),
      shared_budget_(config_.shared_budget()) {
  if (has_ends()) declare_embedding(model, builder);
  stages_.push_back(make_layers(config_, builder, first_layer(), std::min(card_layers_, end_layer())));
  if (card_layers_ < end_layer())
    stages_.push_back(
        std::make_unique<HostStage>(make_layers(config_, builder, card_layers_, end_layer()), *builder.offload()));
  if (has_ends()) declare_head(model, builder);
  builder_ = std::make_unique<ModelBuilder>(builder);
}

void Pipeline::declare_embedding(const Model& model, ModelBuilder& builder) {
  Weights& weights = builder.weights();
  ops::Matrix table;
  if (sharding_.rank == 0) {
    const bool shared = shares_table(model, sharding_);
    table = weights.table(weights.matrix_slice(
        {table_name(model), shared ? vocabulary_of(builder, config_) : config_.vocab_size}, config_.hidden_size));
    lookup_bytes_ = shared ? 0 : table.tensor().bytes();
  }
  embedding_ = std::make_shared<EmbeddingStage>(config_, table, sharding_);
  if (const std::optional<LayerInputSpec>& input = config_.layers[0].own_input)
    lookup_bytes_ += layer_embeddings_.emplace(config_, input->width, builder).table_bytes();
}

std::string output_name(const Model& model) { return model.tied() ? table_name(model) : kOutputName; }

void Pipeline::declare_head(const Model& model, ModelBuilder& builder) {
  if (config_.pooling) {
    pooling_ = std::make_shared<PoolingStage>(model, builder);
    return;
  }
  Weights& weights = builder.weights();
  FinalNorm norm(builder, config_);
  ops::Stack output{{table()}};
  if (!shares_table(model, sharding_)) {
    const Slice slice =
        weights.matrix_slice({output_name(model), vocabulary_of(builder, config_)}, config_.hidden_size);
    output = weights.stack({&slice, 1});
  }
  head_ = std::make_shared<HeadStage>(std::move(norm), make_product(std::move(output)), config_, sharding_);
}

Carried Pipeline::enter(const Pass& pass) const {
  Carried carried{embedding_->forward(pass, {})};
  if (reads_token_ids_) carried.token_ids = embedding_->token_ids(pass);
  if (layer_embeddings_) carried.layer_inputs = (*layer_embeddings_)(pass.step, carried.hidden, pass.last_tokens);
  return carried;
}

Tensor Pipeline::run_layers(const Pass& pass, const Carried& carried) const {
  Tensor hidden = carried.hidden;
  Pass inner = pass;
  inner.step.token_ids = carried.token_ids;
  inner.step.layer_inputs = carried.layer_inputs;
  if (shared_budget_ > 0) inner.step.choice = pass.step.workspace.take(DType::kInt32, {hidden.size(0), shared_budget_});
  for (const std::unique_ptr<Stage>& stage : stages_) hidden = stage->forward(inner, hidden);
  if (end_layer() == config_.num_layers()) pass.taps.copy_if_wanted(end_layer(), hidden);
  return hidden;
}

Tensor Pipeline::logits(const Pass& pass, const Tensor& hidden) const {
  return pooling_ ? pooling_->forward(pass, hidden) : head_->forward(pass, hidden);
}

Tensor Pipeline::embed(const Step& step, const Tensor& ids, const Tensor& last_tokens) const {
  return embedding_->embed(step, ids, last_tokens);
}

Tensor Pipeline::project(const Step& step, const Input& input) const { return head_->project(step, input); }

Input Pipeline::final_norm(const Step& step, const Tensor& hidden) const { return head_->norm()(step, hidden); }

const ops::Matrix& Pipeline::table() const { return embedding_->table(); }

void declare_model(const Model& model, const Weights::Observer& observer) {
  CpuDevice nowhere(1);
  Weights weights(*model.checkpoint, nowhere, model.checkpoint->dtype(), {}, observer);
  CacheStore caches;
  const Sharding whole;
  const Pipeline pipeline(model, {weights, caches, CacheFormat::kAuto, whole, nullptr});
  model.checkpoint->check_all_used();
}

}  // namespace anywarp
