#include "runtime/draft/draft_network.h"

#include "ops/rows/copy.h"
#include "ops/rows/embedding.h"
#include "runtime/draft/assistant_drafts.h"
#include "runtime/products.h"

namespace anywarp {
namespace {

const Sharding& unsharded() {
  static const Sharding kWhole;
  return kWhole;
}

// A smaller model. It computes every token that the model does.
class ModelDrafts final : public DraftNetwork {
 public:
  ModelDrafts(const Model& model, DType dtype, const ModelBuilder& beside)
      : DraftNetwork(*model.checkpoint, beside.device(), dtype),
        pipeline_(model, beside.with(weights(), unsharded(), nullptr)) {
    model.checkpoint->check_all_used();
  }

  void read(const Pass& pass, const Tensor& /*hidden*/, const Tensor& /*features*/) const override {
    pipeline_.hidden_states(pass);
  }

  Tensor draft(const Pass& pass, const Tensor& /*features*/) const override {
    return pipeline_.logits(pass, pipeline_.hidden_states(pass));
  }

 private:
  Pipeline pipeline_;
};

// A head's entry at a position depends on the token after it. So the last entry of a prefix that another request left
// may be of another token, which can only make a draft worse.
class HeadDrafts : public DraftNetwork {
 public:
  int64_t feature_width() const override { return feature_width_; }
  std::span<const int> tapped_layers() const override { return tapped_layers_; }

  void read(const Pass& pass, const Tensor& hidden, const Tensor& features) const override {
    head_->make_features(pass.step, features, tapped_layers_.empty() ? hidden : pass.taps.out);
  }

  void follow(const Pass& pass, const Tensor& features) const override {
    Step step = pass.step;
    const std::vector<Tensor> angles = rotary_tables_.angles(step.workspace, step.batches[0]);
    step.rotary_angles = angles;
    head_->fill_cache(step, features, embed(step, step.batches[0].next_ids, pass.last_tokens));
  }

  Tensor draft(const Pass& pass, const Tensor& features) const override {
    Step step = pass.step;
    const std::vector<Tensor> angles = rotary_tables_.angles(step.workspace, step.batches[0]);
    step.rotary_angles = angles;
    return project(step, head_->advance(step, features, embed(step, step.batches[0].token_ids, pass.last_tokens)));
  }

 protected:
  using DraftNetwork::DraftNetwork;

  void set_head(std::unique_ptr<DraftHead> head, ModelBuilder& builder, int feature_width) {
    head_ = std::move(head);
    rotary_tables_ = builder.take_rotary_tables();
    tapped_layers_ = head_->tapped_layers();
    feature_width_ = feature_width;
  }

 private:
  virtual Tensor embed(const Step& step, const Tensor& ids, const Tensor& last_tokens) const = 0;
  virtual Tensor project(const Step& step, const Input& input) const = 0;

  std::unique_ptr<DraftHead> head_;
  RotaryTables rotary_tables_;
  std::vector<int> tapped_layers_;
  int feature_width_ = 0;
};

// The model's own head is split among ranks like its layers. If any of the model is on the host, the head's experts
// are.
class MtpDrafts final : public HeadDrafts {
 public:
  MtpDrafts(const Model& model, const Pipeline& pipeline, const ModelBuilder& beside)
      : HeadDrafts(*model.checkpoint, beside.device(), beside.dtype(), {.host = beside.weights().placement().host}),
        pipeline_(pipeline) {
    ModelBuilder builder = beside.with(weights(), beside.sharding(), beside.offload());
    set_head(make_mtp_head(builder, model.config), builder, model.config.stream_width());
    // With a large vocabulary, most of a draft's time is the read of the output matrix. A draft needs no exact logits.
    const ModelConfig& config = model.config;
    if (beside.sharding().ranks > 1 || config.logit_cap > 0 || config.hidden_size % kQuantChunk != 0) return;
    const Slice output = weights().matrix_slice({output_name(model), config.vocab_size}, config.hidden_size);
    if (!output.tensor().quant &&
        int64_t{config.vocab_size} * config.hidden_size * size_of(beside.dtype()) > 2 * weights().bytes())
      rough_output_ = make_product({{weights().rough_copy(output)}});
  }

  bool is_sharded() const override { return true; }

 private:
  Tensor embed(const Step& step, const Tensor& ids, const Tensor& last_tokens) const override {
    return pipeline_.embed(step, ids, last_tokens);
  }
  Tensor project(const Step& step, const Input& input) const override {
    return rough_output_ ? Pending{step, *rough_output_, input}.as(DType::kFloat32) : pipeline_.project(step, input);
  }

  const Pipeline& pipeline_;
  std::unique_ptr<Operation> rough_output_;
};

class Eagle3Drafts final : public HeadDrafts {
 public:
  Eagle3Drafts(const Eagle3& files, DType dtype, const Pipeline& pipeline, const ModelBuilder& beside)
      : HeadDrafts(*files.model.checkpoint, beside.device(), dtype), table_(pipeline.table()) {
    const ModelConfig& config = files.model.config;
    ModelBuilder builder = beside.with(weights(), unsharded(), nullptr);
    set_head(files.make_head(builder), builder, config.hidden_size);
    if (files.model.checkpoint->has(kEmbeddingName))
      table_ = weights().table(weights().matrix_slice({kEmbeddingName, config.vocab_size}, config.hidden_size));
    output_ = builder.linear({{"lm_head", std::ssize(files.tokens)}}, config.hidden_size, {});
    files.model.checkpoint->check_all_used();
    if (std::ssize(files.tokens) == config.vocab_size) return;

    std::vector<int32_t> columns(config.vocab_size, static_cast<int32_t>(files.tokens.size()));
    for (int32_t row = 0; const int32_t token : files.tokens) columns[token] = row++;
    columns_ = weights().indices(columns);
    never_ = weights().constants({-1e30F});
  }

 private:
  Tensor embed(const Step& step, const Tensor& ids, const Tensor& last_tokens) const override {
    Tensor x = step.workspace.take(DType::kFloat32, {step.tokens(), table_.cols()});
    ops::embedding(step.workspace, x, table_, ids, last_tokens);
    return x;
  }

  // Each logit goes to its token's place, where it gets the noise that the model's own will get.
  Tensor project(const Step& step, const Input& input) const override {
    Tensor own = Pending{step, *output_, input}.as(DType::kFloat32);
    if (!columns_) return own;
    const Shape shape{own.size(0), columns_.count()};
    const Tensor padded = step.workspace.take(DType::kFloat32, shape);
    ops::copy(padded.slice(1, 0, own.size(1)), own);
    ops::copy(padded.slice(1, own.size(1), 1), never_.restride(0, {own.size(0), 1}, {0, 1}));
    Tensor logits = step.workspace.take(DType::kFloat32, shape);
    ops::take_columns(logits, padded, columns_);
    return logits;
  }

  ops::Matrix table_;
  std::unique_ptr<Operation> output_;
  Tensor columns_;  // for each token: its row of the output matrix, or one past the last. Absent if all have a row
  Tensor never_;    // the logit of the tokens that have none
};

}  // namespace

std::unique_ptr<DraftNetwork> make_draft_network(const ModelShare& model, const LoadOptions& options,
                                                 const Pipeline& pipeline, const ModelBuilder& builder) {
  const DraftSource& source = model.drafts;
  if (source.kind == DraftSource::kMtp) return std::make_unique<MtpDrafts>(model, pipeline, builder);
  if (source.model) return std::make_unique<ModelDrafts>(*source.model, dtype_of(*source.model, options), builder);
  if (source.assistant) return make_assistant_drafts(*source.assistant, pipeline);
  if (!source.eagle3) return nullptr;
  if (pipeline.card_layers() < model.config.num_layers())
    throw Error(Status::kOutOfMemory,
                "An EAGLE-3 head needs all of the model's layers on {}, which has no room for them. Use --speculative "
                "auto, or --quantize.",
                builder.device().id());
  return std::make_unique<Eagle3Drafts>(*source.eagle3, dtype_of(source.eagle3->model, options), pipeline, builder);
}

}  // namespace anywarp
