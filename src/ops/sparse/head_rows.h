// The small work on heads around sparse attention.
#pragma once

#include "kernels/shared/head_rows.h"
#include "ops/sparse/row_cache.h"

namespace anywarp::ops {

struct HeadNorm {
  int kind = sparse::kNoNorm;
  float eps = 0;
  Tensor gain;  // each is optional, and float32 [dim]
  Tensor bias;
};

// Of the elements from `first` on, as many as there are angles. Each stays in its place.
struct HeadRotation {
  Tensor angles;  // from rotary_angles(). If absent, nothing is rotated
  int first = 0;
  bool interleaved = false;
  bool backwards = false;
};

// Where heads lie in a cache's rows.
struct HeadColumns {
  RowCache cache;
  int first = 0;
  int room = 0;  // of each head, which is filled up with zeros
  int pitch = room;
};

// rotation(norm(x * sigmoid(gates))) goes to `out`, or without that to the token's row of a cache.
// The tensors are views of [tokens, heads, dim], in float32 or the model's type. `out` may be x.
struct HeadsJob {
  Tensor x;
  Tensor gates;  // optional, float32
  HeadNorm norm;
  HeadRotation rotation;
  Tensor out;
  HeadColumns columns;
};

// Up to sparse::kMaxJobs in one launch, so none may read what another writes. `dtype` is the model's.
void prepare_heads(DType dtype, std::initializer_list<HeadsJob> jobs);

// Turns each span of positions that a token of the step completes into one head: a mean of the span's values, or
// their softmax-weighted sum, column by column. It is normalised, and rotated as the span's first position is.
struct Pooling {
  // The width of the rows of `terms` that this needs.
  int terms_width() const { return angles_at() + RowLayout::room_for(rotary_dim); }
  int angles_at() const { return (score_bias ? 2 : 1) * series * room; }

  int dim = 0;
  int room = 0;    // of a head in either cache
  int series = 1;  // 2: a position has two values, the first for the span after its own
  int rotary_first = 0;
  int rotary_dim = 0;
  bool interleaved = false;
  Tensor score_bias;  // float32 [ratio, series * dim], for each place in a span. If absent, there are no scores
  HeadNorm norm;
};

// x: [tokens, series, dim] are the values; or with a score_bias [tokens, 2 * series, dim], the values and then the
// scores. They wait in `terms`, which must reach `series` spans back, until their span is written to `spans`.
void pool_spans(const Tensor& x, const Tensor& angles, const Pooling& pooling, const RowCache& terms,
                const RowCache& spans);

// `heads` heads of `dim` in each row of x: [tokens, any], from column `first` on and `pitch` apart.
Tensor heads_in(const Tensor& x, int64_t first, int64_t heads, int64_t dim, int64_t pitch = 0);

// For the ops here: a kernel's view of such a tensor, which may be absent.
sparse::HeadsView view_of_heads(const Tensor& heads, DType dtype);

}  // namespace anywarp::ops
