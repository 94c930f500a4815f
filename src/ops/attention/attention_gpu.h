#pragma once

#include "ops/attention/attention.h"

namespace anywarp::ops {

// attention() after its checks: the choice of kernels and launch shapes.
void attention_on_gpu(Workspace& workspace, const Tensor& out, const AttentionInputs& inputs,
                      const AttentionHeads& heads, const KvCache& cache, const Batch& batch);

}  // namespace anywarp::ops
