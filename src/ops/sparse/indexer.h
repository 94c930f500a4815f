// An indexer is a cheap attention that only chooses: the spans of positions that the real attention will see.
#pragma once

#include "ops/reference.h"
#include "ops/sparse/row_cache.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

struct IndexerInputs {
  Tensor queries;         // contiguous [tokens, heads, dim] of keys.head_dtype()
  Tensor weights;         // a view of float32 [tokens, heads]. If absent, they are 1
  RowCache keys;          // one for each span, with this step's already there. Never of 8 bits
  int max_positions = 0;  // of any sequence, which sizes the scratch. Later ones are never chosen
};

// choice: int32 [tokens, budget] gets each token's best spans in rising order, by the sum over the heads of
// weight * max(query . key, 0). Of equal ones the first wins. The row of a token that has no more spans than the
// budget is left as it is.
void choose_spans(Workspace& workspace, const Tensor& choice, const IndexerInputs& inputs);

}  // namespace anywarp::ops

namespace anywarp::reference {

// Of one token. queries: [heads, dim], weights: [heads], keys: [spans, dim].
std::vector<int32_t> choose_spans(const Floats& queries, const Floats& weights, const Floats& keys, int budget);

}  // namespace anywarp::reference
