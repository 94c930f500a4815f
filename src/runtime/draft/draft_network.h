#pragma once

#include "runtime/load_options.h"
#include "runtime/stages.h"

namespace anywarp {

// What makes drafts on the device: a draft head, or a smaller model. Its caches are declared beside the model's, and
// lie in the same pages. Every step keeps them up to date, so prefix reuse and preemption need not know of them.
//
// `features` are float32 [tokens, feature_width()], and pass from one call to the next.
class DraftNetwork {
 public:
  virtual ~DraftNetwork() = default;

  // Of a head. They are 0 and empty for a model.
  virtual int64_t feature_width() const { return 0; }
  virtual std::span<const int> tapped_layers() const { return {}; }

  // If not, it attends to the model's caches. All its drafts then see the same keys, from the position after them.
  virtual bool has_cache() const { return true; }

  // Part of each of the model's steps. `hidden` is the output of its last layer.
  virtual void read(const Pass& pass, const Tensor& hidden, const Tensor& features) const = 0;

  // After that step's tokens are drawn; pass.last_tokens are those, by logit row. Only a head has work here.
  virtual void follow(const Pass& /*pass*/, const Tensor& /*features*/) const {}

  // The logits of the next draft, for a batch of single tokens. Only rank 0 gets them. A head takes each token at the
  // position before its own, with that position's features.
  virtual Tensor draft(const Pass& pass, const Tensor& features) const = 0;

  // Whether the other ranks take part. If not, they only hold its place in the cache.
  virtual bool is_sharded() const { return false; }

  Weights& weights() { return weights_; }

 protected:
  DraftNetwork(Checkpoint& checkpoint, Device& device, DType dtype, Placement placement = {})
      : weights_(checkpoint, device, dtype, std::move(placement)) {}

 private:
  Weights weights_;
};

// Declares the network of model.drafts, if it has one. `pipeline` is the model's, and `builder` what declared that.
std::unique_ptr<DraftNetwork> make_draft_network(const ModelShare& model, const LoadOptions& options,
                                                 const Pipeline& pipeline, const ModelBuilder& builder);

}  // namespace anywarp
