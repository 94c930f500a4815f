// The runtime runs a model as a list of stages: the embedding, the layers of each device, and the output head.
#pragma once

#include "models/model.h"
#include "runtime/layer_embeddings.h"
#include "runtime/model_builder.h"
#include "runtime/vision/image_rows.h"

namespace anywarp {

// Copies of the residual stream at the inputs of some layers. The number of layers stands for the last one's output.
struct Taps {
  void copy_if_wanted(int layer, const Tensor& hidden) const;

  std::span<const int> layers;
  Tensor out;  // [tokens, layers x hidden]
};

// What the stages of one forward pass share.
struct Pass {
  Step step;                              // with no rotary angles yet
  std::span<const ops::BatchItem> items;  // what its batches were made from
  const Tensor& last_tokens;              // by slot, for ids that are last_token_of()
  Taps taps;                              // only of layers on the model's own device
  const ImageRows* images = nullptr;      // likewise
  bool only_logits = false;               // so the layers may return just the logit rows
};

class Stage {
 public:
  virtual ~Stage() = default;

  // `hidden` is what the stage before returned. The result lies in the workspace.
  virtual Tensor forward(const Pass& pass, Tensor hidden) const = 0;
};

// What the embedding gives to the layers. All are float32.
struct Carried {
  Tensor hidden;     // [tokens, streams x hidden]: the residual stream, which the layers change in place
  Tensor token_ids;  // these two are as in Step
  Tensor layer_inputs;
};

// Declares the layers [first, end).
std::unique_ptr<Stage> make_layers(const ModelConfig& config, ModelBuilder& builder, int first, int end);

class EmbeddingStage;
class HeadStage;
class PoolingStage;

// The stored matrix that makes the logits.
std::string output_name(const Model& model);

class Pipeline {
 public:
  // Declares the part of the model that the builder's sharding names.
  Pipeline(const Model& model, ModelBuilder builder);

  const ModelConfig& config() const { return config_; }
  const Sharding& sharding() const { return sharding_; }
  bool has_ends() const { return sharding_.stage.index == 0; }  // the embedding and the head
  int first_layer() const { return sharding_.stage.first; }
  int end_layer() const { return std::min(sharding_.stage.end, config_.num_layers()); }

  // The residual stream after the last layer: float32 [tokens, streams x hidden].
  Tensor hidden_states(const Pass& pass) const { return run_layers(pass, enter(pass)); }
  // Its two halves: the embedding, and this rank's layers.
  Carried enter(const Pass& pass) const;
  Tensor run_layers(const Pass& pass, const Carried& carried) const;
  // From that, float32 [batch.logit_rows, vocabulary]. Of several ranks, only the first gets it.
  Tensor logits(const Pass& pass, const Tensor& hidden) const;

  // Null unless the model is an embedder or a reranker. logits() then gives what this stage does.
  const PoolingStage* pooling() const { return pooling_.get(); }

  // The two ends alone, which a draft head shares. The ids are as ops::embedding() takes them.
  Tensor embed(const Step& step, const Tensor& ids, const Tensor& last_tokens) const;
  Tensor project(const Step& step, const Input& input) const;
  Input final_norm(const Step& step, const Tensor& hidden) const;
  const ops::Matrix& table() const;  // the embedding. Only rank 0 has it

  const ModelBuilder& builder() const { return *builder_; }  // with all that it declared
  int card_layers() const { return card_layers_; }           // its layers from this one on lie on the host
  int64_t lookup_bytes() const { return lookup_bytes_; }     // of an embedding table that no matmul reads

 private:
  void declare_embedding(const Model& model, ModelBuilder& builder);
  void declare_head(const Model& model, ModelBuilder& builder);

  const ModelConfig& config_;
  const Sharding& sharding_;
  int card_layers_;
  bool reads_token_ids_;
  int shared_budget_;
  int64_t lookup_bytes_ = 0;
  std::shared_ptr<const EmbeddingStage> embedding_;
  std::optional<LayerEmbeddings> layer_embeddings_;
  std::vector<std::unique_ptr<Stage>> stages_;  // of the layers
  std::unique_ptr<const ModelBuilder> builder_;
  std::shared_ptr<const HeadStage> head_;
  std::shared_ptr<const PoolingStage> pooling_;
};

// Declares a model on no device. That checks its tensors, and shows each to `observer`.
void declare_model(const Model& model, const Weights::Observer& observer = {});

}  // namespace anywarp
