// The runtime runs a model as a list of stages: the embedding, the layers of each device, and the output head.
#pragma once

#include "models/model.h"
#include "runtime/model_builder.h"

namespace anywarp {

// What the stages of one forward pass share.
struct Pass {
  Step step;                              // with no rotary angles yet
  std::span<const ops::BatchItem> items;  // what its batches were made from
  const Tensor& last_tokens;              // by slot, for ids that are last_token_of()
};

class Stage {
 public:
  virtual ~Stage() = default;

  // `hidden` is what the stage before returned. The result lies in the workspace.
  virtual Tensor forward(const Pass& pass, Tensor hidden) const = 0;
};

class Pipeline {
 public:
  // Declares the whole model.
  Pipeline(const Model& model, ModelBuilder builder);

  // Returns float32 [batch.logit_rows, vocabulary]. Of several ranks, only the first gets it.
  Tensor forward(const Pass& pass) const;

  int card_layers() const { return card_layers_; }        // the layers from this one on lie on the host
  int64_t lookup_bytes() const { return lookup_bytes_; }  // of an embedding table that no matmul reads

 private:
  int card_layers_;
  int64_t lookup_bytes_ = 0;
  std::vector<std::unique_ptr<Stage>> stages_;
};

// Declares a model on no device. That checks its tensors, and shows each to `observer`.
void declare_model(const Model& model, const Weights::Observer& observer = {});

}  // namespace anywarp
