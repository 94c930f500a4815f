#include "formats/config_json.h"

#include <algorithm>
#include <limits>

#include "formats/chatglm_config.h"
#include "formats/delta_config.h"
#include "formats/json.h"
#include "formats/mixture_config.h"
#include "formats/packed/scheme.h"
#include "formats/rotary.h"
#include "kernels/shared/batch.h"

namespace anywarp {
namespace {

// What a family's class in transformers assumes for absent keys. Zero means "follows from the other sizes".
struct Family {
  std::string_view model_type;
  int vocab_size;
  int intermediate_size;
  int num_kv_heads;
  int head_dim;
  int max_positions;
  std::optional<int32_t> eos_token_id;
  bool reads_sliding_window;
  int hidden_size = 4096;
  int num_layers = 32;
  int num_heads = 32;
  std::optional<double> rotary_share;  // of a head
  double rms_norm_eps = 1e-6;
  bool attention_bias = false;
};

constexpr Family kFamilies[] = {
    {"llama", 32000, 11008, 0, 0, 2048, 2, false},
    {"qwen2", 151936, 22016, 32, 0, 32768, std::nullopt, true},
    {"qwen3", 151936, 22016, 32, 128, 32768, std::nullopt, true},
    {"qwen2_moe", 151936, 5632, 16, 0, 32768, std::nullopt, true, 2048, 24, 16},
    {"qwen3_moe", 151936, 6144, 4, 0, 32768, std::nullopt, true, 2048, 24, 32},
    {"deepseek_v2", 102400, 11008, 0, 64, 2048, 2, false},
    {"deepseek_v3", 129280, 18432, 0, 64, 4096, 1, false, 7168, 61, 128},
    {"mistral", 32000, 14336, 8, 0, 131072, 2, false},
    {"qwen3_5", 248320, 12288, 4, 256, 32768, std::nullopt, false, 4096, 32, 16, 0.25},
    {"qwen3_5_moe", 248320, 512, 2, 256, 32768, std::nullopt, false, 2048, 40, 16, 0.25},
    {"glm", 151552, 13696, 2, 128, 131072, std::nullopt, false, 4096, 40, 32, 0.5, 1.5625e-7, true},
    {"glm4", 151552, 13696, 2, 128, 131072, std::nullopt, false, 4096, 40, 32, 0.5, 1.5625e-7, true},
    {"glm4_moe", 151552, 10944, 8, 0, 131072, std::nullopt, false, 4096, 46, 96, 0.5, 1e-5},
    {"chatglm"},
};

const Family& find_family(const Json& type, std::span<const std::string> model_types) {
  std::string name = type.string() == "kimi_k2" ? "deepseek_v3" : type.string();
  if (name == "qwen3_5_text" || name == "qwen3_5_moe_text") name.erase(name.rfind('_'));
  if (std::ranges::count(model_types, name) > 0)
    for (const Family& family : kFamilies)
      if (family.model_type == name) return family;
  throw type.unsupported(format("The supported model types are {}.", join(model_types)));
}

int size_or(const Json& size, int fallback, int most) { return static_cast<int>(size.integer_or(fallback, 1, most)); }

void read_sizes(const Json& config, const Family& family, ModelConfig& model) {
  model.vocab_size = size_or(config["vocab_size"], family.vocab_size, kMaxVocabulary);
  model.hidden_size = size_or(config["hidden_size"], family.hidden_size, kMaxWidth);
  model.intermediate_size = size_or(config["intermediate_size"], family.intermediate_size, kMaxWidth);
  model.num_layers = size_or(config["num_hidden_layers"], family.num_layers, kMaxCount);
  model.num_heads = size_or(config["num_attention_heads"], family.num_heads, kMaxCount);
  model.max_positions = size_or(config["max_position_embeddings"], family.max_positions, kMaxPositions);

  const Json kv_heads = config["num_key_value_heads"];
  const bool as_family = !kv_heads.stated() && family.num_kv_heads != 0;
  model.num_kv_heads = size_or(kv_heads, as_family ? family.num_kv_heads : model.num_heads, kMaxCount);
  if (model.num_heads % model.num_kv_heads != 0)
    throw kv_heads.invalid(format("a divisor of num_attention_heads ({})", model.num_heads));

  const Json head_dim = config["head_dim"];
  model.head_dim =
      size_or(head_dim, family.head_dim != 0 ? family.head_dim : model.hidden_size / model.num_heads, kMaxWidth);
  if (model.head_dim == 0 || model.head_dim % 2 != 0 || model.head_dim > kMaxHeadDim)
    throw head_dim.unsupported(
        format("That makes heads of size {}; even sizes from 2 to {} are supported.", model.head_dim, kMaxHeadDim));
}

void refuse_other_maths(const Json& config) {
  if (const Json activation = config["hidden_act"])
    if (activation.string() != "silu" && activation.string() != "swish")
      throw activation.unsupported("The only supported activation is silu.");
  if (const Json causal = config["is_causal"]; !causal.boolean_or(true))
    throw causal.unsupported("Only causal attention is supported.");
  if (const Json overrides = config["per_layer_config"]; !overrides.keys().empty())
    throw overrides.unsupported("Settings that differ between layers are not supported.");
}

// A window that no layer uses, or that spans the longest context, changes nothing.
void refuse_sliding_window(const Json& config, const Family& family, const ModelConfig& model) {
  const Json used = config["use_sliding_window"];
  const Json window = config["sliding_window"];
  const bool enabled = family.reads_sliding_window && used.boolean_or(false) && (window || !window.stated());
  const bool spans_context = enabled && window.integer_or(4096, 1, kMaxPositions) >= model.max_positions;
  if (const Json layer_types = config["layer_types"]) {
    for (const Json& type : layer_types.items())
      if (type.string() != "full_attention" && (type.string() != "sliding_attention" || !spans_context))
        throw type.unsupported("Only full_attention layers are supported.");
  } else if (enabled && !spans_context &&
             (model.model_type.ends_with("_moe") ||
              config["max_window_layers"].integer_or(28, 0, kMaxWidth) < model.num_layers)) {
    throw used.unsupported("Sliding-window attention is not supported. Use a model with full attention.");
  }
}

int read_window(const Json& config, const ModelConfig& model) {
  const Json window = config["sliding_window"];
  const int width = window.stated() && !window ? 0 : size_or(window, 4096, kMaxPositions);
  return width < model.max_positions ? width : 0;
}

void read_layers(const Json& config, const Family& family, ModelConfig& model) {
  read_sizes(config, family, model);
  read_latent_attention(config, model);
  read_delta_layers(config, model);
  read_mixture(config, model);
  read_rotary(config, model, family.rotary_share);
  if (model.delta.in_layer.empty()) refuse_sliding_window(config, family, model);
  if (model.model_type == "mistral") model.sliding_window = read_window(config, model);
  model.rms_norm_eps = static_cast<float>(config["rms_norm_eps"].number_or(family.rms_norm_eps, 0, 1));
  model.attention_bias = config["attention_bias"].boolean_or(family.attention_bias);
  if (model.model_type == "qwen2_moe") model.attention_bias = config["qkv_bias"].boolean_or(true);
  model.mlp_bias = config["mlp_bias"].boolean_or(false);
  model.head_norms = model.model_type == "glm4_moe" && config["use_qk_norm"].boolean_or(false);
}

}  // namespace

ModelConfig read_config_json(const fs::path& file, std::span<const std::string> model_types) {
  const Json whole = Json::load(file, kMaxConfigBytes);
  const Family& family = find_family(whole["model_type"], model_types);
  // Qwen3.5's wraps the text model's beside that of a vision tower.
  const Json config = family.model_type.starts_with("qwen3_5") && whole["text_config"] ? whole["text_config"] : whole;
  refuse_other_maths(config);
  packed::read_scheme(file);  // so that a config alone tells whether its weights are worth downloading

  ModelConfig model;
  model.model_type = family.model_type;
  model.model_type == "chatglm" ? read_chatglm(config, model) : read_layers(config, family, model);
  for (const Json& level : {whole, config}) {
    model.tie_word_embeddings = model.tie_word_embeddings || level["tie_word_embeddings"].boolean_or(false);
    if (const Json dtype = level[level["dtype"] ? "dtype" : "torch_dtype"])
      model.dtype = parse_float_dtype(dtype.string());
  }

  std::vector<int32_t>& ends = model.generation.eos_token_ids;
  if (!config["eos_token_id"].stated() && family.eos_token_id) ends.push_back(*family.eos_token_id);
  for (const Json& level : {config, whole}) add_tokens(level["eos_token_id"], model.vocab_size, ends);
  const fs::path generation_file = file.parent_path() / "generation_config.json";
  std::error_code ignored;
  const bool has_own_file = fs::exists(fs::symlink_status(generation_file, ignored));
  read_generation_config(has_own_file ? Json::load(generation_file, kMaxConfigBytes) : config, model.vocab_size,
                         model.generation);
  return model;
}

}  // namespace anywarp
