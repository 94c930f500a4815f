// Quantised products for one token or a few: how kernels/gpu/quant/packed_matvec.h and unit_matvec.h are launched.
#pragma once

#include "ops/gemm/plan.h"

namespace anywarp::ops {

constexpr int kMostMatvecTokens = 4;  // at once in packed_matvec; for that few, it beats whole tiles of tokens

// Nothing if x is too wide for shared memory to hold enough tokens for so few passes over the weight.
std::optional<Plan> packed_matvec_plan(const Product& product, int64_t most_passes);

// Nothing where it is not the default. On other cards than Hopper, only the tuner chooses it.
std::optional<Plan> unit_matvec_plan(const Product& product);

// Such a kernel takes x as it is: it normalises and rounds the rows itself.
inline bool rounds_its_tokens(const Plan& plan) { return plan.method == &kPackedMatvec || plan.method == &kUnitMatvec; }

}  // namespace anywarp::ops
