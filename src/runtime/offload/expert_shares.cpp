#include "runtime/offload/expert_shares.h"

#include <algorithm>

namespace anywarp {

std::vector<int64_t> whole_layers_within(ExpertLayers layers, int64_t bytes) {
  std::vector<int64_t> counts;
  for (const auto& [count, one] : layers) {
    counts.push_back(one > 0 ? std::min(count, bytes / one) : count);
    bytes -= counts.back() * one;
  }
  return counts;
}

std::vector<int64_t> equal_shares_within(ExpertLayers layers, int64_t bytes) {
  int64_t rest = 0;  // of this layer and the later ones
  for (const auto& [count, one] : layers) rest += count * one;
  std::vector<int64_t> counts;
  bool divides = false;
  for (const auto& [count, one] : layers) {
    divides = divides || 2 * bytes <= rest || bytes < count * one;
    counts.push_back(divides && rest > 0 ? std::min(count, count * bytes / rest) : count);
    bytes -= counts.back() * one;
    rest -= count * one;
  }
  return counts;
}

}  // namespace anywarp
