#pragma once

#include <optional>
#include <vector>

#include "formats/model_config.h"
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

  static Sampling defaults_of(const GenerationDefaults& generation);

  // Throws for a value out of range.
  void check(int vocab_size) const;

  // For the kernels, with a fresh seed if none is set.
  SamplingRow to_row(int vocab_size) const;

  // By rising token. Throws if one is there twice.
  std::vector<LogitBias> sorted_biases() const;
};

}  // namespace anywarp
