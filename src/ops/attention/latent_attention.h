// DeepSeek's multi-head latent attention (MLA). For each token the cache holds one latent and one rotary key, shared by
// all heads. Each head's key matrix is absorbed into its query, and its value matrix is applied to its result, so keys
// and values need not be formed. That takes 3.4 times the arithmetic, so a GPU does form them for a long prompt.
#pragma once

#include "ops/attention/attention.h"
#include "ops/gemm/matrix.h"
#include "ops/rows/rms_norm.h"

namespace anywarp::ops {

struct LatentHeads {
  int heads = 0;
  int rank = 0;        // even; with rotary_dim, at most kMaxLatentDim
  int plain_dim = 0;   // of a query, before its rotary part
  int rotary_dim = 0;  // even
  int value_dim = 0;
  bool interleaved = true;  // rotary pairs are neighbours
  float scale = 1;          // of the scores

  // The CPU keeps each latent twice, as it multiplies keys and values in different orders.
  int64_t page_bytes(const Device& device, DType dtype, CacheFormat format) const;
};

struct LatentInputs {
  Tensor queries;                       // float32 [tokens, heads * (plain_dim + rotary_dim)]
  Tensor compressed;                    // float32 [tokens, rank + rotary_dim]
  Tensor angles;                        // from rotary_angles()
  Norm norm;                            // of the latent
  Matrix keys;                          // dense; for each head [rank, plain_dim], its key matrix transposed
  Matrix values;                        // dense; for each head [value_dim, rank]
  int64_t expansion_bytes = 256 << 20;  // of scratch, for the keys and values of some heads
};

// Appends to `cache`, and attends causally within each sequence.
// out: float32 [tokens, heads * value_dim].
void latent_attention(Workspace& workspace, const Tensor& out, const LatentInputs& inputs, const LatentHeads& heads,
                      const KvCache& cache, const Batch& batch);

// The same on a GPU, after its checks.
void latent_attention_on_gpu(Workspace& workspace, const Tensor& out, const LatentInputs& inputs,
                             const LatentHeads& heads, const KvCache& cache, const Batch& batch);

// The last part of the absorbed form. latents: [heads * tokens, rank], each head's weighted sum.
void apply_value_matrices(Workspace& workspace, const Tensor& out, const Tensor& latents, const Matrix& values);

// out: [heads * tokens, rows] = each head's run of x: [heads * tokens, cols] times its member of a dense set.
void linear_by_head(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& set);

constexpr int kLatentWarps = 4;  // on a GPU, each takes a part of the latent's columns

}  // namespace anywarp::ops
