// Log-probabilities, as the host and the kernels see them. Written in the GPU dialect.
#pragma once

#include "kernels/shared/sampling.h"

namespace anywarp {

constexpr int kMaxAlternatives = 20;

// The layout of aw_logprobs. Alternatives come likeliest first, and equal ones by rising id. Unused ones are token -1.
struct TokenLogprobs {
  float logprob;
  int top_tokens[kMaxAlternatives];
  float top_logprobs[kMaxAlternatives];
};

struct SliceLeaders {
  float peak;
  float mass;  // sum of exp(logit - peak)
  float logits[kMaxAlternatives];
  int tokens[kMaxAlternatives];
};

struct LogprobsArguments {
  TokenLogprobs* out;   // [rows]
  const float* logits;  // [rows, vocabulary]
  float* kept;          // a copy of them, since sampling works in place
  const int* drawn;     // [rows]
  const RowExtras* extras;
  SliceLeaders* slices;  // [rows, slices]
};

}  // namespace anywarp
