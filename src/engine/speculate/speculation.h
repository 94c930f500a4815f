#pragma once

#include "engine/speculate/speculator.h"
#include "runtime/placement.h"

namespace anywarp {

// The drafters and the limits that suit a model's source of drafts and its device.
Speculation speculation_of(const PlacedModel& model);

}  // namespace anywarp
