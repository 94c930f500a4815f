#pragma once

#include "ops/batch.h"
#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

struct AttentionHeads {
  int heads = 0;
  int kv_heads = 0;  // divides `heads`
  int head_dim = 0;  // even, at most kMaxHeadDim

  int64_t qkv_width() const { return int64_t{heads + 2 * kv_heads} * head_dim; }
  int64_t out_width() const { return int64_t{heads} * head_dim; }
  int64_t padded_dim() const { return (int64_t{head_dim} + kHeadAlignment - 1) / kHeadAlignment * kHeadAlignment; }
  int64_t page_elements() const { return int64_t{kv_heads} * 2 * kPageTokens * padded_dim(); }
};

struct AttentionInputs {
  Tensor qkv;     // float32 [tokens, qkv_width]: queries, keys, values
  Tensor angles;  // from rotary_angles()
  Tensor q_gain;  // float32 [head_dim]; with k_gain, each query and key head is RMS-normalised first
  Tensor k_gain;
  float eps = 0;
};

// Rotates queries and keys, appends keys and values to `cache`: [pages, page_elements], and attends causally within
// each sequence, with scores scaled by 1 / sqrt(head_dim). out: [tokens, out_width] of attention_dtype().
void attention(Workspace& workspace, const Tensor& out, const AttentionInputs& inputs, const AttentionHeads& heads,
               const Tensor& cache, const Batch& batch);

// A GPU's result is an average of cached values, so it fits their type.
inline DType attention_dtype(const Tensor& cache) { return cache.device().is_gpu() ? cache.dtype() : DType::kFloat32; }

}  // namespace anywarp::ops

namespace anywarp::reference {

// One sequence, already rotated. q: [queries, heads, head_dim] are the last of k, v: [positions, kv_heads, head_dim].
Floats attention(const Floats& q, const Floats& k, const Floats& v, const ops::AttentionHeads& heads);

}  // namespace anywarp::reference
