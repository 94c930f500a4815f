// Attention in which a token sees only some keys, as a sparse::KeyPattern says. Its cost follows their number, and not
// the length of the context.
#pragma once

#include "kernels/shared/sparse.h"
#include "ops/attention/latent_attention.h"
#include "ops/sparse/head_rows.h"

namespace anywarp::ops {

struct SparseHeads {
  static constexpr int kWarps = 4;  // on a GPU, each takes a part of a head's columns

  // A key head's part of a cached row: its key, the extra part of its key, and its value if it has one of its own.
  int room() const { return static_cast<int>(round_up(dim, kWarps * kHeadAlignment)); }
  int extra_room() const { return RowLayout::room_for(extra_dim); }
  int value_at() const { return own_values ? room() + extra_room() : 0; }
  int head_row() const { return (own_values ? 2 : 1) * room() + extra_room(); }
  int row_width() const { return kv_heads * head_row(); }

  HeadColumns keys_in(const RowCache& cache) const { return {cache, 0, room(), head_row()}; }
  HeadColumns extras_in(const RowCache& cache) const { return {cache, room(), extra_room(), head_row()}; }
  HeadColumns values_in(const RowCache& cache) const { return {cache, value_at(), room(), head_row()}; }

  int heads = 0;
  int kv_heads = 1;         // divides `heads`
  int dim = 0;              // with extra_dim, at most kMaxLatentDim
  int extra_dim = 0;        // of a query and a key, but not of a value
  bool own_values = false;  // else the key is the value too
  float scale = 1;          // of the scores
  sparse::KeyPattern pattern;
};

struct SparseInputs {
  Tensor queries;  // a view of [tokens, heads, dim], of rows.head_dtype(), whose heads are aligned as if contiguous
  Tensor extra_queries;  // likewise, if there is an extra_dim
  RowCache rows;         // one for each position, with this step's already there
  RowCache pooled;       // one for each span, if the pattern pools them. Of the same width and format
  Tensor choice;         // from choose_spans(), if the pattern has a budget
  Tensor sinks;          // optional, float32 [heads]: one more score for each head, with no value
};

// out: like the queries.
void sparse_attention(Workspace& workspace, const Tensor& out, const SparseInputs& inputs, const SparseHeads& heads);

// Latent attention over the `budget` positions that an indexer chose, and the heads of its cache.
SparseHeads sparse_heads_of(const LatentHeads& heads, int budget);
void sparse_latent_attention(Workspace& workspace, const Tensor& out, const LatentInputs& inputs,
                             const LatentHeads& heads, const RowCache& cache, const Tensor& choice);

// out: [tokens, groups * rows] = each group of the columns of x: [tokens, groups * cols] times its member of a dense
// set.
void linear_by_group(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& set);

}  // namespace anywarp::ops

namespace anywarp::reference {

// Of one token. queries: [heads, dim + extra_dim]; rows: [keys, row_width()] are those that it sees; sinks may be
// empty.
Floats sparse_attention(const Floats& queries, const Floats& rows, const Floats& sinks, const ops::SparseHeads& heads);

}  // namespace anywarp::reference
