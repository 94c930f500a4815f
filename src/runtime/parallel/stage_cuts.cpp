#include "runtime/parallel/stage_cuts.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace anywarp {

// For a given sum of x, the sum of x^2 / y is least where x is in proportion to y. So one search over the cuts
// minimises that for the bytes that do not fit, and then for the work.
StageCuts cut_stages(std::span<const StageLoad> layers, const StageLoad& ends, std::span<const StageRoom> rooms) {
  struct Best {
    std::pair<double, double> cost{INFINITY, INFINITY};
    size_t first = 0;  // layer of the last stage
  };
  // best[s][n]: for s stages that hold the first n layers
  std::vector best(rooms.size() + 1, std::vector<Best>(layers.size() + 1));
  best[0][0].cost = {0, 0};
  for (size_t stage = 0; stage < rooms.size(); ++stage) {
    const StageRoom& room = rooms[stage];
    for (size_t first = 0; first < layers.size(); ++first) {
      const auto [spilled, time] = best[stage][first].cost;
      if (std::isinf(spilled) || (first > 0 && !layers[first].may_start)) continue;
      StageLoad load = stage == 0 ? ends : StageLoad{};
      for (size_t end = first + 1; end <= layers.size(); ++end) {
        load.bytes += layers[end - 1].bytes;
        load.work += layers[end - 1].work;
        const double excess = std::max(load.bytes - room.bytes, 0.0);
        const std::pair cost{spilled + excess * excess / std::max(room.bytes, 1.0),
                             time + load.work * load.work / room.speed};
        if (cost < best[stage + 1][end].cost) best[stage + 1][end] = {cost, first};
      }
    }
  }
  const double spilled = best.back().back().cost.first;
  if (std::isinf(spilled)) return {};
  StageCuts cuts{std::vector<int>(rooms.size()), spilled == 0};
  for (size_t stage = rooms.size(), end = layers.size(); stage > 0; end = best[stage--][end].first)
    cuts.counts[stage - 1] = static_cast<int>(end - best[stage][end].first);
  return cuts;
}

}  // namespace anywarp
