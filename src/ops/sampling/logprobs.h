#pragma once

#include "kernels/shared/logprobs.h"
#include "ops/batch.h"
#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

constexpr int64_t kLogprobsWords = sizeof(TokenLogprobs) / sizeof(int32_t);

bool wants_logprobs(const Batch& batch);

// The log-softmax of the rows that ask for it in batch.extras, at their token and their alternatives. It is of the
// logits as they are before `draw`, which fills `drawn` as sample() does and may change them.
// logits: float32 [rows, vocabulary]. out: int32 [rows, kLogprobsWords], a TokenLogprobs for each finite row that asks.
void logprobs(Workspace& workspace, const Tensor& out, const Tensor& logits, const Tensor& drawn, const Batch& batch,
              const std::function<void()>& draw);

}  // namespace anywarp::ops

namespace anywarp::reference {

TokenLogprobs logprobs(const Floats& logits, int32_t token, int alternatives);

}  // namespace anywarp::reference
