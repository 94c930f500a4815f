#include "tools/quantize/gguf_keys.h"

#include <algorithm>
#include <cmath>

#include "formats/gguf/names.h"
#include "models/family.h"
#include "tools/quantize/read_back.h"

namespace anywarp {
namespace {

using gguf::Keys;
using Scaling = RotarySpec::Scaling;

constexpr std::string_view kRemedy = "Use --quantize when you run the model instead.";

const Family& writable_family(const ModelConfig& config) {
  const Family& family =
      *std::ranges::find(families(), config.model_type, [](const Family& one) { return one.model_types[0]; });
  const auto recurs = [](const LayerSpec& layer) { return std::holds_alternative<GatedDeltaSpec>(layer.attention); };
  if (family.gguf_architecture.empty() || std::ranges::all_of(config.layers, recurs))
    throw Error(Status::kUnsupported, "This {} model cannot be written as GGUF. {}", config.model_type, kRemedy);
  return family;
}

Keys size_keys(const ModelConfig& config) {
  const MlpSpec* const mlp = config.first<MlpSpec>();
  return {{"vocab_size", config.vocab_size},
          {"context_length", config.max_positions},
          {"block_count", config.num_layers()},
          {"embedding_length", config.hidden_size},
          {"feed_forward_length", mlp != nullptr ? mlp->width : config.first<MoeSpec>()->width},
          {"attention.layer_norm_rms_epsilon", config.rms_norm_eps}};
}

Keys attention_keys(const AttentionSpec& attention, const Family::Writing& writing) {
  Keys keys = {{"attention.head_count", attention.heads},
               {"attention.head_count_kv", attention.kv_heads},
               {"attention.key_length", attention.head_dim},
               {"attention.value_length", attention.head_dim}};
  if (writing.window && attention.window > 0) keys["attention.sliding_window"] = attention.window;
  return keys;
}

// The usual keys describe the cache, which has one head of latents.
Keys latent_keys(const LatentAttentionSpec& attention) {
  const RotarySpec& rotary = attention.rotary;
  Keys keys = {{"attention.head_count", attention.heads},
               {"attention.head_count_kv", 1},
               {"attention.key_length", attention.rank + rotary.dim()},
               {"attention.value_length", attention.rank},
               {"attention.key_length_mla", attention.plain_dim + rotary.dim()},
               {"attention.value_length_mla", attention.value_dim},
               {"attention.q_lora_rank", attention.query_rank},
               {"attention.kv_lora_rank", attention.rank}};
  if (rotary.score_growth != 1)
    keys["rope.scaling.yarn_log_multiplier"] = (std::sqrt(rotary.score_growth) - 1) / std::log(rotary.factor);
  return keys;
}

Keys expert_keys(const ModelConfig& config, const Family::Writing& writing) {
  const MoeSpec* const moe = config.first<MoeSpec>();
  if (moe == nullptr) return Keys::object();
  const Routing& routing = moe->routing;
  Keys keys = {{"expert_count", routing.experts},
               {"expert_used_count", routing.chosen},
               {"expert_feed_forward_length", moe->width}};
  if (moe->shared_gate) keys["expert_shared_feed_forward_length"] = moe->shared_width;
  if (!writing.grouped_experts) return keys;
  const auto has_experts = [](const LayerSpec& layer) { return std::holds_alternative<MoeSpec>(layer.mlp); };
  const bool limits = routing.chosen_groups < routing.groups;  // llama.cpp refuses groups that are all chosen
  keys.update(
      Keys{{"leading_dense_block_count", std::ranges::find_if(config.layers, has_experts) - config.layers.begin()},
           {"expert_shared_count", moe->shared_width / moe->width},
           {"expert_group_count", limits ? routing.groups : 1},
           {"expert_group_used_count", limits ? routing.chosen_groups : 1},
           {"expert_gating_func", routing.sigmoid ? 2 : 1},
           {"expert_weights_norm", routing.normalize},
           {"expert_weights_scale", routing.scale}});
  return keys;
}

// With latent attention, YaRN grows the scores in place of the magnitude.
Keys rotary_keys(const RotarySpec& rotary, bool latent) {
  Keys keys = {{"rope.dimension_count", rotary.dim()}, {"rope.freq_base", rotary.theta}};
  if (rotary.scaling == Scaling::kLinear || rotary.scaling == Scaling::kYarn) {
    keys["rope.scaling.type"] = rotary.scaling == Scaling::kYarn ? "yarn" : "linear";
    keys["rope.scaling.factor"] = rotary.factor;
    keys["rope.scaling.original_context_length"] = rotary.original_positions;
  }
  const double implied = rotary.scaling == Scaling::kYarn ? 1 + 0.1 * std::log(std::max(rotary.factor, 1.0)) : 1;
  if (!latent && static_cast<float>(implied) != rotary.magnitude)
    keys["rope.scaling.attn_factor"] = rotary.magnitude / implied;
  return keys;
}

void add_sampling(const SamplingDefaults& sampling, Keys& keys) {
  if (sampling.temperature) {
    keys["general.sampling.temp"] = *sampling.temperature;
    keys["general.sampling.top_k"] = sampling.top_k.value_or(0);  // readers have defaults of their own for these
    keys["general.sampling.top_p"] = sampling.top_p.value_or(1);
    keys["general.sampling.min_p"] = sampling.min_p.value_or(0);
  }
  if (const float penalty = sampling.repetition_penalty.value_or(1); penalty != 1)
    keys["general.sampling.penalty_repeat"] = penalty;
}

void add_metadata(std::string_view metadata, int vocab_size, Keys& keys) {
  Keys given = Keys::parse(metadata.empty() ? "{}" : metadata, nullptr, /*allow_exceptions=*/false);
  require(given.is_object(), "The metadata is not a JSON object. Give one, or none.");
  for (const auto& item : given.items()) {
    const std::string& key = item.key();
    require((key.starts_with("tokenizer.") || key.starts_with("general.")) && key != "general.alignment",
            "The metadata has the key {}. Give only keys under tokenizer. and general., and no alignment.", key);
    if (!keys.contains(key)) keys[key] = std::move(item.value());
  }
  if (const auto tokens = keys.find("tokenizer.ggml.tokens"); tokens != keys.end())
    require(std::ssize(*tokens) == vocab_size, "The metadata has {} tokens. Give all of the model's {}.",
            tokens->size(), vocab_size);
  keys.emplace("tokenizer.ggml.model", "none");
}

// GGUF has three places for them, and more go under a key of our own. The tokenizer's own choices keep theirs.
void add_end_tokens(std::vector<int32_t> ids, Keys& keys) {
  constexpr const char* kPlaces[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                     "tokenizer.ggml.eom_token_id"};
  for (const char* place : kPlaces)
    std::erase_if(ids, [&](int32_t id) { return keys.contains(place) && keys[place] == id; });
  for (const char* place : kPlaces)
    if (!ids.empty() && keys.emplace(place, ids.front()).second) ids.erase(ids.begin());
  if (!ids.empty()) keys[gguf::kMoreEndTokens] = ids;
}

Keys key_of(const GgufExtras::Value& value) {
  if (const auto* const wide = std::get_if<std::vector<int64_t>>(&value)) return gguf::wide_integers(*wide);
  return std::visit([](const auto& plain) { return Keys(plain); }, value);
}

}  // namespace

gguf::Description describe_for_gguf(const ModelConfig& config, const Mix& mix, std::string_view metadata) {
  const Family& family = writable_family(config);
  const Family::Writing& writing = family.writes_gguf;
  GgufExtras extras = writing.extras != nullptr ? writing.extras(config) : GgufExtras{};
  const AttentionSpec* const attention = extras.attention ? &*extras.attention : config.first<AttentionSpec>();
  const LatentAttentionSpec* const latent = config.first<LatentAttentionSpec>();
  const RotarySpec& rotary = attention != nullptr ? attention->rotary : latent->rotary;
  if ((rotary.scaling == Scaling::kOther && !writing.rotary_divisors) || (latent != nullptr && rotary.magnitude != 1))
    throw Error(Status::kUnsupported,
                "A GGUF file cannot describe this {} model's rotary settings ({}) to llama.cpp, which for that family "
                "has only linear scaling, and yarn with its usual ramp{}. {}",
                config.model_type, rotary.description, latent != nullptr ? " and a magnitude of 1" : "", kRemedy);
  if (rotary.scaling == Scaling::kOther)
    extras.tables[gguf::kRotaryDivisors] = rotary_divisors(rotary.theta, rotary.inverse_frequencies);
  Keys keys = {{"general.architecture", family.gguf_architecture},
               {"general.type", "model"},
               {"general.file_type", mix.file_type},
               {"general.quantization_version", 2}};
  add_sampling(config.generation.sampling, keys);
  Keys own = size_keys(config);
  own.update(attention != nullptr ? attention_keys(*attention, writing) : latent_keys(*latent));
  own.update(rotary_keys(rotary, latent != nullptr));
  own.update(expert_keys(config, writing));
  for (const auto& [key, value] : extras.keys) own[key] = key_of(value);
  for (const auto& item : own.items()) keys[format("{}.{}", family.gguf_architecture, item.key())] = item.value();
  add_metadata(metadata, config.vocab_size, keys);
  add_end_tokens(config.generation.eos_token_ids, keys);
  if (const std::vector<int32_t>& banned = config.generation.banned_token_ids; !banned.empty())
    keys[gguf::kBannedTokens] = banned;
  return {.keys = std::move(keys),
          .tables = extras.tables,
          .place = extras.place,
          .paired_head_dim = writing.paired_rows ? attention->head_dim : 0,
          .experts = config.tensors.experts,
          .latent = config.tensors.latent,
          .check = [&config](const fs::path& file) { check_read_back(config, file); }};
}

}  // namespace anywarp
