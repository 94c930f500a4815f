// Sparse attention and its indexer, as ops/sparse describes them. Cached rows are gathered into float32 panels, a strip
// at a time, and multiplied as weights are.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/shared/sparse.h"

namespace anywarp::cpu {

struct SparseAttention {
  sparse::AttendArguments arguments;  // all of its views are float32
  sparse::KeyPattern pattern;
  DType cache_dtype;
  int heads;
  int kv_heads;
  int dim;
  int extra_dim;
  int head_row;  // elements of a key head in a row, and where among them its extra part and its value start
  int extra_at;
  int value_at;
  int decoding;  // leading tokens, whose results are the same in any batch
};

int64_t scratch_bytes(const SparseAttention& attention, int threads);
void run(const Runner& runner, const SparseAttention& attention);

struct Indexing {
  sparse::IndexArguments arguments;  // without `counts`
  DType cache_dtype;
  int tokens;
  int heads;
  int dim;
};

int64_t scratch_bytes(const Indexing& indexing, int threads);
void run(const Runner& runner, const Indexing& indexing);

}  // namespace anywarp::cpu
