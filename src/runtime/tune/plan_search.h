// The search for one product's fastest plan. It says what to time next, and touches no card.
#pragma once

#include <map>

#include "ops/gemm/plan.h"

namespace anywarp {

// It walks downhill from a plan of each method, and changes at once all the knobs that gained in the round before. The
// first seed's method is the best on the cards that were measured, so it goes first, however far behind it starts.
class PlanSearch {
 public:
  static constexpr double kLeastGain = 0.98;  // a smaller one may be noise

  // `margin`: how many times as slow as the fastest plan a method may be and still be searched.
  PlanSearch(std::vector<ops::Plan> seeds, double margin) : seeds_(std::move(seeds)), margin_(margin) {}

  // Plans that were not reported yet; none when the search has ended. `hints` are plans that suit similar products.
  // New ones go ahead of all but the first seed, since they often save the whole walk.
  std::vector<ops::Plan> next(const ops::Product& product, std::span<const ops::Plan> hints = {});

  // A plan that does not compile, or that is wrong, takes infinitely long. A plan may be reported again.
  void report(const ops::Plan& plan, double seconds);

  // The first seed, unless another plan is clearly faster.
  const ops::Plan& best() const;
  const ops::Plan& first() const { return seeds_[0]; }
  bool descends() const;  // whether the first seed's method has yet to stop gaining much
  size_t reported() const { return timed_.size(); }
  double seconds(const ops::Plan& plan) const;  // infinite if it was not reported

 private:
  using Timed = std::pair<ops::Plan, double>;

  const Timed* leader_of(const ops::Method* method) const;
  std::optional<ops::Plan> next_center(const ops::Product& product, const ops::Method* method) const;

  std::vector<ops::Plan> seeds_;
  double margin_;
  std::vector<Timed> timed_;                                      // the fastest first
  std::map<const ops::Method*, std::vector<ops::Plan>> centers_;  // whose neighbours were asked for, in that order
};

}  // namespace anywarp
