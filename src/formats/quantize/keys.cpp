#include "formats/quantize/keys.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/log.h"
#include "formats/rotary.h"

namespace anywarp::gguf {
namespace {

using Scaling = RotaryConfig::Scaling;

std::string architecture_of(const ModelConfig& config) {
  return config.model_type == "mistral" ? "llama" : config.model_type;
}

Keys size_keys(const ModelConfig& config) {
  Keys keys = {{"vocab_size", config.vocab_size},
               {"context_length", config.max_positions},
               {"block_count", config.num_layers},
               {"embedding_length", config.hidden_size},
               {"feed_forward_length", config.intermediate_size},
               {"attention.head_count", config.num_heads},
               {"attention.head_count_kv", config.num_kv_heads},
               {"attention.key_length", config.head_dim},
               {"attention.value_length", config.head_dim},
               {"attention.layer_norm_rms_epsilon", config.rms_norm_eps}};
  if (config.sliding_window > 0) keys["attention.sliding_window"] = config.sliding_window;
  return keys;
}

Keys rotary_keys(const ModelConfig& config) {
  const RotaryConfig& rotary = config.rotary;
  if (rotary.scaling == Scaling::kOther && architecture_of(config) != "llama")
    throw Error(Status::kUnsupported,
                "A GGUF file cannot describe this {} model's rotary settings ({}) to llama.cpp, which for that family "
                "has only linear scaling, and yarn with its usual ramp. Use --quantize when you run the model instead.",
                config.model_type, rotary.description);
  Keys keys = {{"rope.dimension_count", config.head_dim}, {"rope.freq_base", rotary.theta}};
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

// GGUF has three places for them. The tokenizer's own choices keep theirs.
void add_end_tokens(std::vector<int32_t> ids, Keys& keys) {
  constexpr const char* kPlaces[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                     "tokenizer.ggml.eom_token_id"};
  for (const char* place : kPlaces)
    std::erase_if(ids, [&](int32_t id) { return keys.contains(place) && keys[place] == id; });
  for (const char* place : kPlaces)
    if (!ids.empty() && keys.emplace(place, ids.front()).second) ids.erase(ids.begin());
  if (!ids.empty())
    log(LogLevel::kWarning, "GGUF has room for three end tokens, so {} is left out. Give it in stop_token_ids.",
        join(ids));
}

}  // namespace

Keys keys_of(const ModelConfig& config, const Mix& mix, std::string_view metadata) {
  Keys keys = {{"general.architecture", architecture_of(config)},
               {"general.type", "model"},
               {"general.file_type", mix.file_type},
               {"general.quantization_version", 2}};
  add_sampling(config.generation.sampling, keys);
  for (const Keys& group : {size_keys(config), rotary_keys(config)})
    for (const auto& item : group.items()) keys[format("{}.{}", architecture_of(config), item.key())] = item.value();
  add_metadata(metadata, config.vocab_size, keys);
  add_end_tokens(config.generation.eos_token_ids, keys);
  return keys;
}

std::vector<float> rotary_divisors(const ModelConfig& config) {
  if (config.rotary.scaling != Scaling::kOther) return {};
  std::vector<float> divisors = unscaled_frequencies(config.rotary.theta, config.head_dim);
  for (size_t pair = 0; pair < divisors.size(); ++pair) divisors[pair] /= config.rotary.inverse_frequencies[pair];
  return divisors;
}

}  // namespace anywarp::gguf
