#pragma once

#include <string>
#include <string_view>

#include "device/sim/profiles.h"

namespace anywarp::sim {

// Turns the source that a card's compiler would get into one for the host's: the profile's builtins come first, its
// headers are pasted in, and each kernel gets the exports of abi.h. The kernels' own text stays as it is, except for
// the file of PTX assembly, which gives way to a model of each instruction.
std::string host_source(const Profile& profile, std::string_view card_source);

}  // namespace anywarp::sim
