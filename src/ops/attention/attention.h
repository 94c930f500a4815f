#pragma once

#include <cmath>
#include <optional>

#include "ops/attention/kv_cache.h"
#include "ops/batch.h"
#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

struct AttentionHeads {
  int heads = 0;
  int kv_heads = 0;            // divides `heads`
  int head_dim = 0;            // even, at most kMaxHeadDim; or kWideHeadDim
  int rotary_dim = head_dim;   // even: RoPE rotates only these first elements of a head
  bool interleaved = false;    // RoPE pairs neighbours, not the halves of the rotary part
  bool gated = false;          // each query head is followed by as many gates, whose sigmoids multiply its result
  int window = 0;              // if set, a sliding window: the positions that a token sees, with its own
  std::optional<float> scale;  // of the scores; by default 1 / sqrt(head_dim)
  // What a token has after its queries. 2: keys, then values. 1: keys, which are its values too before they are
  // normalised and rotated. 0: nothing, since another call has put this step's tokens into the cache.
  int kv_parts = 2;
  bool value_norms = false;  // each value head is RMS-normalised, without a gain. It needs q_gain
  int query_span = 0;        // if set, queries are multiplied by 1 + query_growth * ln(1 + floor(position / span))
  float query_growth = 0;

  float score_scale() const { return scale.value_or(1 / std::sqrt(static_cast<float>(head_dim))); }
  int64_t query_width() const { return out_width() * (gated ? 2 : 1); }
  int64_t qkv_width() const { return query_width() + int64_t{kv_parts} * kv_heads * head_dim; }
  int64_t out_width() const { return int64_t{heads} * head_dim; }
  int64_t padded_dim() const { return (int64_t{head_dim} + kHeadAlignment - 1) / kHeadAlignment * kHeadAlignment; }
  int64_t page_bytes(DType dtype, CacheFormat format) const;
};

struct AttentionInputs {
  Tensor qkv;     // float32 [tokens, qkv_width]: queries, keys, values
  Tensor angles;  // [tokens, rotary_dim], from rotary_angles()
  Tensor q_gain;  // float32 [head_dim]; with k_gain, each query and key head is RMS-normalised first
  Tensor k_gain;
  float eps = 0;
  Tensor sinks;  // optional, float32 [heads]: one more score in each softmax, which has no value and is not scaled
};

// Rotates queries and keys, appends keys and values to `cache`, and attends causally within each sequence.
// out: [tokens, out_width] of attention_dtype().
// Pages that lie wholly before the window of a sequence's first token are not read: their entries in the page table
// may be stale or -1.
void attention(Workspace& workspace, const Tensor& out, const AttentionInputs& inputs, const AttentionHeads& heads,
               const KvCache& cache, const Batch& batch);

}  // namespace anywarp::ops

namespace anywarp::reference {

// One sequence, already rotated, without gates. q: [queries, heads, head_dim] are the last of k, v: [positions,
// kv_heads, head_dim]. `sinks` may be empty.
Floats attention(const Floats& q, const Floats& k, const Floats& v, const ops::AttentionHeads& heads,
                 const Floats& sinks = {});

}  // namespace anywarp::reference
