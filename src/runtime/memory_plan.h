// How many pages each cache group gets, and how long the context can be.
#pragma once

#include <optional>
#include <string>

#include "device/cpu/host.h"
#include "runtime/limits.h"

namespace anywarp {

// When weights compete for a card, the cache gets room for this many tokens.
constexpr int64_t kUsualCacheTokens = 32768;

// The part of a model that is offloaded from the GPU to the host.
struct HostRequest {
  int64_t available = 0;
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  bool can_quantize = false;
};

struct GroupRequest {
  int window = 0;
  int64_t page_bytes = 0;  // of one page, summed over the group's layers on the device
  int64_t host_page_bytes = 0;
};

struct MemoryRequest {
  std::string device;
  bool on_gpu = false;
  MemoryInfo memory;
  float utilization = 1;  // of a GPU
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  std::vector<GroupRequest> groups;
  int64_t states_bytes = 0;  // of recurrent layers, for all sequences and snapshots
  int64_t cache_bytes = 0;   // as the user fixed it, or 0
  int sequences = 1;
  int batch_tokens = 1;
  int positions = 0;              // of one sequence
  bool positions_fixed = false;   // by the user; else they shrink to what fits
  bool can_narrow = false;        // the weights are float32
  bool host_is_budgeted = false;  // the user allows less of the host's memory than is free
  std::optional<HostRequest> host;
};

struct MemoryPlan {
  int positions = 0;
  std::vector<int> pages;  // of each group
};

// Device memory: all that may be used, the part of it that is left for pages, and the least that pages need.
int64_t usable_bytes(const MemoryRequest& request);
int64_t spare_bytes(const MemoryRequest& request);
int64_t least_cache_bytes(const MemoryRequest& request);

// What the host has left beside its part of the model and of the least cache. The request must have a host.
int64_t host_spare_bytes(const MemoryRequest& request);

// The bytes of pages for `tokens` tokens in total, or for as many as the sequences can use if that is fewer.
int64_t cache_bytes_for(const MemoryRequest& request, int64_t tokens);

// Sizes the cache: as the user fixed it, or what `sequences` of full length need, or what fits. Throws, saying what
// would fit, if not even one sequence does.
MemoryPlan plan_memory(const MemoryRequest& request);

}  // namespace anywarp
