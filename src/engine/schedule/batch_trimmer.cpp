#include "engine/schedule/batch_trimmer.h"

#include <algorithm>
#include <vector>

#include "ops/gemm/linear.h"

namespace anywarp {
namespace {

constexpr size_t kTimedSteps = 3;    // their median counts, since one may include the recording of its graph
constexpr int kStepsPerTrial = 512;  // then both sizes are timed anew, since the contexts have changed

// The sizes just below `ready` that fill their tiles, or their graph.
std::vector<int> unpadded_sizes(int ready) {
  std::vector<int> sizes;
  if (ready <= 1 || ready > ops::kMaxGraphTokens) return sizes;
  const int tile = *(std::ranges::lower_bound(ops::kTokenRanges, ready) - 1);
  const int graph = (ready - 1) / ops::kGraphPadding * ops::kGraphPadding;
  if (4 * ready <= 5 * tile) sizes.push_back(tile);
  if (graph > tile) sizes.push_back(graph);
  return sizes;
}

double median_time(std::deque<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void add_time(std::deque<double>& times, double seconds) {
  if (times.size() == kTimedSteps) times.pop_front();
  times.push_back(seconds);
}

}  // namespace

int BatchTrimmer::keep(int ready) {
  int best = ready;
  double best_gain = 1;
  for (const int size : unpadded_sizes(ready)) {
    Times& times = times_[size];
    if (++times.age > kStepsPerTrial) times = {};
    if (times.whole.size() < kTimedSteps) return ready;
    if (times.trimmed.size() < kTimedSteps) return size;
    const double gain = size * median_time(times.whole) / (ready * median_time(times.trimmed));
    if (gain <= best_gain) continue;
    best = size;
    best_gain = gain;
  }
  return best;
}

void BatchTrimmer::observe(int ready, int kept, double seconds) {
  if (kept < ready) return add_time(times_[kept].trimmed, seconds);
  for (const int size : unpadded_sizes(ready)) add_time(times_[size].whole, seconds);
}

}  // namespace anywarp
