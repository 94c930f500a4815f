#pragma once

#include "device/discovery.h"
#include "runtime/offload/streaming.h"

namespace anywarp {

// A model on its device, ready to run. Files, shapes, hardware and memory are all checked before a weight is read,
// and kernels compile while the weights load.
struct LoadedModel {
  LoadedModel(const fs::path& path, const LoadOptions& options);

  // A rank's share, in two parts: the ranks agree on their limits before load() takes any memory.
  LoadedModel(ModelShare own_share, OpenedDevice own, const LoadOptions& options, const Memories& memories);
  void load(const LoadOptions& options);

  const ModelConfig& config() const { return share.config; }
  Device& device() const { return *opened.device; }

  const Stopwatch clock;
  ModelShare share;
  const OpenedDevice opened;
  double tuning_progress = 0;  // the share of the load that tuning took
  const std::unique_ptr<PlacedModel> placed;
  const Limits& limits = placed->limits;
  Weights& weights = placed->weights;
  Runner& runner = placed->runner;
  std::optional<Streaming> streaming;
  double load_seconds = 0;

  struct RankFacts {
    std::string host;
    std::string device;
    int64_t weight_bytes;
    int64_t cache_bytes;
    int stage;
    int layers;
  };
  std::vector<RankFacts> ranks;  // empty unless there are several
  std::string collectives;       // empty unless a stage has several
};

}  // namespace anywarp
