// ChatGLM2 and 3, and GLM-4: Llama with half of each head rotated. From GLM-4-0414 on, what each block adds is
// normalised too. GLM-4.5 and later have DeepSeek-V3's experts instead.
#include "models/families.h"
#include "ops/rows/elementwise.h"

namespace anywarp {
namespace {

class SandwichLayer final : public Layer {
 public:
  SandwichLayer(Weights& weights, int index, const ModelConfig& config, SelfAttention::Options attention)
      : input_layernorm_(norm_in(weights, index, config, "input_layernorm")),
        self_attn_(weights, name_in(index, "self_attn"), config, attention),
        post_self_attn_layernorm_(norm_in(weights, index, config, "post_self_attn_layernorm")),
        post_attention_layernorm_(norm_in(weights, index, config, "post_attention_layernorm")),
        mlp_(weights, name_in(index, "mlp"), config, {}),
        post_mlp_layernorm_(norm_in(weights, index, config, "post_mlp_layernorm")) {}

  Keeps keeps() const override { return self_attn_.keeps(); }

  void forward(const Step& step, const Tensor& x, const Tensor& cache) const override {
    add_normalised(x, self_attn_(step, input_layernorm_(x), cache), post_self_attn_layernorm_);
    add_normalised(x, mlp_(step, post_attention_layernorm_(x)), post_mlp_layernorm_);
  }

 private:
  static RmsNorm norm_in(Weights& weights, int index, const ModelConfig& config, std::string_view module) {
    return {weights, name_in(index, module), config.hidden_size, config.rms_norm_eps};
  }

  static void add_normalised(const Tensor& x, const Projection& block, const RmsNorm& norm) {
    const Workspace::Scope scope(block.workspace);
    const Tensor normalised = block.workspace.take(DType::kFloat32, x.shape());
    ops::rms_norm(block.workspace, normalised, block.as(DType::kFloat32), norm.norm());
    ops::add(block.workspace, x, x, normalised);
  }

  RmsNorm input_layernorm_;
  SelfAttention self_attn_;
  RmsNorm post_self_attn_layernorm_;
  RmsNorm post_attention_layernorm_;
  GatedMlp mlp_;
  RmsNorm post_mlp_layernorm_;
};

}  // namespace

std::unique_ptr<Layer> glm_layer(Weights& weights, int index, const ModelConfig& config) {
  return dense_or_mixture(weights, index, config, {.qkv_bias = config.attention_bias, .interleaved = true});
}

std::unique_ptr<Layer> glm4_layer(Weights& weights, int index, const ModelConfig& config) {
  const SelfAttention::Options attention{.qkv_bias = config.attention_bias, .interleaved = true};
  return std::make_unique<SandwichLayer>(weights, index, config, attention);
}

std::unique_ptr<Layer> glm4_moe_layer(Weights& weights, int index, const ModelConfig& config) {
  return dense_or_mixture(weights, index, config, {.qkv_bias = config.attention_bias, .head_norms = config.head_norms},
                          {.shared = "shared_experts"});
}

}  // namespace anywarp
