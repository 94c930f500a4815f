#pragma once

#include "device/sim/profiles.h"

namespace stand_in {

// The simulator's profiles, and gfx90c: an AMD chip with neither matrix nor dot instructions, whose name lies between
// those of two that have both.
anywarp::sim::Profile chip_profile(const std::string& architecture);
bool chip_exists(const std::string& vendor, const std::string& architecture);

}  // namespace stand_in
