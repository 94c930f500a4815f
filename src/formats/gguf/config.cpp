#include "formats/gguf/config.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "formats/delta_config.h"
#include "formats/gguf/mixture.h"
#include "formats/rotary.h"
#include "kernels/shared/delta.h"

namespace anywarp::gguf {
namespace {

// GGUF's name, and config.json's. DeepSeek's two families share theirs, as do ChatGLM and the first GLM-4, and
// Llama and Mistral.
constexpr std::pair<std::string_view, std::string_view> kArchitectures[] = {
    {"llama", "llama"},        {"qwen2", "qwen2"},           {"qwen3", "qwen3"},
    {"qwen2moe", "qwen2_moe"}, {"qwen3moe", "qwen3_moe"},    {"deepseek2", "deepseek_v2"},
    {"qwen35", "qwen3_5"},     {"qwen35moe", "qwen3_5_moe"}, {"chatglm", "chatglm"},
    {"glm4", "glm4"},          {"glm4moe", "glm4_moe"}};

constexpr const char* kYarnGrowth = "rope.scaling.yarn_log_multiplier";  // a tenth of DeepSeek's two mscales

// A file has room for one or two end tokens, and converters often drop the one that ends a turn or a text.
constexpr std::string_view kEndTokens[] = {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|endoftext|>",
                                           "<|end_of_text|>"};

// In GLM a turn ends where the next begins.
constexpr std::string_view kGlmEndTokens[] = {"<|user|>", "<|observation|>"};

bool is_glm(const ModelConfig& model) { return model.model_type.find("glm") != std::string::npos; }
bool is_qwen3_5(const ModelConfig& model) { return model.model_type.starts_with("qwen3_5"); }
bool may_rotate_a_part(const ModelConfig& model) { return is_glm(model) || is_qwen3_5(model); }

std::string read_model_type(const Json& settings, std::span<const std::string> model_types) {
  if (const Json kind = settings["general.type"]; kind && kind.string() != "model")
    throw kind.unsupported("It is not a whole model. Give the model's own GGUF file.");
  const Json architecture = settings["general.architecture"];
  for (const auto& [name, type] : kArchitectures) {
    if (name == architecture.string() && std::ranges::count(model_types, type) > 0) return std::string(type);
  }
  throw architecture.unsupported(format("The supported model types are {}.", join(model_types)));
}

int size_in(const Json& size, int most) { return static_cast<int>(size.integer(1, most)); }

int read_vocab_size(const Parts& parts) {
  const Parts::Tensor* const embedding = parts.find("token_embd.weight");
  if (embedding == nullptr || embedding->entry->shape[0] > kMaxVocabulary)
    throw Error(Status::kBadModel, "{} lacks a tensor token_embd.weight of at most {} rows. Convert the model again.",
                parts.path().string(), kMaxVocabulary);
  return static_cast<int>(embedding->entry->shape[0]);
}

void read_sizes(const ModelKeys& keys, ModelConfig& model) {
  model.hidden_size = size_in(keys["embedding_length"], kMaxWidth);
  const bool only_experts = model.model_type == "qwen3_5_moe";
  model.intermediate_size =
      size_in(keys[only_experts ? "expert_feed_forward_length" : "feed_forward_length"], kMaxWidth);
  const int blocks = size_in(keys["block_count"], kMaxCount);
  model.draft_layers = static_cast<int>(keys["nextn_predict_layers"].integer_or(0, 0, blocks - 1));
  model.num_layers = blocks - model.draft_layers;
  model.num_heads = size_in(keys["attention.head_count"], kMaxCount);
  model.max_positions = size_in(keys["context_length"], kMaxPositions);

  const Json kv_heads = keys["attention.head_count_kv"];
  model.num_kv_heads = kv_heads ? size_in(kv_heads, kMaxCount) : model.num_heads;
  if (model.num_heads % model.num_kv_heads != 0)
    throw kv_heads.invalid(format("a divisor of the head count ({})", model.num_heads));

  if (model.model_type == "deepseek_v2") return read_latent_attention(keys, model);
  const Json head_dim = keys["attention.key_length"];
  model.head_dim = head_dim ? size_in(head_dim, kMaxWidth) : model.hidden_size / model.num_heads;
  if (model.head_dim == 0 || model.head_dim % 2 != 0 || model.head_dim > kMaxHeadDim)
    throw head_dim.unsupported(
        format("That makes heads of size {}; even sizes from 2 to {} are supported.", model.head_dim, kMaxHeadDim));
  for (const std::string key : {"attention.value_length", "rope.dimension_count"}) {
    if (key.starts_with("rope") && may_rotate_a_part(model)) continue;
    if (keys[key].integer_or(model.head_dim, 0, kMaxWidth) != model.head_dim)
      throw keys[key].unsupported(format("Only the size of a head, {}, is supported there.", model.head_dim));
  }
}

void read_delta_layers(const Parts& parts, const ModelKeys& keys, ModelConfig& model) {
  const Json value_heads = keys["ssm.time_step_rank"];
  const Json value_width = keys["ssm.inner_size"];
  DeltaHeads& heads = model.delta.heads;
  heads = {.key_heads = size_in(keys["ssm.group_count"], kMaxDeltaHeads),
           .value_heads = size_in(value_heads, kMaxDeltaHeads),
           .key_dim = size_in(keys["ssm.state_size"], kMaxWidth),
           .taps = size_in(keys["ssm.conv_kernel"], kMaxTaps),
           .tiled = true};
  heads.value_dim = size_in(value_width, kMaxWidth) / heads.value_heads;
  check_delta(heads, value_heads, keys["ssm.state_size"], value_width);
  for (int layer = 0; layer < model.num_layers; ++layer)
    model.delta.in_layer.push_back(parts.find(format("blk.{}.attn_output.weight", layer)) == nullptr);
}

void read_window(const ModelKeys& keys, ModelConfig& model) {
  const Json window = keys["attention.sliding_window"];
  const auto width = static_cast<int>(window.integer_or(0, 0, kMaxPositions));
  if (width == 0 || width >= model.max_positions) return;
  if (model.model_type != "llama")
    throw window.unsupported(
        "Sliding-window attention is not supported in this family. Use a model with full attention.");
  model.model_type = "mistral";
  model.sliding_window = width;
}

void refuse_other_maths(const ModelKeys& keys, const ModelConfig& model) {
  constexpr double kAny = std::numeric_limits<double>::max();
  for (const char* key : {"attention.temperature_scale", "embedding_scale", "residual_scale", "logit_scale",
                          "attn_logit_softcapping", "final_logit_softcapping", "attention.scale", "attention.clamp_kqv",
                          "attention.max_alibi_bias", "rope.scaling.alpha"})
    if (keys[key].number_or(0, -kAny, kAny) != 0) throw keys[key].unsupported("Models that set it are not supported.");
  if (const Json growth = keys[kYarnGrowth]; growth.number_or(0, 0, 1) != 0 && model.latent.rank == 0)
    throw growth.unsupported("Models that set it are not supported.");
  // Qwen3.5's sections differ only in images.
  if (const Json sections = keys["rope.dimension_sections"]; sections && !is_qwen3_5(model))
    throw sections.unsupported("Rotation in sections is not supported.");
  if (const Json causal = keys["attention.causal"]; !causal.boolean_or(true))
    throw causal.unsupported("Only causal attention is supported.");
}

// The rotary keys, as config.json would have them.
nlohmann::json rotary_parameters(const ModelKeys& keys) {
  nlohmann::json parameters = {{"rope_theta", keys["rope.freq_base"].number_or(10000, 1.001, 1e30)}};
  const Json type = keys["rope.scaling.type"];
  const std::string name = type ? type.string() : "linear";
  if (name != "none" && name != "linear" && name != "yarn")
    throw type.unsupported("The supported rotary types are none, linear and yarn.");
  const Json factor = keys[keys["rope.scaling.factor"] ? "rope.scaling.factor" : "rope.scale_linear"];
  if (name == "none" || factor.number_or(0, 0, 1e6) == 0) return parameters;

  parameters["rope_type"] = name;
  parameters["factor"] = factor.number(1e-6, 1e6);
  if (const Json original = keys["rope.scaling.original_context_length"])
    parameters["original_max_position_embeddings"] = size_in(original, kMaxPositions);
  if (const Json blend = keys["rope.scaling.yarn_ext_factor"]; blend.number_or(1, -1e6, 1e6) != 1)
    throw blend.unsupported("Only 1 is supported there.");
  for (const auto& [from, to] : {std::pair{"rope.scaling.yarn_attn_factor", "attention_factor"},
                                 {"rope.scaling.yarn_beta_fast", "beta_fast"},
                                 {"rope.scaling.yarn_beta_slow", "beta_slow"}})
    if (const Json value = keys[from]) parameters[to] = value.number(1e-6, 1e6);
  if (const Json growth = keys[kYarnGrowth])
    parameters["mscale"] = parameters["mscale_all_dim"] = 10 * growth.number(0, 1);
  return parameters;
}

void divide_frequencies(const Parts::Tensor& tensor, RotaryConfig& rotary) {
  const TensorEntry& entry = *tensor.entry;
  std::vector<float> divisors(rotary.inverse_frequencies.size());
  if (entry.type->name == "F32" && entry.shape == std::vector{std::ssize(divisors)})
    tensor.file->read(entry.offset, entry.bytes, divisors.data());
  if (!std::ranges::all_of(divisors, [](float divisor) { return divisor >= 1e-6F && std::isfinite(divisor); }))
    throw Error(Status::kBadModel, "Tensor {} in {} must hold {} positive F32 values. Convert the model again.",
                entry.name, tensor.file->name(), divisors.size());
  for (size_t pair = 0; pair < divisors.size(); ++pair) rotary.inverse_frequencies[pair] /= divisors[pair];
  rotary.scaling = RotaryConfig::Scaling::kOther;
  rotary.description += format(", frequencies divided by up to {}", std::ranges::max(divisors));
}

void read_rotary(const Parts& parts, const ModelKeys& keys, ModelConfig& model) {
  const nlohmann::json config = {{"rope_parameters", rotary_parameters(keys)}};
  std::optional<double> share;
  if (may_rotate_a_part(model)) {
    const Json count = keys["rope.dimension_count"];
    const int64_t dim = count.integer_or(model.head_dim, 2, model.head_dim);
    if (dim % 2 != 0) throw count.invalid("even");
    share = (static_cast<double>(dim) + 0.5) / model.head_dim;  // it is rounded down again
  }
  anywarp::read_rotary(Json::parse(config.dump(), parts.path().string()), model, share);
  model.rotary.magnitude *= static_cast<float>(keys["rope.scaling.attn_factor"].number_or(1, 1e-6, 1e6));
  if (const Parts::Tensor* const divisors = parts.find(kRotaryDivisors)) divide_frequencies(*divisors, model.rotary);
}

// One outside the vocabulary can never be produced, so it is dropped.
std::vector<int32_t> read_end_tokens(const File& file, const Json& settings, const ModelConfig& model) {
  std::vector<int32_t> ids;
  const auto add = [&](int64_t id) {
    if (id >= 0 && id < model.vocab_size && std::ranges::count(ids, id) == 0) ids.push_back(static_cast<int32_t>(id));
  };
  for (const char* kind : {"eos", "eot", "eom"})
    add(settings[format("tokenizer.ggml.{}_token_id", kind)].integer_or(-1, -1, std::numeric_limits<uint32_t>::max()));
  std::vector<std::string_view> unseen(std::begin(kEndTokens), std::end(kEndTokens));
  if (is_glm(model)) unseen.insert(unseen.end(), std::begin(kGlmEndTokens), std::end(kGlmEndTokens));
  file.for_each_string("tokenizer.ggml.tokens", [&](int64_t id, const std::string& token) {
    if (std::erase(unseen, token) > 0) add(id);
  });
  return ids;
}

bool has_bias(const Parts& parts, std::initializer_list<const char*> modules) {
  return std::ranges::any_of(
      modules, [&](const char* module) { return parts.find(format("blk.0.{}.bias", module)) != nullptr; });
}

}  // namespace

ModelConfig read_config(const Parts& parts, std::span<const std::string> model_types) {
  const Json& settings = parts.first().settings();
  ModelConfig model;
  model.model_type = read_model_type(settings, model_types);
  const ModelKeys keys{settings, settings["general.architecture"].string()};
  read_sizes(keys, model);
  read_mixture(parts, keys, model);
  refuse_other_maths(keys, model);
  read_window(keys, model);
  if (is_qwen3_5(model)) read_delta_layers(parts, keys, model);
  read_rotary(parts, keys, model);
  model.vocab_size = read_vocab_size(parts);
  model.rms_norm_eps = static_cast<float>(keys["attention.layer_norm_rms_epsilon"].number(0, 1));
  model.attention_bias = has_bias(parts, {"attn_qkv", "attn_q", "attn_k", "attn_v", "attn_output"});
  model.mlp_bias = has_bias(parts, {"ffn_gate", "ffn_up", "ffn_down"});
  model.head_norms = parts.find("blk.0.attn_q_norm.weight") != nullptr;
  model.tie_word_embeddings = parts.find("output.weight") == nullptr;
  model.generation.eos_token_ids = read_end_tokens(parts.first(), settings, model);
  model.generation.sampling = read_gguf_sampling(settings);
  return model;
}

}  // namespace anywarp::gguf
