// For layers that read the tokens themselves. Ids are float32 here, which holds each exactly, and which ranks can sum.
#pragma once

#include "ops/sparse/row_cache.h"

namespace anywarp::ops {

// out: [tokens, 1] = the ids, which are as embedding() takes them.
void resolve_tokens(const Tensor& out, const Tensor& ids, const Tensor& last_tokens);

// The rows that recent_tokens() keeps.
constexpr RowLayout kTokenHistory{.width = RowLayout::kAlignment};

// out: [tokens, n] = each of `tokens`: [tokens, 1] and the ones before it in its sequence, backwards; or -1 before the
// start. `history` must reach n positions back.
void recent_tokens(const Tensor& out, const Tensor& tokens, const RowCache& history);

struct NgramWeights {
  Tensor key_gain;  // each float32 [count * width], of an RMS norm for each stream
  Tensor query_gain;
  Tensor value_gain;
  Tensor taps;  // [taps, count * width]
  int dilation = 1;
  float eps = 0;
};

// projected: [tokens, (count + 1) * width] has a key for each stream, and one value. Each stream gates the value by
// how well it matches its key. To streams: [tokens, count, width] are added the gated values, and the silu of a causal
// convolution of their norms, which wait in `history`.
void add_ngram_values(const Tensor& streams, const Tensor& projected, const NgramWeights& weights,
                      const RowCache& history);

}  // namespace anywarp::ops
