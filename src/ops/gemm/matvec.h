// Products for one token or a few: how kernels/gpu/gemm/matvec.h and kernels/gpu/quant/packed_matvec.h are launched.
#pragma once

#include "ops/gemm/plan.h"

namespace anywarp::ops {

constexpr int kMostMatvecTokens = 4;  // at once in packed_matvec; for that few, it beats matrix units

// Nothing if x is too wide for shared memory to hold enough tokens for so few passes over the weight.
std::optional<Plan> packed_matvec_plan(const Product& product, int64_t most_passes);

}  // namespace anywarp::ops
