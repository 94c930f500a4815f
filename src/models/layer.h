#pragma once

#include "models/blocks.h"

namespace anywarp {

class Layer {
 public:
  virtual ~Layer() = default;

  // What the layer keeps for each page of kPageTokens positions, in elements of the model's type.
  virtual int64_t page_elements() const = 0;

  // Updates x: float32 [tokens, hidden], the residual stream. Prompts and single tokens both come through here.
  virtual void forward(const Step& step, const Tensor& x, const Tensor& cache) const = 0;
};

// Llama's layer, which most families share.
class PreNormLayer final : public Layer {
 public:
  PreNormLayer(Weights& weights, const std::string& name, const ModelConfig& config, SelfAttention::Options attention,
               bool mlp_bias)
      : input_layernorm_(weights, name + ".input_layernorm", config.hidden_size, config.rms_norm_eps),
        self_attn_(weights, name + ".self_attn", config, attention),
        post_attention_layernorm_(weights, name + ".post_attention_layernorm", config.hidden_size, config.rms_norm_eps),
        mlp_(weights, name + ".mlp", config, mlp_bias) {}

  int64_t page_elements() const override { return self_attn_.page_elements(); }

  void forward(const Step& step, const Tensor& x, const Tensor& cache) const override {
    x += self_attn_(step, input_layernorm_(x), cache);
    x += mlp_(step, post_attention_layernorm_(x));
  }

 private:
  RmsNorm input_layernorm_;
  SelfAttention self_attn_;
  RmsNorm post_attention_layernorm_;
  GatedMlp mlp_;
};

}  // namespace anywarp
