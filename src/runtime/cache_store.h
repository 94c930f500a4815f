// The memory of the caches that layers declare. Who holds which page of it is the business of engine/cache.
#pragma once

#include <map>

#include "models/builder.h"
#include "runtime/limits.h"

namespace anywarp {

// Of the layers on one device, together.
struct CacheSizes {
  int64_t states_bytes(const Limits& limits) const { return state_bytes * (limits.sequences + limits.snapshots); }
  int64_t bytes(const Limits& limits) const;

  std::vector<int64_t> page_bytes;  // for each cache group
  int64_t state_bytes = 0;
};

class CacheStore {
 public:
  // The first groups have those windows, even if no cache joins them.
  explicit CacheStore(std::vector<int> windows = {}) : windows_(std::move(windows)) {}

  // Pages with equal windows join one group.
  CacheHandle declare(const CacheSpec& spec, Device& device);

  // With no pages yet. There is always one, even if every layer is recurrent.
  std::vector<PageGroupSize> groups() const;
  CacheSizes sizes_on(const Device* device) const;
  bool has_states() const;

  // A tensor for each cache. Until allocate() each has one row and no memory, which is enough for a dry run.
  std::span<const Tensor> tensors() const { return tensors_; }
  void allocate(const Limits& limits);

 private:
  struct Declared {
    CacheSpec spec;
    Device* device;
    int group;
  };

  std::vector<Declared> declared_;
  std::vector<int> windows_;  // of the groups
  std::vector<Tensor> tensors_;
};

}  // namespace anywarp
