#include "runtime/tune/plan_search.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace anywarp {

std::vector<ops::Plan> PlanSearch::next(const ops::Product& product) {
  std::vector<ops::Plan> plans;
  const auto add = [&](const ops::Plan& plan) {
    const bool is_new = std::ranges::count(timed_, plan, &Timed::first) + std::ranges::count(plans, plan) == 0;
    if (is_new) plans.push_back(plan);
    return is_new;
  };
  std::ranges::for_each(seeds_, add);
  if (!plans.empty()) return plans;

  std::set<const ops::Method*> seen;
  for (const auto& [leader, time] : timed_) {
    if (std::isinf(time) || time > margin_ * timed_[0].second) break;
    if (!seen.insert(leader.method).second) continue;
    if (const auto center = centers_.find(leader.method); center != centers_.end()) {
      if (time > kLeastGain * seconds(center->second)) continue;
      const std::optional<ops::Plan> guess = leader.method->fitted(product, with_all_gains(center->second));
      if (guess && add(*guess)) continue;
    }
    centers_[leader.method] = leader;
    std::ranges::for_each(ops::neighbours(product, leader), add);
  }
  return plans;
}

// Knobs are often independent, so this one plan may save several rounds of neighbours.
ops::Plan PlanSearch::with_all_gains(const ops::Plan& center) const {
  ops::Plan joined = center;
  for (const auto& [plan, time] : timed_) {
    if (plan.method != center.method || time > kLeastGain * seconds(center)) continue;
    for (const ops::Knob& knob : center.method->knobs) {
      if (joined.*knob.number == center.*knob.number) joined.*knob.number = plan.*knob.number;
    }
  }
  return joined;
}

void PlanSearch::report(const ops::Plan& plan, double seconds) {
  std::erase_if(timed_, [&](const Timed& timed) { return timed.first == plan; });
  timed_.insert(std::ranges::upper_bound(timed_, seconds, {}, &Timed::second), {plan, seconds});
}

const ops::Plan& PlanSearch::best() const {
  return !timed_.empty() && timed_[0].second < kLeastGain * seconds(first()) ? timed_[0].first : first();
}

double PlanSearch::seconds(const ops::Plan& plan) const {
  const auto found = std::ranges::find(timed_, plan, &Timed::first);
  return found == timed_.end() ? INFINITY : found->second;
}

}  // namespace anywarp
