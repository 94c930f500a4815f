// Hyper-connections: a model has several residual streams. A block reads a mixture of them, and its result is added to
// each with a weight of its own. All tensors are contiguous float32, and `streams` are [tokens, count, width].
#pragma once

#include "ops/rows/rms_norm.h"

namespace anywarp::ops {

// out: like the streams = the RMS norm of each stream, whose gain is [count * width].
void normalize_streams(const Tensor& out, const Tensor& streams, const Norm& norm);

// With y = x / count for x: [tokens, rank + count]: out: [tokens, rank] = silu(y), and weights: [tokens, count] =
// 2 sigmoid(y) of the other columns. Without `weights`, x has only the first.
void activate_stream_gates(const Tensor& out, const Tensor& weights, const Tensor& x, int count);

// out: [tokens, width] = the mean over the streams of sigmoid(gates) * streams.
void gated_mean_of_streams(const Tensor& out, const Tensor& streams, const Tensor& gates);

// The constants that turn a token's logits into the weights of its streams. There are three runs of logits, each with
// its own scale: `count` for reading, `count` for adding, and count * count for the mixing matrix.
struct StreamWeighing {
  Tensor bias;         // for each logit
  Tensor scales;       // for each run
  float eps = 0;       // positive
  int iterations = 0;  // of Sinkhorn's, which bring the sums of the matrix's rows and columns near 1
};

// out: [tokens, width] = the sum of (sigmoid(logit) + eps) * stream. weights: [tokens, count + count * count] gets
// 2 sigmoid(logit), and the mixing matrix. Without `weights`, there is only the first run of logits.
void weighted_sum_of_streams(const Tensor& out, const Tensor& weights, const Tensor& streams, const Tensor& logits,
                             const StreamWeighing& weighing);

// Each stream += its weight * added: [tokens, width]. If the weights have a matrix, stream k is first replaced by the
// sum of matrix[j, k] * stream j. Absent weights are 1.
void add_to_streams(const Tensor& streams, const Tensor& added, const Tensor& weights);

}  // namespace anywarp::ops
