// Which parts of a model lie on its card and which on the host, and how large its cache is.
#pragma once

#include "runtime/load_options.h"
#include "runtime/runner.h"

namespace anywarp {

// A model that is laid out and has had its dry run. It has taken no memory yet.
struct PlacedModel {
  // Without a `split`, all of it is on the device.
  PlacedModel(Checkpoint& checkpoint, Device& device, const LoadOptions& options,
              const std::optional<Placement>& split);

  int64_t cache_bytes() const { return runner.cache().bytes(limits) + runner.host_cache().bytes(limits); }

  const std::unique_ptr<Device> host;
  Limits limits;
  Weights weights;
  const Decoder decoder;
  Runner runner;
};

struct Memories {
  MemoryInfo device;
  MemoryInfo host;
};

// What the card has no room for goes to the host: routed experts first, then whole layers from the last. Throws, saying
// what would fit, if the two together have no room.
std::unique_ptr<PlacedModel> place_model(Checkpoint& checkpoint, Device& device, const LoadOptions& options,
                                         const Memories& memories);

// place_model() on a card that is only described: by an architecture, as for precompile(), and its memory. It reads
// only the config. Of several ranks, it is the first.
struct PlannedModel {
  PlannedModel(const fs::path& path, const std::string& architecture, const LoadOptions& options,
               const Memories& memories);

  const std::unique_ptr<Checkpoint> checkpoint;
  const std::unique_ptr<Device> card;
  const std::vector<std::unique_ptr<Peers>> peers;
  const std::unique_ptr<ops::Collectives> collectives;
  const std::unique_ptr<PlacedModel> placed;
};

}  // namespace anywarp
