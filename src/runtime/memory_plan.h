#pragma once

#include <optional>
#include <string>

#include "device/cpu/host.h"

namespace anywarp {

// The part of a model that its card leaves to the host.
struct HostRequest {
  int64_t available = 0;
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t page_bytes = 0;
  bool can_quantize = false;
};

struct MemoryRequest {
  std::string device;
  bool on_gpu = false;
  MemoryInfo memory;
  float utilization = 1;  // of a GPU
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t page_bytes = 0;      // over all layers
  int64_t states_bytes = 0;    // of recurrent layers, for all sequences and snapshots
  int held_pages = INT32_MAX;  // the most that one sequence holds
  int64_t cache_bytes = 0;     // as the user fixed it, or 0
  int sequences = 1;
  int positions = 0;             // of one sequence
  bool positions_fixed = false;  // by the user; else they shrink to what fits
  bool can_narrow = false;       // the weights are float32
  std::optional<HostRequest> host;

  int64_t pages_for(int length) const;  // of one sequence
};

struct MemoryPlan {
  int positions = 0;
  int pages = 0;
};

// Of the device: what may be used, what is left of that for the cache, and the least cache that is accepted.
int64_t usable_bytes(const MemoryRequest& request);
int64_t spare_bytes(const MemoryRequest& request);
int64_t least_cache_bytes(const MemoryRequest& request);

// Sizes the cache: as the user fixed it, or what `sequences` of full length need, or what fits. Throws, saying what
// would fit, if not even one sequence does.
MemoryPlan plan_memory(const MemoryRequest& request);

}  // namespace anywarp
