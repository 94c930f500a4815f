#pragma once

#include "device/gpu/compiler.h"
#include "device/sim/profiles.h"

namespace anywarp::sim {

// Runs the host's g++ on a host_source(), to make a Module. Throws if there is no compiler.
Command host_command(const fs::path& source, const fs::path& binary);

Toolchain host_toolchain(const Profile& profile);

}  // namespace anywarp::sim
