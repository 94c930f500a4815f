// Lays a model out as a pipeline, from what its layers declare and what the stages' devices have.
#pragma once

#include "runtime/load_options.h"

namespace anywarp {

struct PlacedModel;

// What one rank can give to its stage.
struct StageDevice {
  MemoryInfo memory;
  int threads = 0;  // 0: it is a card
};

// What all stages must agree on.
struct StagePlan {
  std::vector<int32_t> encode() const;
  static StagePlan decode(std::span<const int32_t> words);

  // Narrows `share` to that stage.
  void apply(ModelShare& share, int stage, const LoadOptions& options) const;

  std::vector<int> counts;   // of each stage's layers
  std::vector<int> windows;  // of the cache groups
  bool keeps_head = true;    // if not, an optional draft head gives its room to the layers
};

// Reads options.pipeline_layers. Empty if it is not given.
std::vector<int> asked_layer_counts(const LoadOptions& options);

// For rank 0, whose `share` has its collectives. It checks all of the model's tensors. `devices` has every rank's.
StagePlan plan_stages(const ModelShare& share, const LoadOptions& options, std::span<const StageDevice> devices);

// For Limits::attention_positions, by the multiplications of one rank's layers.
int attention_positions(const PlacedModel& model);

}  // namespace anywarp
