// How a model's files say that it should generate: its end tokens, and its defaults for sampling.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "formats/json.h"

namespace anywarp {

// A setting is absent if the files do not name it.
struct SamplingDefaults {
  std::optional<float> temperature;  // 0: greedy
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;  // only the user's overrides set these two
  std::optional<float> frequency_penalty;
};

struct GenerationConfig {
  std::vector<int32_t> eos_token_ids;
  std::vector<int32_t> banned_token_ids;  // never drawn
  SamplingDefaults sampling;
  std::optional<int> max_new_tokens;  // the longest answer, whatever a request asks for. From overrides only
};

// Adds an id to a list once. An id outside the vocabulary can never be drawn, so it is dropped.
void add_token(int64_t id, int vocab_size, std::vector<int32_t>& ids);

// The same for an id in a file, a list of them, or null.
void add_tokens(const Json& listed, int vocab_size, std::vector<int32_t>& ids);

// `settings` is generation_config.json, or an older config.json that holds the same keys.
void read_generation_config(const Json& settings, int vocab_size, GenerationConfig& generation);

// `overrides` is the text of the option override_generation_config, or empty. A null there unsets its key.
void override_generation_config(std::string_view overrides, int vocab_size, GenerationConfig& generation);

// From a GGUF file's keys under "general.sampling.".
SamplingDefaults read_gguf_sampling(const Json& settings);

}  // namespace anywarp
