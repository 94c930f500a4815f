// Gemma 3's text model. Five layers in six see only a window, and have a rotary table of their own. Each block has a
// norm before it and after it, heads have norms, and the MLP's gate is GELU.
#include <cmath>

#include "models/families/list.h"

namespace anywarp {
namespace gemma3 {
namespace {

constexpr int kUsualPattern = 6;  // every sixth layer is global

// What both kinds of file leave unsaid. `scalar` is query_pre_attn_scalar.
void set_layers(AttentionSpec attention, MlpSpec mlp, double scalar, ModelConfig& model) {
  attention.head_norms = true;
  attention.scale = static_cast<float>(1 / std::sqrt(scalar));
  mlp.activation = Activation::kGeluTanh;
  model.set_all_layers({attention, mlp, /*post_norms=*/true});
  model.embedding_scale = static_cast<float>(std::sqrt(model.hidden_size));
}

void make_local(LayerSpec& layer, int window, const RotarySpec& rotary) {
  auto& attention = std::get<AttentionSpec>(layer.attention);
  attention.window = window;
  attention.rotary = rotary;
}

// Its post_attention_layernorm is the norm after attention, where Llama's is the one before the MLP. Every norm is
// stored less one.
void folder_alias(Alias& alias) {
  alias.rename("post_attention_layernorm", "pre_feedforward_layernorm");
  alias.rename("post_self_attn_layernorm", "post_attention_layernorm");
  alias.rename("post_mlp_layernorm", "post_feedforward_layernorm");
  if (alias.name.ends_with("norm.weight")) alias.restore = [](float stored) { return 1 + stored; };
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{.vocab_size = 262208,
                            .hidden_size = 2304,
                            .intermediate_size = 9216,
                            .num_layers = 26,
                            .num_heads = 8,
                            .num_kv_heads = 4,
                            .head_dim = 256,
                            .max_positions = 131072,
                            .tie_word_embeddings = true,
                            .eos_token_id = 1,
                            .rotary = {.theta = 1e6}};
  check_choice(config["hidden_activation"], {"gelu_pytorch_tanh"});
  config.ignore("hidden_act");  // transformers reads only the key above
  const MlpSpec mlp = config.read_sizes(defaults, model);
  const int positions = model.max_positions;
  AttentionSpec attention = config.read_attention(defaults, model);
  model.max_positions = positions;  // the stated context already counts the scaling
  attention.qkv_bias = attention.output_bias = config["attention_bias"].boolean_or(false);
  set_layers(attention, mlp, config["query_pre_attn_scalar"].number_or(256, 1e-6, 1e12), model);

  const RotarySpec local = read_rotary(config.settings(), attention.head_dim, positions,
                                       {.layer_type = "sliding_attention", .theta_key = "rope_local_base_freq"});
  const int pattern = config["sliding_window_pattern"].size_or(kUsualPattern, kMaxCount);
  const int window = config.read_window(4096, model);
  for (const int layer : config.sliding_layers([&](int index) { return (index + 1) % pattern != 0; }, model))
    make_local(model.layers[layer], window, local);

  model.tensors.alias = folder_alias;
  model.tensors.skipped_prefixes = {"vision_tower.", "multi_modal_projector."};
}

// The converter has added the one to the norms.
void read_gguf(const GgufConfig& config, ModelConfig& model) {
  constexpr int kLayersOf27B = 62;
  config.read_sizes(model);
  const int positions = model.max_positions;
  const AttentionSpec attention = config.read_attention(model);
  model.max_positions = positions;
  // Files lack query_pre_attn_scalar. As in llama.cpp, it is the head's size in all models but the largest.
  set_layers(attention, config.read_mlp(),
             model.num_layers() == kLayersOf27B ? model.hidden_size / attention.heads : attention.head_dim, model);
  config.add_end_tokens({"<eos>", "<end_of_turn>"}, model);

  if (config["attention.sliding_window"].count_or(0, kMaxPositions) == 0) return;  // every layer is global
  const RotarySpec local = plain_rotary(config["rope.freq_base_swa"].number_or(10000, 1.001, 1e30), attention.head_dim);
  const int pattern = config["attention.sliding_window_pattern"].count_or(kUsualPattern, kMaxCount);
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    if (pattern == 0 || (layer + 1) % pattern != 0) make_local(model.layers[layer], config.read_window(model), local);
  }
}

// The usual keys are those of the global layers. A window that spans the context has been dropped, and its layers are
// then known by their rotary table.
GgufExtras gguf_extras(const ModelConfig& model) {
  const AttentionSpec& local = *model.first<AttentionSpec>();
  GgufExtras extras;
  int pattern = 0;
  for (int layer = 1; layer < model.num_layers() && pattern == 0; ++layer) {
    const auto& attention = std::get<AttentionSpec>(model.layers[layer].attention);
    if (attention.window == local.window && attention.rotary.description == local.rotary.description) continue;
    pattern = layer + 1;
    extras.attention = attention;
  }
  if (pattern == 0 && local.window == 0) return extras;
  extras.keys = {{"attention.sliding_window", local.window > 0 ? local.window : model.max_positions},
                 {"attention.sliding_window_pattern", pattern},
                 {"rope.freq_base_swa", local.rotary.theta}};
  return extras;
}

}  // namespace
}  // namespace gemma3

Family gemma3_family() {
  return {.model_types = {"gemma3", "gemma3_text"},
          .read_hf = gemma3::read_hf,
          .gguf_architecture = "gemma3",
          .read_gguf = gemma3::read_gguf,
          .writes_gguf = {.extras = gemma3::gguf_extras}};
}

}  // namespace anywarp
