#pragma once

#include <algorithm>

#include "device/cpu/host.h"

namespace anywarp {

// What an integrated GPU may use of the memory that it shares with the host. Sizes are in bytes.
struct UnifiedMemory {
  int64_t installed;           // all that the host's system manages
  int64_t available_at_start;  // to the host, when the card was opened

  // `reported` is the driver's answer. The total becomes what the host could spare, as plans take a share of it.
  MemoryInfo usable(MemoryInfo reported, int64_t host_available) const {
    // More than the host has: firmware has set it aside for the GPU, and the host cannot use it.
    if (reported.total > installed + installed / 100) return reported;
    // All of the host's: the driver's free figure then leaves out the page cache, which gives way on demand.
    // Otherwise the GPU may take only a part, and both limits hold.
    const bool whole = reported.total > installed - installed / 100;
    const int64_t total = std::min(reported.total, std::max(available_at_start, host_available));
    return {.total = total, .available = std::min({total, host_available, whole ? total : reported.available})};
  }
};

}  // namespace anywarp
