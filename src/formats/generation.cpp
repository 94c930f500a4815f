#include "formats/generation.h"

#include <algorithm>
#include <limits>

#include "core/log.h"
#include "kernels/shared/sampling.h"

namespace anywarp {
namespace {

constexpr int kUsualTopK = 50;  // what transformers takes if do_sample is true

std::optional<float> optional_number(const Json& value, double least, double most) {
  return value ? std::optional(static_cast<float>(value.number(least, most))) : std::nullopt;
}

// A file that names a filter but no temperature means to sample.
SamplingDefaults read_sampling(const Json& temperature, const Json& top_k, const Json& top_p, const Json& min_p,
                               const Json& penalty) {
  SamplingDefaults sampling{.temperature = optional_number(temperature, 0, 1e6),
                            .top_p = optional_number(top_p, 0, 1),
                            .min_p = optional_number(min_p, 0, 1),
                            .repetition_penalty = optional_number(penalty, 1e-6, 1e6)};
  if (top_k) sampling.top_k = std::max(static_cast<int>(top_k.integer(-1, std::numeric_limits<int>::max())), 0);
  if (!temperature && (top_k || top_p || min_p)) sampling.temperature = 1;
  if (sampling.top_p == 0.0F) sampling.top_p = std::numeric_limits<float>::min();  // keeps only the best token
  return sampling;
}

// These choose another way to search. They do not change the model's probabilities.
void warn_of_other_searches(const Json& settings) {
  constexpr double kAny = std::numeric_limits<double>::max();
  constexpr std::pair<const char*, double> kNeutral[] = {
      {"num_beams", 1},     {"typical_p", 1},      {"epsilon_cutoff", 0},       {"eta_cutoff", 0},
      {"penalty_alpha", 0}, {"guidance_scale", 1}, {"no_repeat_ngram_size", 0}, {"min_length", 0},
      {"min_new_tokens", 0}};
  std::vector<std::string> names;
  for (const auto& [key, neutral] : kNeutral) {
    if (settings[key].number_or(neutral, -kAny, kAny) != neutral) names.emplace_back(key);
  }
  for (const char* key : {"sequence_bias", "begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"}) {
    if (settings[key]) names.emplace_back(key);
  }
  if (std::ranges::any_of(settings["bad_words_ids"].items(), [](const Json& word) { return word.items().size() > 1; }))
    names.emplace_back("bad_words_ids of several tokens");
  if (!names.empty())
    log(LogLevel::kWarning, "The model's files suggest {}, which anywarp's sampler does not have.", join(names));
}

}  // namespace

void add_token(int64_t id, int vocab_size, std::vector<int32_t>& ids) {
  if (id >= 0 && id < vocab_size && std::ranges::count(ids, id) == 0) ids.push_back(static_cast<int32_t>(id));
}

void add_tokens(const Json& listed, int vocab_size, std::vector<int32_t>& ids) {
  if (!listed) return;
  for (const Json& item : listed.is_list() ? listed.items() : std::vector{listed})
    add_token(item.integer(-1, std::numeric_limits<int32_t>::max()), vocab_size, ids);
}

void read_generation_config(const Json& settings, int vocab_size, GenerationConfig& generation) {
  add_tokens(settings["eos_token_id"], vocab_size, generation.eos_token_ids);
  add_tokens(settings["suppress_tokens"], vocab_size, generation.banned_token_ids);
  for (const Json& word : settings["bad_words_ids"].items()) {
    if (word.items().size() == 1) add_tokens(word, vocab_size, generation.banned_token_ids);
  }
  if (std::ssize(generation.banned_token_ids) > kMaxLogitBiases / 2)
    throw settings[settings["suppress_tokens"] ? "suppress_tokens" : "bad_words_ids"].unsupported(
        format("At most {} tokens can be banned. Shorten the list.", kMaxLogitBiases / 2));
  warn_of_other_searches(settings);

  SamplingDefaults& sampling = generation.sampling;
  sampling = read_sampling(settings["temperature"], settings["top_k"], settings["top_p"], settings["min_p"],
                           settings["repetition_penalty"]);
  if (const Json samples = settings["do_sample"]; !samples.boolean_or(true)) {
    sampling.temperature = 0;
  } else if (samples) {
    sampling.temperature = sampling.temperature.value_or(1);
    sampling.top_k = sampling.top_k.value_or(kUsualTopK);
  }
}

void override_generation_config(std::string_view overrides, int vocab_size, GenerationConfig& generation) {
  if (overrides.empty()) return;
  const Json settings = Json::parse_option(overrides, "override_generation_config");
  constexpr std::string_view kKeys[] = {
      "temperature",       "top_k",     "top_p",          "min_p",       "repetition_penalty", "presence_penalty",
      "frequency_penalty", "do_sample", "max_new_tokens", "eos_token_id"};
  for (const std::string& key : settings.keys()) {
    if (std::ranges::count(kKeys, key) == 0)
      throw settings[key].unsupported(format("The keys that can be overridden are {}.", join(kKeys)));
  }
  SamplingDefaults& sampling = generation.sampling;
  const SamplingDefaults given = read_sampling(settings["temperature"], settings["top_k"], settings["top_p"],
                                               settings["min_p"], settings["repetition_penalty"]);
  const auto take = [&](const char* key, auto member) {
    if (settings[key].stated()) sampling.*member = given.*member;
  };
  take("temperature", &SamplingDefaults::temperature);
  take("top_k", &SamplingDefaults::top_k);
  take("top_p", &SamplingDefaults::top_p);
  take("min_p", &SamplingDefaults::min_p);
  take("repetition_penalty", &SamplingDefaults::repetition_penalty);
  sampling.presence_penalty = optional_number(settings["presence_penalty"], -2, 2);
  sampling.frequency_penalty = optional_number(settings["frequency_penalty"], -2, 2);

  // Asking for a filter means to sample, even if the model is greedy.
  const bool samples = settings["do_sample"].boolean_or(given.temperature.has_value());
  if (samples && !settings["temperature"] && sampling.temperature.value_or(0) == 0) sampling.temperature = 1;
  if (!settings["do_sample"].boolean_or(true)) sampling.temperature = 0;

  if (const Json most = settings["max_new_tokens"])
    generation.max_new_tokens = most.size(std::numeric_limits<int>::max());
  add_tokens(settings["eos_token_id"], vocab_size, generation.eos_token_ids);
}

// The converter copies these from generation_config.json, but not do_sample, which such files nearly always set.
SamplingDefaults read_gguf_sampling(const Json& settings) {
  const auto key = [&](std::string_view name) { return settings[format("general.sampling.{}", name)]; };
  SamplingDefaults sampling =
      read_sampling(key("temp"), key("top_k"), key("top_p"), key("min_p"), key("penalty_repeat"));
  if (sampling.temperature > 0.0F) sampling.top_k = sampling.top_k.value_or(kUsualTopK);
  return sampling;
}

}  // namespace anywarp
