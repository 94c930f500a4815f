#include "runtime/tune/plan_search.h"

#include <algorithm>
#include <cmath>

namespace anywarp {

std::vector<ops::Plan> PlanSearch::next(const ops::Product& product, std::span<const ops::Plan> hints) {
  std::vector<ops::Plan> plans;
  const auto add = [&](const ops::Plan& plan) {
    const bool is_new = std::ranges::count(timed_, plan, &Timed::first) + std::ranges::count(plans, plan) == 0;
    if (is_new) plans.push_back(plan);
    return is_new;
  };
  const auto walk = [&](const ops::Method* method) {
    const size_t before = plans.size();
    for (std::optional<ops::Plan> center; plans.size() == before && (center = next_center(product, method));) {
      centers_[method].push_back(*center);
      add(*center);
      std::ranges::for_each(ops::neighbours(product, *center), add);
    }
  };
  if (std::ranges::count_if(hints, add) > 0) {
    add(first());
    return plans;
  }
  const bool goes_alone = descends();
  if (goes_alone) walk(first().method);
  const bool has_walked = !plans.empty();
  std::ranges::for_each(seeds_, add);
  if (has_walked) return plans;
  for (const ops::Plan& seed : seeds_) {
    const Timed* const leader = leader_of(seed.method);
    if (leader != nullptr && leader->second <= margin_ * timed_[0].second) walk(seed.method);
  }
  return plans;
}

const PlanSearch::Timed* PlanSearch::leader_of(const ops::Method* method) const {
  const auto found = std::ranges::find(timed_, method, [](const Timed& timed) { return timed.first.method; });
  return found == timed_.end() || std::isinf(found->second) ? nullptr : &*found;
}

bool PlanSearch::descends() const {
  constexpr double kMuchGain = 0.9;
  const auto centers = centers_.find(first().method);
  if (centers == centers_.end()) return true;
  const Timed* const leader = leader_of(first().method);
  return leader != nullptr && std::ranges::all_of(centers->second, [&](const ops::Plan& center) {
           return leader->second < kMuchGain * seconds(center);
         });
}

// The method's fastest plan, if that is clearly faster than every center so far. Knobs are often independent, so it
// also gets the other changes that gained around the last center, the largest first, as far as they fit together.
std::optional<ops::Plan> PlanSearch::next_center(const ops::Product& product, const ops::Method* method) const {
  const Timed* const leader = leader_of(method);
  const auto found = centers_.find(method);
  if (found == centers_.end()) return leader != nullptr ? leader->first : first();
  const std::vector<ops::Plan>& centers = found->second;
  if (leader == nullptr || std::ranges::any_of(centers, [&](const ops::Plan& center) {
        return leader->second > kLeastGain * seconds(center);
      }))
    return std::nullopt;

  const ops::Plan& last = centers.back();
  const std::vector<ops::Plan> near = ops::neighbours(product, last);
  ops::Plan joined = leader->first;
  if (std::ranges::count(near, joined) == 0) return joined;
  for (const auto& [plan, time] : timed_) {
    if (time > kLeastGain * seconds(last) || std::ranges::count(near, plan) == 0) continue;
    ops::Plan more = joined;
    for (const ops::Knob& knob : method->knobs) {
      if (more.*knob.number == last.*knob.number) more.*knob.number = plan.*knob.number;
    }
    joined = method->fitted(product, more).value_or(joined);
  }
  return std::ranges::count(centers, joined) == 0 ? joined : leader->first;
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
