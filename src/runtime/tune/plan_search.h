// The search for one product's fastest plan. It says what to time next, and touches no card.
#pragma once

#include <map>

#include "ops/gemm/plan.h"

namespace anywarp {

// It times one plan of each method, and then walks downhill, knob by knob, in the methods that may still win.
class PlanSearch {
 public:
  static constexpr double kLeastGain = 0.98;  // a smaller one may be noise

  // `margin`: how many times as slow as the fastest plan a method may be and still be searched.
  PlanSearch(std::vector<ops::Plan> seeds, double margin) : seeds_(std::move(seeds)), margin_(margin) {}

  // Plans that were not reported yet; none when the search has ended.
  std::vector<ops::Plan> next(const ops::Product& product);

  // A plan that does not compile, or that is wrong, takes infinitely long. A plan may be reported again.
  void report(const ops::Plan& plan, double seconds);

  // The first seed, unless another plan is clearly faster.
  const ops::Plan& best() const;
  const ops::Plan& first() const { return seeds_[0]; }
  double seconds(const ops::Plan& plan) const;  // infinite if it was not reported

 private:
  using Timed = std::pair<ops::Plan, double>;

  ops::Plan with_all_gains(const ops::Plan& center) const;

  std::vector<ops::Plan> seeds_;
  double margin_;
  std::vector<Timed> timed_;                         // the fastest first
  std::map<const ops::Method*, ops::Plan> centers_;  // whose neighbours were asked for last
};

}  // namespace anywarp
