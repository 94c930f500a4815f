#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/generation.h"
#include "kernels/shared/sampling.h"

namespace anywarp {

// A request's settings, as aw_sampling describes them.
struct Sampling {
  int max_tokens = 0;
  float temperature = 0;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::optional<uint64_t> seed;
  bool ignore_eos = false;
  std::vector<int32_t> stop_token_ids;
  std::vector<LogitBias> logit_bias;
  bool logprobs = false;
  int top_logprobs = 0;
  bool constrained = false;
  int min_tokens = 0;
  std::string cache_salt;

  static Sampling defaults_of(const SamplingDefaults& defaults);

  // Throws for a value out of range.
  void check(int vocab_size) const;

  // For the kernels, with a fresh seed if none is set.
  SamplingRow to_row(int vocab_size) const;

  // logit_bias and a ban on each of `banned`, by rising token. Throws if logit_bias has a token twice.
  std::vector<LogitBias> biases_banning(std::span<const int32_t> banned) const;
};

}  // namespace anywarp
