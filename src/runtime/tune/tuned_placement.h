// Tuning as a part of loading a model, as ANYWARP_TUNE asks for it.
#pragma once

#include "runtime/placement.h"

namespace anywarp {

// place_model(), with the plans that the card has cached or now finds. A model that cannot fit is refused first.
// `progress` gets the share of the load's progress that tuning has reported.
std::unique_ptr<PlacedModel> place_tuned_model(ModelShare& share, Device& device, const LoadOptions& options,
                                               Memories memories, double& progress);

}  // namespace anywarp
