#pragma once

#include <span>

#include "models/layer.h"

namespace anywarp {

// A decoder-only language model: embedding, a family's layers, norm and output matrix.
class Decoder {
 public:
  static std::vector<std::string> model_types();

  Decoder(Weights& weights, const ModelConfig& config);

  const std::vector<std::unique_ptr<Layer>>& layers() const { return layers_; }

  // The most of the latest positions that any layer reads, or 0 if one reads them all.
  int window() const;
  bool is_recurrent() const;

  // Of weights that a step only looks rows up in.
  int64_t lookup_bytes() const { return tied_ || rank_.index > 0 ? 0 : embed_tokens_.tensor().bytes(); }

  // The layers from this one on lie on the host, whole.
  int card_layers() const { return card_layers_; }

  // For a model of which a part lies on the host.
  struct HostSide {
    ops::HostLink* link;
    const ops::Batch* batch;    // the same batch there, if whole layers need it
    ops::ExpertStream* stream;  // if its experts come to the card for this step
  };

  // Returns float32 [batch.logit_rows, vocabulary], in the workspace. `caches` has a tensor per layer. Of several
  // ranks, only the first gets it.
  Tensor forward(Workspace& workspace, const ops::Batch& batch, std::span<const Tensor> caches,
                 const Tensor& last_tokens, HostSide host = {}, const DebugHooks& hooks = {}) const;

 private:
  void run_layers(const Step& step, const Tensor& x, int first, int end, std::span<const Tensor> caches) const;
  Tensor angles_of(Workspace& workspace, const ops::Batch& batch, const Tensor& frequencies) const;
  Tensor embed(const Step& step, const Tensor& last_tokens) const;
  Tensor gather_logits(Workspace& workspace, const Tensor& own) const;

  RankConfig rank_;
  ops::Collectives* ranks_;
  int hidden_size_;
  int vocab_size_;
  int card_layers_;
  Tensor host_frequencies_;
  bool tied_;
  ops::Matrix embed_tokens_;
  Tensor inverse_frequencies_;
  float rotary_magnitude_;
  std::vector<std::unique_ptr<Layer>> layers_;
  RmsNorm norm_;
  Linear lm_head_;
};

}  // namespace anywarp
