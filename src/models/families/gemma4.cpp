// Gemma 4's text model. As in Gemma 3, most layers see only a window and each block has a norm before and after it.
// Global layers have wider heads, of which a quarter is rotated, and may use their keys as values. The 26B model has
// experts beside each MLP. The small models give each layer an embedding of its own, and their last layers read the
// caches of earlier ones.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "formats/gguf/names.h"
#include "models/families/list.h"

namespace anywarp {
namespace gemma4 {
namespace {

constexpr const char* kUsualRotation = R"({
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    "full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25}})";

// What both kinds of file say of a layer.
struct Layer {
  bool slides = false;
  AttentionSpec attention;
  int width = 0;  // of its dense MLP
};

// `experts` has no routing if the model is dense.
void set_layers(const std::vector<Layer>& layers, MoeSpec experts, int input_width, ModelConfig& model) {
  experts.routing.normalize = true;
  experts.activation = Activation::kGeluTanh;
  for (int index = 0; index < model.num_layers(); ++index) {
    AttentionSpec attention = layers[index].attention;
    attention.head_norms = attention.value_norms = true;
    attention.scale = 1;
    experts.dense_width = layers[index].width;
    LayerSpec& layer = model.layers[index];
    layer = {.attention = attention, .mlp = experts, .post_norms = true, .scaled = true};
    if (experts.routing.experts == 0)
      layer.mlp = MlpSpec{.width = layers[index].width, .activation = experts.activation};
    if (input_width > 0) layer.own_input = {index, input_width};
  }
  model.embedding_scale = static_cast<float>(std::sqrt(model.hidden_size));
}

// Each of the last `count` layers reads the cache of the latest layer of its kind before them all.
void share_caches(const Json& count, std::vector<Layer>& layers) {
  const auto sharing = layers.end() - count.count_or(0, static_cast<int>(layers.size()));
  for (auto layer = sharing; layer != layers.end(); ++layer) {
    const auto owner = std::ranges::find(std::reverse_iterator(sharing), layers.rend(), layer->slides, &Layer::slides);
    if (owner == layers.rend() || owner->attention.head_dim != layer->attention.head_dim ||
        owner->attention.kv_heads != layer->attention.kv_heads)
      throw count.invalid("small enough that a layer of each kind, with equal heads, has a cache to share");
    layer->attention.cache_layer = static_cast<int>(layers.rend() - owner) - 1;
  }
}

// Some files store the keys' and values' tensors of the layers that make none. `pattern` takes the layer and k or v.
void skip_unused_keys(std::string_view pattern, const std::vector<Layer>& layers, ModelConfig& model) {
  for (int index = 0; index < model.num_layers(); ++index) {
    if (!layers[index].attention.cache_layer) continue;
    for (const char part : {'k', 'v'}) model.tensors.skipped_prefixes.push_back(format(pattern, index, part));
  }
}

// The router's norm is stored without its factor of 1 / sqrt(hidden size).
void restore_router_norm(Alias& alias) {
  if (!alias.name.ends_with("router_norm.weight")) return;
  alias.restore = [factor = 1 / std::sqrt(static_cast<float>(alias.shape[0]))](float stored) {
    return stored * factor;
  };
}

void folder_alias(Alias& alias) {
  restore_router_norm(alias);
  for (const auto& [usual, own] : {std::pair{"post_attention_layernorm", "pre_feedforward_layernorm"},
                                   {"post_self_attn_layernorm", "post_attention_layernorm"},
                                   {"post_mlp_layernorm", "post_feedforward_layernorm"},
                                   {"mlp.post_dense_norm", "post_feedforward_layernorm_1"},
                                   {"mlp.pre_experts_norm", "pre_feedforward_layernorm_2"},
                                   {"mlp.post_experts_norm", "post_feedforward_layernorm_2"},
                                   {"mlp.router_norm.weight", "router.scale"},
                                   {"mlp.gate.", "router.proj."},
                                   {"mlp.expert_scales", "router.per_expert_scale"},
                                   {"mlp.experts.", "experts."}})
    alias.rename(usual, own);
}

// transformers 5.17 saves the sizes of the global layers in per_layer_config, by the layer's number.
void read_layer_overrides(const Json& overrides, std::vector<Layer>& layers) {
  for (const std::string& number : overrides.keys()) {
    const Json own = overrides[number];
    size_t index = layers.size();
    std::from_chars(number.data(), number.data() + number.size(), index);
    if (index >= layers.size()) throw own.invalid(format("under the number of one of the {} layers", layers.size()));
    for (const std::string& key : own.keys()) {
      if (key != "head_dim" && key != "num_key_value_heads")
        throw own[key].unsupported("Only head_dim and num_key_value_heads may differ between layers.");
    }
    AttentionSpec& attention = layers[index].attention;
    attention.head_dim = own["head_dim"].size_or(attention.head_dim, kMaxWidth);
    attention.kv_heads = own["num_key_value_heads"].size_or(attention.kv_heads, kMaxCount);
    check_heads(attention, own["num_key_value_heads"], own["head_dim"]);
  }
}

std::vector<Layer> read_layers(const HfConfig& config, ModelConfig& model) {
  const RotaryDefaults local{.layer_type = "sliding_attention", .parameters = kUsualRotation};
  const RotaryDefaults global{.theta = 1e6, .parameters = kUsualRotation};
  const HfDefaults defaults{.vocab_size = 262144,
                            .hidden_size = 2304,
                            .intermediate_size = 9216,
                            .num_layers = 30,
                            .num_heads = 8,
                            .num_kv_heads = 4,
                            .head_dim = 256,
                            .max_positions = 131072,
                            .tie_word_embeddings = true,
                            .eos_token_id = 1,
                            .rotary = local};
  Layer usual{.width = config.read_sizes(defaults, model).width};
  usual.attention = config.read_attention(defaults, model);
  usual.attention.qkv_bias = usual.attention.output_bias = config["attention_bias"].boolean_or(false);
  std::vector<Layer> layers(model.layers.size(), usual);
  for (const int index : config.sliding_layers([](int layer) { return (layer + 1) % 6 != 0; }, model))
    layers[index].slides = index + 1 < model.num_layers();  // the last layer is always global

  const Json overrides = config["per_layer_config"];
  for (Layer& layer : layers) {
    AttentionSpec& attention = layer.attention;
    attention.window = layer.slides ? config.read_window(512, model) : 0;
    attention.keys_as_values = !layer.slides && config["attention_k_eq_v"].boolean_or(false);
    if (layer.slides || overrides.stated()) continue;
    attention.head_dim = config["global_head_dim"].size_or(512, kMaxWidth);
    if (attention.keys_as_values)
      attention.kv_heads = config["num_global_key_value_heads"].size_or(attention.kv_heads, kMaxCount);
    check_heads(attention, config["num_global_key_value_heads"], config["global_head_dim"]);
  }
  read_layer_overrides(overrides, layers);
  for (Layer& layer : layers) {
    layer.attention.rotary =
        read_rotary(config.settings(), layer.attention.head_dim, model.max_positions, layer.slides ? local : global);
  }
  return layers;
}

MoeSpec read_experts(const HfConfig& config) {
  if (!config["enable_moe_block"].boolean_or(false)) return {};
  MoeSpec moe{.routing = {.experts = config["num_experts"].size(kMaxExperts),
                          .chosen = config["top_k_experts"].size(kMaxChosenExperts)},
              .width = config["expert_intermediate_size"].or_else(config["moe_intermediate_size"]).size(kMaxWidth),
              .expert_scales = true};
  check_routing(moe.routing, config["top_k_experts"], config["n_group"]);
  return moe;
}

void check_settings(const HfConfig& config) {
  if (config.whole()["model_type"].string().starts_with("gemma4_unified"))
    config.assume(R"({"max_position_embeddings": 262144, "sliding_window": 1024, "hidden_size_per_layer_input": 0})");
  check_choice(config["hidden_activation"], {"gelu_pytorch_tanh"});
  config.ignore("hidden_act");                                      // transformers reads only the key above
  check_choice(config["use_bidirectional_attention"], {"vision"});  // among the tokens of an image
  if (const Json scaling = config["rope_scaling"]; !scaling.keys().empty())
    throw scaling.unsupported("This family has a table for each kind of layer. Set rope_parameters instead.");
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  check_settings(config);
  std::vector<Layer> layers = read_layers(config, model);
  share_caches(config["num_kv_shared_layers"], layers);
  for (Layer& layer : layers) {
    if (layer.attention.cache_layer && config["use_double_wide_mlp"].boolean_or(false)) layer.width *= 2;
  }
  const int input_width = config["hidden_size_per_layer_input"].count_or(256, kMaxCount);
  if (const Json tokens = config["vocab_size_per_layer_input"];
      input_width > 0 && tokens.size_or(262144, kMaxVocabulary) != model.vocab_size)
    throw tokens.unsupported(format("Only the size of the vocabulary, {}, is supported there.", model.vocab_size));
  set_layers(layers, read_experts(config), input_width, model);
  model.logit_cap = static_cast<float>(config["final_logit_softcapping"].number_or(0, 1e-6, 1e30));

  model.tensors.alias = folder_alias;
  model.tensors.skipped_prefixes = {"vision_tower.", "vision_embedder.", "embed_vision.", "audio_tower.",
                                    "embed_audio."};
  skip_unused_keys("model.layers.{}.self_attn.{}_", layers, model);
}

// As in Gemma 3, a layer whose window was dropped is known by its rotary table. The last layer is always global.
bool is_sliding(const ModelConfig& model, int layer) {
  const auto& attention = std::get<AttentionSpec>(model.layers[layer].attention);
  const auto& global = std::get<AttentionSpec>(model.layers.back().attention);
  return attention.window > 0 || attention.rotary.description != global.rotary.description;
}

// An assistant's layer reads the last cache of its kind. Its query stands for the position after the last one there,
// which takes up one place of the window.
void borrow_cache(const ModelConfig& target, const Json& cause, Layer& layer) {
  constexpr std::string_view kRemedy = "Use the assistant that was trained for this model.";
  int owner = target.num_layers() - 1;
  while (owner >= 0 && is_sliding(target, owner) != layer.slides) --owner;
  if (owner < 0) throw cause.unsupported(format("The model has no sliding layer. {}", kRemedy));
  const auto& theirs = std::get<AttentionSpec>(target.layers[owner].attention);
  AttentionSpec& own = layer.attention;
  if (own.head_dim != theirs.head_dim || own.kv_heads != theirs.kv_heads || theirs.window == 1)
    throw cause.unsupported(format("A layer wants {} key heads of {}, but the model's has {} of {}. {}", own.kv_heads,
                                   own.head_dim, theirs.kv_heads, theirs.head_dim, kRemedy));
  own.cache_layer = theirs.cache_layer.value_or(owner);
  own.window = std::max(theirs.window - 1, 0);
}

// The small assistants also store clusters of tokens, to score only a part of the vocabulary. All of it is scored here.
void read_assistant(const HfConfig& config, const ModelConfig& target, ModelConfig& model) {
  check_settings(config);
  config.ignore("final_logit_softcapping");  // transformers applies none to an assistant
  std::vector<Layer> layers = read_layers(config, model);
  for (Layer& layer : layers) borrow_cache(target, config["layer_types"], layer);
  set_layers(layers, {}, 0, model);
  model.tensors.alias = folder_alias;
  model.tensors.skipped_prefixes = {"masked_embedding.", kEmbeddingName};
  skip_unused_keys("model.layers.{}.self_attn.{}_", layers, model);
}

// The usual keys are those of the global layers. Their pairs that are not rotated have huge divisors in the file.
std::vector<Layer> read_gguf_layers(const GgufConfig& config, ModelConfig& model) {
  const std::vector<int> slides = config.per_layer("attention.sliding_window_pattern", model, 0, 1);
  const std::vector<int> kv_heads = config.per_layer("attention.head_count_kv", model, 1, kMaxCount);
  const std::vector<int> widths = config.per_layer("feed_forward_length", model, 1, kMaxWidth);
  std::vector<Layer> layers;
  for (int index = 0; index < model.num_layers(); ++index) {
    Layer& layer = layers.emplace_back(Layer{.slides = slides[index] != 0, .width = widths[index]});
    const std::string kind = layer.slides ? "_swa" : "";
    const Json head_dim = config["attention.key_length" + kind];
    AttentionSpec& attention = layer.attention;
    attention = {.heads = config["attention.head_count"].size(kMaxCount),
                 .kv_heads = kv_heads[index],
                 .head_dim = head_dim.size(kMaxWidth),
                 .window = layer.slides ? config.read_window(model) : 0,
                 .keys_as_values = !config.has_tensor(format("blk.{}.attn_v.weight", index))};
    check_heads(attention, config["attention.head_count_kv"], head_dim);
    if (const Json rotated = config["rope.dimension_count" + kind]; rotated && !rotated.equals(attention.head_dim))
      throw rotated.unsupported(format("Only the size of a head, {}, is supported there.", attention.head_dim));
    attention.rotary = layer.slides
                           ? plain_rotary(config["rope.freq_base_swa"].number_or(1e4, 1.001, 1e30), attention.head_dim)
                           : config.read_rotation(attention.head_dim, model);
  }
  share_caches(config["attention.shared_kv_layers"], layers);
  return layers;
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  const std::vector<Layer> layers = read_gguf_layers(config, model);
  MoeSpec experts = config["expert_count"].count_or(0, kMaxExperts) > 0 ? config.read_experts() : MoeSpec{};
  // NVFP4 experts have scales of that name too, which the reader applies. The converter multiplies the two.
  experts.expert_scales =
      config.has_tensor("blk.0.ffn_down_exps.scale") && !config.has_type("blk.0.ffn_down_exps.weight", "NVFP4");
  set_layers(layers, experts, config["embedding_length_per_layer_input"].count_or(0, kMaxCount), model);
  for (LayerSpec& layer : model.layers) layer.scaled = config.has_tensor("blk.0.layer_output_scale.weight");
  model.logit_cap = static_cast<float>(config["final_logit_softcapping"].number_or(0, 0, 1e30));
  config.add_end_tokens({"<eos>", "<turn|>", "<|tool_response>"}, model);
  model.tensors.alias = restore_router_norm;
  skip_unused_keys("blk.{}.attn_{}", layers, model);
}

GgufExtras gguf_extras(const ModelConfig& model) {
  const auto& global = std::get<AttentionSpec>(model.layers.back().attention);
  const AttentionSpec* local = &global;
  std::vector<bool> slides;
  std::vector<int> kv_heads;
  std::vector<int> widths;
  int sharing = 0;
  for (const LayerSpec& layer : model.layers) {
    const auto& attention = std::get<AttentionSpec>(layer.attention);
    const auto* const experts = std::get_if<MoeSpec>(&layer.mlp);
    slides.push_back(is_sliding(model, static_cast<int>(slides.size())));
    if (slides.back()) local = &attention;
    kv_heads.push_back(attention.kv_heads);
    widths.push_back(experts != nullptr ? experts->dense_width : std::get<MlpSpec>(layer.mlp).width);
    sharing += attention.cache_layer ? 1 : 0;
  }
  const std::optional<LayerInputSpec>& own_input = model.layers[0].own_input;
  GgufExtras extras{
      .keys = {{"feed_forward_length", widths},
               {"attention.head_count_kv", kv_heads},
               {"attention.sliding_window", local->window > 0 ? local->window : model.max_positions},
               {"attention.sliding_window_pattern", slides},
               {"attention.shared_kv_layers", sharing},
               {"attention.key_length_swa", local->head_dim},
               {"attention.value_length_swa", local->head_dim},
               {"rope.dimension_count_swa", local->head_dim},
               {"rope.freq_base_swa", local->rotary.theta},
               {"embedding_length_per_layer_input", own_input ? own_input->width : 0},
               {"final_logit_softcapping", double{model.logit_cap}}},
      .attention = global,
      .tables = {{gguf::kRotaryDivisors, rotary_divisors(global.rotary.theta, global.rotary.inverse_frequencies)}},
      .place = [](gguf::Target& target) {
        restore_router_norm(target);
        if (target.restore) target.store = [factor = target.restore(1)](float gain) { return gain / factor; };
      }};
  extras.attention->rotary = plain_rotary(global.rotary.theta, global.head_dim);  // the divisors hold all its scaling
  return extras;
}

}  // namespace
}  // namespace gemma4

Family gemma4_family() {
  return {.model_types = {"gemma4", "gemma4_text", "gemma4_unified", "gemma4_unified_text"},
          .read_hf = gemma4::read_hf,
          .gguf_architecture = "gemma4",
          .read_gguf = gemma4::read_gguf,
          .writes_gguf = {.extras = gemma4::gguf_extras},
          .read_assistant = gemma4::read_assistant};
}

}  // namespace anywarp
