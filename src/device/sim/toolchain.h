#pragma once

#include "device/gpu/compiler.h"
#include "device/sim/profiles.h"

namespace anywarp::sim {

// The host's C++ compiler, making a shared object of the source that a card would get. It exports:
constexpr const char* kEntrySymbol = "aw_sim_entry";           // an Entry
constexpr const char* kPoisonSymbol = "aw_sim_poison_shared";  // void (int byte), for the calling host thread
Toolchain host_toolchain(const Profile& profile);

}  // namespace anywarp::sim
