// How many experts of each layer go on a card that has no room for all.
#pragma once

#include "runtime/weights.h"

namespace anywarp {

using ExpertLayers = std::span<const Weights::ExpertTotals::Layer>;

// Layers take all of theirs in turn, until `bytes` are spent.
std::vector<int64_t> whole_layers_within(ExpertLayers layers, int64_t bytes);

// Each layer gets an equal share, for its busiest experts. A divided layer costs a hand-over, which is not worth it for
// a few idle experts. So leading layers go on the card whole, until the share of the others is at most a half.
std::vector<int64_t> equal_shares_within(ExpertLayers layers, int64_t bytes);

}  // namespace anywarp
