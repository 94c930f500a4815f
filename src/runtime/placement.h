// Which parts of a model lie on its card and which on the host, and how large its cache is.
#pragma once

#include "ops/transfer/collectives.h"
#include "runtime/load_options.h"
#include "runtime/runner.h"

namespace anywarp {

// A model that is laid out and has had its dry run. It has taken no memory yet.
struct PlacedModel {
  // Without a `split`, all of it is on the device.
  PlacedModel(const ModelShare& model, Device& device, const LoadOptions& options,
              const std::optional<Placement>& split, const LeftInFiles& left = {});

  CacheSizes device_cache() const { return caches.sizes_on(&device); }
  CacheSizes host_cache() const { return caches.sizes_on(host.get()); }
  // Of the model, its draft network and its vision tower together: all, and those on the host.
  int64_t weight_bytes() const {
    return weights.bytes() + (draft_network ? draft_network->weights().bytes() : 0) + tower_bytes();
  }
  int64_t tower_bytes() const { return vision ? vision->weights().bytes() : 0; }
  int64_t host_weight_bytes() const {
    return weights.host_bytes() + (draft_network ? draft_network->weights().host_bytes() : 0);
  }
  int64_t cache_bytes() const { return device_cache().bytes(limits) + host_cache().bytes(limits); }
  int64_t scratch_bytes() const { return runner.scratch_bytes(limits); }
  int64_t host_scratch_bytes() const { return offload ? offload->host_bytes() : 0; }

  Device& device;
  const std::unique_ptr<Device> host;  // these two are null unless a card leaves a part to the host
  const std::unique_ptr<Offload> offload;
  const CacheFormat cache_format;
  const DraftSource drafts;
  Limits limits;
  Weights weights;
  CacheStore caches;
  const Pipeline pipeline;
  const std::unique_ptr<DraftNetwork> draft_network;  // may be null
  const std::unique_ptr<VisionRunner> vision;         // likewise
  Runner runner;
};

// The bytes of experts that one token reads from the files, if all experts are equally likely.
int64_t file_bytes_per_token(const PlacedModel& model);

struct Memories {
  MemoryInfo device;
  MemoryInfo host;
};

// Whether the device is a card that takes its memory from the host's.
bool has_unified_memory(Device& device);

// Whether the model's own draft head can be read, and the device has room for it beside all of the model and a useful
// cache. If not, it logs why.
bool can_have_draft_head(const ModelShare& share, Device& device, const LoadOptions& options, const Memories& memories);

// What the card has no room for goes to the host: routed experts first, then whole layers from the last. What the host
// has no room for stays in the files, if it is experts or a large table. Throws, saying what would fit, if the rest has
// no room. An optional draft head is given up before any of that, and a vision
// tower that was not asked for before any layer.
std::unique_ptr<PlacedModel> place_model(ModelShare& share, Device& device, const LoadOptions& options,
                                         const Memories& memories);

}  // namespace anywarp
