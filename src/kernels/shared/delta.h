// The gated delta rule, as the host and every kernel see it. Written in the GPU dialect.
#pragma once

#include "kernels/shared/batch.h"

namespace anywarp {

constexpr int kDeltaStrip = 16;  // values that are worked on together. Heads are multiples of it, up to kMaxHeadDim
constexpr int kMaxTaps = 8;
constexpr int kMaxDeltaHeads = 1024;
constexpr float kDeltaLengthEps = 1e-6F;  // added to the squared length of a query or key

struct DeltaArguments {
  void* out;               // [tokens, value heads, value_dim]
  const float* x;          // [tokens, row width]
  const float* taps;       // [taps, channels]
  const float* log_rates;  // [value heads]
  const float* step_bias;  // [value heads]
  const float* gain;       // [value_dim]
  float* states;
  const SequenceSpan* sequences;
  const StateRows* state_rows;
  float eps;

  // Used only on a GPU.
  int first_sequence;
  float* recalled;  // as `out`, before the norm
  void* chunks;
  unsigned* counters;
};

}  // namespace anywarp
