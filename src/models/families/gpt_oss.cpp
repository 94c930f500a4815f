// gpt-oss: attention has sinks, and a window in every other layer. Every layer has experts, with biases and a clamped
// SwiGLU of their own. Its YaRN does not round the ends of the ramp.
#include "models/families/list.h"

namespace anywarp {
namespace gpt_oss {
namespace {

constexpr double kUsualLimit = 7;

bool slides(int layer) { return layer % 2 == 0; }

// A softmax over the chosen logits equals one over all, scaled to a sum of 1.
void set_layers(AttentionSpec attention, MoeSpec moe, double limit, ModelConfig& model) {
  attention.sinks = true;
  moe.routing.normalize = moe.bias = true;
  moe.activation = {Activation::kShiftedSwiglu, static_cast<float>(limit)};
  model.set_all_layers({attention, moe});
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{.vocab_size = 201088,
                            .hidden_size = 2880,
                            .intermediate_size = 2880,
                            .num_layers = 36,
                            .num_heads = 64,
                            .num_kv_heads = 8,
                            .head_dim = 64,
                            .max_positions = 131072,
                            .rms_norm_eps = 1e-5,
                            .rotary = {.theta = 150000, .parameters = R"({"rope_type": "yarn", "factor": 32,
                                       "truncate": false, "original_max_position_embeddings": 4096})"}};
  const MoeSpec moe{
      .routing = {.experts = config["num_experts"].or_else(config["num_local_experts"]).size_or(128, kMaxExperts),
                  .chosen = config["num_experts_per_tok"].size_or(4, kMaxChosenExperts)},
      .width = config.read_sizes(defaults, model).width};
  check_routing(moe.routing, config["num_experts_per_tok"], config["n_group"]);
  AttentionSpec attention = config.read_attention(defaults, model);
  attention.qkv_bias = attention.output_bias = config["attention_bias"].boolean_or(true);
  set_layers(attention, moe, config["swiglu_limit"].number_or(kUsualLimit, 1e-6, 1e30), model);
  config.read_windows(128, slides, model);
  model.tensors.interleaved_experts = true;
  model.tensors.alias = [](Alias& alias) { alias.rename("mlp.gate.", "mlp.router."); };
}

// The norm before the MLP has the name of the one after attention.
void gguf_alias(Alias& alias) { alias.rename("post_attention_layernorm", "post_self_attn_layernorm"); }

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  AttentionSpec attention = config.read_attention(model);
  attention.rotary = config.read_rotation(attention.head_dim, model, /*scales_scores=*/false, /*truncates=*/false);
  set_layers(attention, config.read_experts(), kUsualLimit, model);
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    if (slides(layer)) std::get<AttentionSpec>(model.layers[layer].attention).window = config.read_window(model);
  }
  config.add_end_tokens({"<|return|>", "<|call|>"}, model);
  model.tensors.alias = gguf_alias;
}

// In this architecture's files, YaRN means the ramp that is not rounded.
GgufExtras gguf_extras(const ModelConfig& model) {
  AttentionSpec attention = *model.first<AttentionSpec>();
  if (attention.rotary.scaling == RotarySpec::Scaling::kOther) attention.rotary.scaling = RotarySpec::Scaling::kYarn;
  return {.keys = {{"attention.sliding_window", attention.window > 0 ? attention.window : model.max_positions}},
          .attention = attention,
          .place = gguf_alias};
}

}  // namespace
}  // namespace gpt_oss

Family gpt_oss_family() {
  return {.model_types = {"gpt_oss"},
          .read_hf = gpt_oss::read_hf,
          .gguf_architecture = "gpt-oss",
          .read_gguf = gpt_oss::read_gguf,
          .writes_gguf = {.extras = gpt_oss::gguf_extras}};
}

}  // namespace anywarp
