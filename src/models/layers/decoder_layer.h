#pragma once

#include "models/layers/basic.h"
#include "models/model_config.h"

namespace anywarp {

class DecoderLayer {
 public:
  DecoderLayer(Builder& builder, const ModelConfig& config, int index);
  DecoderLayer(const BlockSite& site, const LayerSpec& spec);

  // Updates x: float32 [tokens, hidden], the residual stream. Prefill and decode both come through here.
  void forward(const Step& step, const Tensor& x) const;

  // The two halves of forward(). With has_plain_mlp() the second may take any of the rows.
  void attend(const Step& step, const Tensor& x) const;
  void feed_forward(const Step& step, const Tensor& x) const;
  bool has_plain_mlp() const { return has_plain_mlp_; }

  // Only as much of forward() as puts x into the layer's cache.
  void fill_cache(const Step& step, const Tensor& x) const { (*attention_)(step, input_layernorm_(x)); }

 private:
  RmsNorm input_layernorm_;
  std::unique_ptr<Block> attention_;
  std::optional<RmsNorm> post_self_attn_layernorm_;
  RmsNorm post_attention_layernorm_;  // before the MLP
  std::unique_ptr<Block> mlp_;
  std::optional<RmsNorm> post_mlp_layernorm_;
  std::unique_ptr<Block> own_input_;
  std::optional<RmsNorm> post_per_layer_input_norm_;
  Tensor layer_scalar_;
  bool has_plain_mlp_;
};

}  // namespace anywarp
