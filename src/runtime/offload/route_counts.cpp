#include "runtime/offload/route_counts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace anywarp {
namespace {

// A count falls to 1/e in so many steps. With 96, the card follows a new topic within a few hundred tokens.
constexpr float kRecentSteps = 96;
constexpr float kLastingSteps = 16384;

// A chunk of a prompt counts as at most so many tokens. It says less about the answer than its length suggests.
constexpr float kMostCountedTokens = 64;

void fade(std::vector<float>& counts, float steps) {
  constexpr float kNegligible = 1e-6F;  // and far from the subnormal numbers, which are slow
  const float kept = 1 - 1 / steps;
  for (float& count : counts) count = count > kNegligible ? count * kept : 0;
}

}  // namespace

void RouteCounts::add(std::span<const int32_t> ids, int64_t tokens) {
  fade(recent_, kRecentSteps);
  fade(lasting_, kLastingSteps);
  const float weight = std::min(1.0F, kMostCountedTokens / static_cast<float>(tokens));
  for (const int32_t id : ids) {
    if (id >= std::ssize(recent_)) continue;
    recent_[id] += weight;
    lasting_[id] += weight;
  }
}

// The variance of a fading count of rare events is half its value. Small counts stray further than that suggests, so
// the lead also has a floor.
std::optional<RouteCounts::Pair> RouteCounts::worth_exchanging(std::span<const int32_t> inside,
                                                               std::span<const int32_t> outside) const {
  constexpr float kDeviations = 3.2F;
  constexpr float kLeastLead = 9;
  const auto count = [this](int32_t id) { return recent_[id]; };
  const Pair pair{std::ranges::max(outside, {}, count), std::ranges::min(inside, {}, count)};
  const float deviation = std::sqrt((count(pair.busy) + count(pair.idle)) / 2);
  if (count(pair.busy) - count(pair.idle) <= std::max(kLeastLead, kDeviations * deviation)) return std::nullopt;
  return pair;
}

void RouteCounts::start_from(std::vector<float> lasting, int64_t routes_per_token) {
  lasting_ = std::move(lasting);
  const float steps = std::reduce(lasting_.begin(), lasting_.end()) / static_cast<float>(routes_per_token);
  const float scale = kRecentSteps / std::max(steps, kRecentSteps);
  std::ranges::transform(lasting_, recent_.begin(), [scale](float count) { return count * scale; });
}

}  // namespace anywarp
