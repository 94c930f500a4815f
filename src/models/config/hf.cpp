#include "models/config/hf.h"

#include <algorithm>

#include "models/config/overrides.h"

namespace anywarp {
namespace {

// Each changes the arithmetic in transformers, in vLLM or in code that ships with some checkpoint.
constexpr ConfigKeys::Neutral kHfArithmeticKeys[] = {{"is_causal", 1},
                                                     {"use_bidirectional_attention", 0},
                                                     {"attn_logit_softcapping", 0},
                                                     {"final_logit_softcapping", 0},
                                                     {"logit_scale", 1},
                                                     {"logits_scaling", 1},
                                                     {"embedding_multiplier", 1},
                                                     {"residual_multiplier", 1},
                                                     {"scale_emb", 1},
                                                     {"scale_depth"},
                                                     {"attention_multiplier"},
                                                     {"query_pre_attn_scalar"},
                                                     {"clip_qkv"},
                                                     {"attention_chunk_size"},
                                                     {"no_rope_layers"},
                                                     {"rope_interleaved", 0},
                                                     {"alibi", 0},
                                                     {"swiglu_limit"},
                                                     {"index_topk"},
                                                     {"llama_4_scaling"}};

}  // namespace

HfConfig::HfConfig(const fs::path& file, std::string_view overrides)
    : HfConfig(file.parent_path(), with_overrides(Json::load(file, kMaxConfigBytes), overrides, file.string())) {}

HfConfig::HfConfig(fs::path folder, const Json& whole)
    : ConfigKeys(whole["text_config"].or_else(whole), ""), folder_(std::move(folder)), whole_(whole) {}

MlpSpec HfConfig::read_sizes(const HfDefaults& defaults, ModelConfig& model) const {
  const HfConfig& config = *this;
  model.vocab_size = config["vocab_size"].size_or(defaults.vocab_size, kMaxVocabulary);
  model.hidden_size = config["hidden_size"].size_or(defaults.hidden_size, kMaxWidth);
  model.layers.resize(config["num_hidden_layers"].size_or(defaults.num_layers, kMaxCount));
  model.max_positions = config["max_position_embeddings"].size_or(defaults.max_positions, kMaxPositions);
  model.rms_norm_eps = static_cast<float>(config["rms_norm_eps"].number_or(defaults.rms_norm_eps, 0, 1));
  model.tie_word_embeddings = config["tie_word_embeddings"].boolean_or(defaults.tie_word_embeddings);
  if (!config["eos_token_id"].stated() && defaults.eos_token_id)
    add_token(*defaults.eos_token_id, model.vocab_size, model.generation.eos_token_ids);
  return {.width = config["intermediate_size"].size_or(defaults.intermediate_size, kMaxWidth)};
}

AttentionSpec HfConfig::read_attention(const HfDefaults& defaults, ModelConfig& model) const {
  const HfConfig& config = *this;
  AttentionSpec attention{.heads = config["num_attention_heads"].size_or(defaults.num_heads, kMaxCount)};
  const Json kv_heads = config["num_key_value_heads"];
  const bool as_default = !kv_heads.stated() && defaults.num_kv_heads != 0;  // null means as many as heads
  attention.kv_heads = kv_heads.size_or(as_default ? defaults.num_kv_heads : attention.heads, kMaxCount);
  attention.head_dim = config["head_dim"].size_or(
      defaults.head_dim != 0 ? defaults.head_dim : model.hidden_size / attention.heads, kMaxWidth);
  check_heads(attention, kv_heads, config["head_dim"]);
  attention.rotary = read_rotary(settings(), attention.head_dim, model.max_positions, defaults.rotary);
  model.max_positions = attention.rotary.max_positions;
  return attention;
}

int HfConfig::read_window(int usual, const ModelConfig& model) const {
  const Json stated = (*this)["sliding_window"];
  const int window = stated.count_or(stated.stated() ? 0 : usual, kMaxPositions);
  return window < model.max_positions ? window : 0;
}

std::vector<int> HfConfig::sliding_layers(const std::function<bool(int)>& slides, const ModelConfig& model) const {
  const Json listed = (*this)["layer_types"];
  const std::vector<Json> types = listed.items();
  for (const Json& type : types) check_choice(type, {"full_attention", "sliding_attention"});
  if (listed && types.size() < model.layers.size())
    throw listed.invalid(format("a list of {} types", model.num_layers()));
  std::vector<int> layers;
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    if (listed ? types[layer].string() == "sliding_attention" : slides(layer)) layers.push_back(layer);
  }
  return layers;
}

void HfConfig::read_windows(int usual, const std::function<bool(int)>& slides, ModelConfig& model) const {
  const int window = read_window(usual, model);
  for (const int layer : sliding_layers(slides, model))
    std::get<AttentionSpec>(model.layers[layer].attention).window = window;
}

void HfConfig::read_the_rest(ModelConfig& model) const {
  refuse_unread(kHfArithmeticKeys);
  if (!was_read("hidden_act")) check_choice(settings()["hidden_act"], {"silu", "swish"});
  if (!was_read("layer_types")) {
    for (const Json& type : settings()["layer_types"].items()) check_choice(type, {"full_attention"});
  }
  if (const Json overrides = settings()["per_layer_config"]; !was_read("per_layer_config") && !overrides.keys().empty())
    throw overrides.unsupported("Settings that differ between layers are not supported.");
  // Dual chunk attention is ordinary attention within its first chunk.
  model.max_positions = std::min(model.max_positions, settings()["dual_chunk_attention_config"]["chunk_size"].size_or(
                                                          kMaxPositions, kMaxPositions));

  for (const Json& level : {whole_, settings()}) {
    model.tie_word_embeddings = model.tie_word_embeddings || level["tie_word_embeddings"].boolean_or(false);
    if (const Json dtype = level["dtype"].or_else(level["torch_dtype"]))
      model.dtype = parse_float_dtype(dtype.string());
  }
  for (const Json& level : {settings(), whole_})
    add_tokens(level["eos_token_id"], model.vocab_size, model.generation.eos_token_ids);
  read_generation_config(Json::load_config(folder_ / "generation_config.json").value_or(settings()), model.vocab_size,
                         model.generation);
}

}  // namespace anywarp
