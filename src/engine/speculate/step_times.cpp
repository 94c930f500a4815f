#include "engine/speculate/step_times.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace anywarp {
namespace {

constexpr size_t kKeptSamples = 5;
constexpr int64_t kPlainLifetime = 128;  // in steps, like the next two
constexpr int64_t kLifetimePerSample = 32;
constexpr int64_t kLongestLifetime = 1024;

// What one more token for each sequence adds to a step: the guess before any measurement, and the least.
constexpr double kFirstCost = 0.15;
constexpr double kLeastCost = 0.01;

// An unmeasured number of drafts is taken to cost this share, for each draft, of the nearest measured number.
constexpr double kOptimism = 0.8;

// Small numbers each have a class. Larger ones share it with those within a fifth.
int size_class(int count) { return static_cast<int>(std::lround(std::log(count) / std::log(1.2))); }

}  // namespace

void StepTimes::Samples::add(double value, int64_t now) {
  if (values_.size() == kKeptSamples) values_.pop_front();
  values_.push_back(value);
  ++count_;
  last_ = now;
}

double StepTimes::Samples::value() const {
  std::vector<double> sorted(values_.begin(), values_.end());
  std::ranges::sort(sorted);
  return sorted[(sorted.size() - 1) / 2];
}

void StepTimes::Samples::expire(int64_t now) {
  if (age(now) > std::min(kLifetimePerSample * count_, kLongestLifetime)) values_.clear();
}

const StepTimes::Costs& StepTimes::costs_of(int sequences) const {
  static const Costs kNone;
  const auto found = costs_.find(size_class(sequences));
  return found == costs_.end() ? kNone : found->second;
}

double StepTimes::observe(int sequences, int drafts, double seconds, Start start) {
  Costs& costs = costs_[size_class(sequences)];
  const int64_t now = ++costs.steps;
  for (auto& [size, samples] : costs.per_draft) samples.expire(now);
  const bool is_plain = drafts == 0 && start == Start::kAtOnce;
  if (is_plain) costs.plain_seconds.add(std::max(seconds, 1e-9), now);
  if (is_plain || !costs.plain_seconds.known()) return 0;
  const double added = seconds / costs.plain_seconds.value() - 1;
  if (drafts == 0) {
    costs.drain.add(std::max(added, 0.0), now);
  } else {
    costs.per_draft[size_class(drafts)].add(std::max(added / drafts, kLeastCost / sequences), now);
  }
  return added;
}

bool StepTimes::knows_plain(int sequences) const {
  const Costs& costs = costs_of(sequences);
  return costs.plain_seconds.known() && costs.plain_seconds.age(costs.steps) < kPlainLifetime;
}

double StepTimes::verify_cost(int sequences, int drafts) const {
  const int wanted = size_class(drafts);
  double per_draft = kFirstCost / sequences;
  int nearest = INT32_MAX;
  for (const auto& [size, samples] : costs_of(sequences).per_draft) {
    if (!samples.known() || std::abs(size - wanted) > nearest) continue;
    nearest = std::abs(size - wanted);
    per_draft = samples.value() * (size == wanted ? 1 : kOptimism);
  }
  return 1 + per_draft * drafts;
}

double StepTimes::drain_cost(int sequences) const {
  const Samples& drain = costs_of(sequences).drain;
  return drain.known() ? drain.value() : 0;
}

}  // namespace anywarp
