#include "models/config/gguf.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "formats/gguf/names.h"
#include "models/config/overrides.h"
#include "models/config/rotary.h"

namespace anywarp {
namespace {

// Each changes the arithmetic of some architecture in llama.cpp.
constexpr ConfigKeys::Neutral kGgufArithmeticKeys[] = {{"attention.causal", 1},
                                                       {"attention.temperature_scale", 0},
                                                       {"attention.scale", 0},
                                                       {"attention.clamp_kqv", 0},
                                                       {"attention.max_alibi_bias", 0},
                                                       {"attn_logit_softcapping", 0},
                                                       {"final_logit_softcapping", 0},
                                                       {"embedding_scale", 0},
                                                       {"residual_scale", 0},
                                                       {"logit_scale", 0},
                                                       {"expert_count", 0},
                                                       {"rope.scaling.alpha", 0},
                                                       {"rope.scaling.yarn_log_multiplier", 0},
                                                       {"rope.dimension_sections"}};

const Json& settings_of_a_model(const gguf::Parts& parts) {
  const Json& settings = parts.first().settings();
  if (const Json kind = settings["general.type"]; kind && kind.string() != "model")
    throw kind.unsupported("It is not a whole model. Give the model's own GGUF file.");
  return settings;
}

// The converter writes config.json's attention_factor, which is the magnitude, and its attn_factor, which multiplies
// the usual magnitude, to this one key. A magnitude is never below 1, and attn_factor is published to cancel it.
void add_yarn_magnitude(const Json& stated, double factor, nlohmann::json& parameters) {
  const double value = stated.number(1e-6, 1e6);
  if (value < 1 && std::abs(value * yarn_growth(factor) - 1) > 1e-3)
    throw stated.unsupported(
        "The file does not say whether that is YaRN's magnitude or a factor of it. Use the model's safetensors "
        "version.");
  parameters[value < 1 ? "attn_factor" : "attention_factor"] = value;
}

// The rotary keys, as config.json would have them.
nlohmann::json rotary_parameters(const GgufConfig& config, bool scales_scores) {
  nlohmann::json parameters = {{"rope_theta", config["rope.freq_base"].number_or(10000, 1.001, 1e30)}};
  // A tenth of both mscale and mscale_all_dim.
  const double growth = scales_scores ? config["rope.scaling.yarn_log_multiplier"].number_or(0, 0, 1) : 0;
  const Json type = config["rope.scaling.type"];
  const std::string name = type ? type.string() : "linear";
  if (name != "none" && name != "linear" && name != "yarn")
    throw type.unsupported("The supported rotary types are none, linear and yarn.");
  const Json factor = config["rope.scaling.factor"].or_else(config["rope.scale_linear"]);
  if (name == "none" || factor.number_or(0, 0, 1e6) == 0) return parameters;

  parameters["rope_type"] = name;
  parameters["factor"] = factor.number(1e-6, 1e6);
  parameters["mscale"] = parameters["mscale_all_dim"] = 10 * growth;
  if (const Json original = config["rope.scaling.original_context_length"])
    parameters["original_max_position_embeddings"] = original.size(kMaxPositions);
  if (const Json blend = config["rope.scaling.yarn_ext_factor"]; blend.number_or(1, -1e6, 1e6) != 1)
    throw blend.unsupported("Only 1 is supported there.");
  for (const std::string key : {"beta_fast", "beta_slow"}) {
    if (const Json value = config["rope.scaling.yarn_" + key]) parameters[key] = value.number(1e-6, 1e6);
  }
  if (const Json magnitude = config["rope.scaling.yarn_attn_factor"])
    add_yarn_magnitude(magnitude, factor.number(1e-6, 1e6), parameters);
  return parameters;
}

void divide_frequencies(const std::vector<float>& divisors, RotarySpec& rotary) {
  for (size_t pair = 0; pair < divisors.size(); ++pair) rotary.inverse_frequencies[pair] /= divisors[pair];
  rotary.scaling = RotarySpec::Scaling::kOther;
  rotary.description += format(", frequencies divided by up to {}", std::ranges::max(divisors));
}

}  // namespace

GgufConfig::GgufConfig(const gguf::Parts& parts, std::string_view overrides)
    : ConfigKeys(settings_of_a_model(parts), settings_of_a_model(parts)["general.architecture"].string() + '.'),
      parts_(parts),
      overrides_(overrides) {
  check_gguf_overrides(overrides);
}

Json GgufConfig::overridden(const nlohmann::json& config) const {
  const std::string file = parts_.path().string();
  return with_overrides(Json::parse(config.dump(), file), overrides_, file);
}

bool GgufConfig::has_bias(std::initializer_list<const char*> modules) const {
  return std::ranges::any_of(modules, [&](const char* module) { return has_tensor(format("blk.0.{}.bias", module)); });
}

bool GgufConfig::has_type(const std::string& tensor, std::string_view type) const {
  const gguf::Parts::Tensor* const found = parts_.find(tensor);
  return found != nullptr && found->entry->type != nullptr && found->entry->type->name == type;
}

std::vector<int> GgufConfig::per_layer(const std::string& key, const ModelConfig& model, int least, int most) const {
  const Json stated = (*this)[key];
  std::vector<int> values = parts_.first().integers(settings()["general.architecture"].string() + '.' + key);
  if (values.empty()) values.assign(model.layers.size(), static_cast<int>(stated.integer(least, most)));
  if (values.size() < model.layers.size() || std::ranges::min(values) < least || std::ranges::max(values) > most)
    throw stated.invalid(format("a list of {} values from {} to {}", model.num_layers(), least, most));
  return values;
}

Json GgufConfig::list(const std::string& key) const {
  ignore(key);
  return parts_.first().list(settings()["general.architecture"].string() + '.' + key);
}

int64_t GgufConfig::rows_of(const std::string& tensor) const {
  const gguf::Parts::Tensor* const found = parts_.find(tensor);
  if (found == nullptr)
    throw Error(Status::kBadModel, "{} lacks tensor {}. Convert the model again.", parts_.path().string(), tensor);
  return found->entry->shape[0];
}

std::vector<float> GgufConfig::read_divisors(const std::string& name, const RotarySpec& rotary) const {
  std::vector<float> divisors(rotary.inverse_frequencies.size());
  const gguf::Parts::Tensor* const tensor = parts_.find(name);
  if (has_type(name, "F32") && tensor->entry->shape == std::vector{std::ssize(divisors)})
    tensor->file->read(tensor->entry->offset, tensor->entry->bytes, divisors.data());
  if (!std::ranges::all_of(divisors, [](float divisor) { return divisor >= 1e-6F && std::isfinite(divisor); }))
    throw Error(Status::kBadModel, "Tensor {} in {} must hold {} positive F32 values. Convert the model again.", name,
                tensor != nullptr ? tensor->file->name() : parts_.path().string(), divisors.size());
  return divisors;
}

std::vector<std::string> GgufConfig::strings(const std::string& key) const {
  std::vector<std::string> values;
  parts_.first().for_each_string(settings()["general.architecture"].string() + '.' + key,
                                 [&](int64_t /*index*/, const std::string& value) { values.push_back(value); });
  return values;
}

void GgufConfig::read_sizes(ModelConfig& model, const char* eps_key) const {
  const GgufConfig& config = *this;
  model.hidden_size = config["embedding_length"].size(kMaxWidth);
  const int blocks = config["block_count"].size(kMaxCount);
  model.tensors.draft_layers = config["nextn_predict_layers"].count_or(0, blocks - 1);
  model.layers.resize(blocks - model.tensors.draft_layers);
  const Json positions = overridden(nlohmann::json::object())["max_position_embeddings"];
  model.max_positions = positions.or_else(config["context_length"]).size(kMaxPositions);
  model.rms_norm_eps = static_cast<float>(config[eps_key].number(0, 1));
  model.tie_word_embeddings = !has_tensor("output.weight");

  const gguf::Parts::Tensor* const embedding = parts_.find("token_embd.weight");
  if (embedding == nullptr || embedding->entry->shape[0] > kMaxVocabulary)
    throw Error(Status::kBadModel, "{} lacks a tensor token_embd.weight of at most {} rows. Convert the model again.",
                parts_.path().string(), kMaxVocabulary);
  model.vocab_size = static_cast<int>(embedding->entry->shape[0]);

  for (const char* kind : {"eos", "eot", "eom"}) {
    const Json id = settings()[format("tokenizer.ggml.{}_token_id", kind)];
    add_token(id.integer_or(-1, -1, std::numeric_limits<uint32_t>::max()), model.vocab_size,
              model.generation.eos_token_ids);
  }
}

AttentionSpec GgufConfig::read_attention(ModelConfig& model, bool partial_rotation) const {
  const GgufConfig& config = *this;
  AttentionSpec attention{.heads = config["attention.head_count"].size(kMaxCount)};
  attention.kv_heads = config["attention.head_count_kv"].size_or(attention.heads, kMaxCount);
  attention.head_dim = config["attention.key_length"].size_or(model.hidden_size / attention.heads, kMaxWidth);
  check_heads(attention, config["attention.head_count_kv"], config["attention.key_length"]);
  const auto expect_whole_head = [&](const Json& size) {
    if (size.count_or(attention.head_dim, kMaxWidth) != attention.head_dim)
      throw size.unsupported(format("Only the size of a head, {}, is supported there.", attention.head_dim));
  };
  expect_whole_head(config["attention.value_length"]);
  const Json rotated = config["rope.dimension_count"];
  if (!partial_rotation) expect_whole_head(rotated);
  const int dim = rotated.size_or(attention.head_dim, attention.head_dim);
  if (dim % 2 != 0) throw rotated.invalid("even");
  attention.rotary = read_rotation(dim, model);
  attention.qkv_bias = has_bias({"attn_qkv", "attn_q", "attn_k", "attn_v"});
  attention.output_bias = has_bias({"attn_output"});
  return attention;
}

RotarySpec GgufConfig::read_rotation(int dim, ModelConfig& model, bool scales_scores, bool truncates,
                                     const std::string& theta_key) const {
  nlohmann::json config = {{"rope_parameters", rotary_parameters(*this, scales_scores)}};
  if (!truncates) config["rope_parameters"]["truncate"] = false;
  if (!theta_key.empty()) config["rope_parameters"]["rope_theta"] = (*this)[theta_key].number(1.001, 1e30);
  RotarySpec rotary = read_rotary(overridden(config), dim, model.max_positions);
  rotary.magnitude *= static_cast<float>((*this)["rope.scaling.attn_factor"].number_or(1, 1e-6, 1e6));
  if (has_tensor(gguf::kRotaryDivisors)) divide_frequencies(read_divisors(gguf::kRotaryDivisors, rotary), rotary);
  model.max_positions = rotary.max_positions;
  return rotary;
}

int GgufConfig::read_window(const ModelConfig& model) const {
  const int window = (*this)["attention.sliding_window"].count_or(0, kMaxPositions);
  return window < model.max_positions ? window : 0;
}

MlpSpec GgufConfig::read_mlp() const {
  return {.width = (*this)["feed_forward_length"].size(kMaxWidth),
          .bias = has_bias({"ffn_gate", "ffn_up", "ffn_down"})};
}

MoeSpec GgufConfig::read_experts() const {
  const GgufConfig& config = *this;
  MoeSpec moe{.routing = {.experts = config["expert_count"].size(kMaxExperts),
                          .chosen = config["expert_used_count"].size(kMaxChosenExperts)}};
  check_routing(moe.routing, config["expert_used_count"], config["expert_group_count"]);
  // Older files do not state the width, so it comes from the first tensor of experts: [experts, hidden, width].
  const auto down = std::ranges::find_if(
      parts_.tensors(), [](const auto& tensor) { return tensor.first.ends_with(".ffn_down_exps.weight"); });
  const Json width = config["expert_feed_forward_length"];
  moe.width = width || down == parts_.tensors().end()
                  ? width.or_else(config["feed_forward_length"]).size(kMaxWidth)
                  : static_cast<int>(std::min<int64_t>(down->second.entry->shape.back(), kMaxWidth));
  return moe;
}

MoeSpec GgufConfig::read_grouped_experts(const ModelConfig& model, bool sigmoid) const {
  constexpr int kSigmoid = 2;  // 0 is "not stated", and 1 softmax
  const GgufConfig& config = *this;
  MoeSpec moe = read_experts();
  Routing& routing = moe.routing;
  const int gating = config["expert_gating_func"].count_or(0, kSigmoid);
  routing.sigmoid = gating == 0 ? sigmoid : gating == kSigmoid;
  routing.normalize = config["expert_weights_norm"].boolean_or(false);
  if (const double scale = config["expert_weights_scale"].number_or(0, 0, 1e6); scale != 0)
    routing.scale = static_cast<float>(scale);
  if (const int groups = config["expert_group_count"].count_or(0, kMaxExperts); groups > 1) {
    routing.groups = groups;
    routing.chosen_groups = config["expert_group_used_count"].size(kMaxExperts);
  }
  check_routing(routing, config["expert_used_count"], config["expert_group_count"]);
  moe.shared_width = moe.width * config["expert_shared_count"].count_or(0, kMaxChosenExperts);
  for (int layer = 0; layer < model.num_layers(); ++layer)
    moe.choice_bias = moe.choice_bias || has_tensor(format("blk.{}.{}", layer, gguf::kChoiceBias));
  return moe;
}

void GgufConfig::set_expert_layers(const MoeSpec& moe, ModelConfig& model) const {
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    if (!has_tensor(format("blk.{}.ffn_down.weight", layer))) model.layers[layer].mlp = moe;
  }
}

void GgufConfig::add_end_tokens(std::vector<std::string_view> texts, ModelConfig& model) const {
  parts_.first().for_each_string("tokenizer.ggml.tokens", [&](int64_t id, const std::string& token) {
    if (std::erase(texts, token) > 0) add_token(id, model.vocab_size, model.generation.eos_token_ids);
  });
}

void GgufConfig::read_the_rest(ModelConfig& model) const {
  refuse_unread(kGgufArithmeticKeys);
  if (!was_read("attention.sliding_window") && read_window(model) > 0)
    throw(*this)["attention.sliding_window"].unsupported(
        "Sliding-window attention is not supported in GGUF files of this family. Use the model's safetensors version.");
  add_end_tokens({"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|endoftext|>", "<|end_of_text|>"}, model);
  for (const int32_t id : parts_.first().integers(gguf::kMoreEndTokens))
    add_token(id, model.vocab_size, model.generation.eos_token_ids);
  for (const char* key : {gguf::kBannedTokens, "tokenizer.ggml.suppress_tokens"}) {
    for (const int32_t id : parts_.first().integers(key))
      add_token(id, model.vocab_size, model.generation.banned_token_ids);
  }
  model.generation.sampling = read_gguf_sampling(settings());
}

}  // namespace anywarp
