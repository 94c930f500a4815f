// A card tunes itself: it times candidate plans for the products of a model, and keeps the fastest that are right.
#pragma once

#include <functional>

#include "ops/gemm/plan_book.h"

namespace anywarp {

struct TuningGoal {
  double seconds;                // after which it starts nothing more
  int64_t least_bytes;           // of weights that a product reads; smaller ones keep their default
  bool thorough;                 // it goes on with searches that were stopped, and tries slower methods for longer
  bool from_poor_plans = false;  // and not from the defaults, to measure what tuning finds by itself
};

// Searches for the entries of the card's PlanBook that need it. `progress` hears the share that is done, and may throw.
// Returns whether there were any: then dry runs must be made again.
bool tune(GpuDevice& gpu, const TuningGoal& goal, const std::function<void(double)>& progress);

}  // namespace anywarp
