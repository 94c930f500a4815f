#pragma once

#include <span>

#include "ops/gemm/matrix.h"
#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

// The id that stands for the token last sampled in `slot`. It lets a step be queued before the one ahead of it is read.
constexpr int32_t last_token_of(int slot) { return -1 - slot; }

// out: [ids, cols] = scale * the table's rows.
// ids: int32, each within the table or last_token_of() a slot of `last_tokens`. A failed draw there reads as 0.
void embedding(Workspace& workspace, const Tensor& out, const Matrix& table, const Tensor& ids,
               const Tensor& last_tokens = {}, float scale = 1);

// The same for the rows of a float32 tensor. On a GPU, `out` may be narrower.
void gather_rows(const Tensor& out, const Tensor& x, const Tensor& ids);

}  // namespace anywarp::ops

namespace anywarp::reference {

Floats embedding(const Floats& table, int64_t cols, std::span<const int32_t> ids);

}  // namespace anywarp::reference
