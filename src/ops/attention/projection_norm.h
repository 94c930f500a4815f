#pragma once

#include <array>
#include <functional>

#include "tensor/workspace.h"

namespace anywarp::ops {

// An RMS norm over all of a token's query heads together, and one over all of its key heads. Ranks may divide both.
struct ProjectionNorms {
  std::array<Tensor, 2> gains;  // float32, of this rank's queries and of its keys
  // What this rank's sum of squares counts in each mean: 1 / the whole width, or 0 for keys that another rank counts.
  std::array<float, 2> shares{};
  float eps = 0;
  std::function<void(const Tensor&)> sum_over_ranks;  // empty if there is one rank
};

// In place. qkv: float32 [tokens, any]; a row starts with its queries and then its keys.
void projection_norms(Workspace& workspace, const Tensor& qkv, const ProjectionNorms& norms);

}  // namespace anywarp::ops
