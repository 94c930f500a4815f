#pragma once

#include "kernels/shared/routing.h"
#include "ops/reference.h"
#include "tensor/workspace.h"

namespace anywarp::ops {

// Each token's experts, the best first. Both are [tokens, chosen].
struct Routes {
  Tensor ids;      // int32
  Tensor weights;  // float32
};

// Experts that follow from the token alone. The logits then only weigh them. One that is listed twice gets both
// weights, and another takes the free place with a weight of zero.
struct FixedRoutes {
  Tensor table;      // int32 [vocabulary, chosen]. If absent, the logits choose
  Tensor token_ids;  // float32 [tokens, 1]
};

// logits: float32 [tokens, experts]. bias: optional, float32 [experts]. The result is in the workspace. Ids are valid
// and distinct even if the logits are not finite. scales: optional, float32 [experts], multiplies the weights last.
Routes route(Workspace& workspace, const Tensor& logits, const Tensor& bias, const Routing& routing,
             const Tensor& scales = {}, const FixedRoutes& fixed = {});

// out[token] += the sum of weight * results[row] over its routes, where a route's row is its number, or what `rows`
// has for it. Those to experts outside [first, end) are left out. All floats are float32.
void weighted_sum(const Tensor& out, const Tensor& results, const Routes& routes, const Tensor& rows, int64_t first,
                  int64_t end);

}  // namespace anywarp::ops

namespace anywarp::reference {

// Of one token: the ids, and their weights. `bias` may be empty.
std::pair<std::vector<int32_t>, Floats> route(const Floats& logits, const Floats& bias, const Routing& routing);

}  // namespace anywarp::reference
