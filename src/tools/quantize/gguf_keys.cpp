#include "tools/quantize/gguf_keys.h"

#include <algorithm>
#include <cmath>

#include "formats/gguf/names.h"
#include "models/family.h"

namespace anywarp {
namespace {

using gguf::Keys;
using Scaling = RotarySpec::Scaling;

const Family& writable_family(const ModelConfig& config) {
  constexpr std::string_view kRemedy = "Use --quantize when you run it.";
  if (config.first<MoeSpec>() != nullptr)
    throw Error(Status::kUnsupported, "A model with experts cannot be written as GGUF. {}", kRemedy);
  const Family& family =
      *std::ranges::find(families(), config.model_type, [](const Family& one) { return one.model_types[0]; });
  if (!family.writes_gguf)
    throw Error(Status::kUnsupported, "A {} model cannot be written as GGUF. {}", config.model_type, kRemedy);
  const int window = family.writes_gguf->window ? config.first<AttentionSpec>()->window : 0;
  if (std::ranges::any_of(config.layers, [&](const LayerSpec& layer) {
        return std::get<AttentionSpec>(layer.attention).window != window;
      }))
    throw Error(Status::kUnsupported, "A GGUF file cannot describe this model's sliding windows. {}", kRemedy);
  return family;
}

Keys size_keys(const ModelConfig& config, const AttentionSpec& attention) {
  Keys keys = {{"vocab_size", config.vocab_size},
               {"context_length", config.max_positions},
               {"block_count", config.num_layers()},
               {"embedding_length", config.hidden_size},
               {"feed_forward_length", config.first<MlpSpec>()->width},
               {"attention.head_count", attention.heads},
               {"attention.head_count_kv", attention.kv_heads},
               {"attention.key_length", attention.head_dim},
               {"attention.value_length", attention.head_dim},
               {"attention.layer_norm_rms_epsilon", config.rms_norm_eps}};
  if (attention.window > 0) keys["attention.sliding_window"] = attention.window;
  return keys;
}

Keys rotary_keys(const RotarySpec& rotary) {
  Keys keys = {{"rope.dimension_count", rotary.dim()}, {"rope.freq_base", rotary.theta}};
  if (rotary.scaling == Scaling::kLinear || rotary.scaling == Scaling::kYarn) {
    keys["rope.scaling.type"] = rotary.scaling == Scaling::kYarn ? "yarn" : "linear";
    keys["rope.scaling.factor"] = rotary.factor;
    keys["rope.scaling.original_context_length"] = rotary.original_positions;
  }
  const double implied = rotary.scaling == Scaling::kYarn ? 1 + 0.1 * std::log(std::max(rotary.factor, 1.0)) : 1;
  if (static_cast<float>(implied) != rotary.magnitude) keys["rope.scaling.attn_factor"] = rotary.magnitude / implied;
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

// The values of the tensor kRotaryDivisors, if keys alone cannot describe the scaling.
std::vector<float> rotary_divisors(const RotarySpec& rotary) {
  if (rotary.scaling != Scaling::kOther) return {};
  std::vector<float> divisors = plain_rotary(rotary.theta, rotary.dim()).inverse_frequencies;
  for (size_t pair = 0; pair < divisors.size(); ++pair) divisors[pair] /= rotary.inverse_frequencies[pair];
  return divisors;
}

}  // namespace

gguf::Description describe_for_gguf(const ModelConfig& config, const Mix& mix, std::string_view metadata) {
  const Family& family = writable_family(config);
  const Family::Writing& writing = family.writes_gguf.value();
  const AttentionSpec& attention = *config.first<AttentionSpec>();
  if (attention.rotary.scaling == Scaling::kOther && !writing.rotary_divisors)
    throw Error(Status::kUnsupported,
                "A GGUF file cannot describe this {} model's rotary settings ({}) to llama.cpp, which for that family "
                "has only linear scaling, and yarn with its usual ramp. Use --quantize when you run the model instead.",
                config.model_type, attention.rotary.description);
  Keys keys = {{"general.architecture", family.gguf_architecture},
               {"general.type", "model"},
               {"general.file_type", mix.file_type},
               {"general.quantization_version", 2}};
  add_sampling(config.generation.sampling, keys);
  for (const Keys& group : {size_keys(config, attention), rotary_keys(attention.rotary)})
    for (const auto& item : group.items()) keys[format("{}.{}", family.gguf_architecture, item.key())] = item.value();
  add_metadata(metadata, config.vocab_size, keys);
  add_end_tokens(config.generation.eos_token_ids, keys);
  if (const std::vector<int32_t>& banned = config.generation.banned_token_ids; !banned.empty())
    keys[gguf::kBannedTokens] = banned;
  return {std::move(keys), rotary_divisors(attention.rotary), writing.paired_rows ? attention.head_dim : 0};
}

}  // namespace anywarp
