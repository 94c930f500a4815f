#pragma once

#include "runtime/parallel/stage_planner.h"
#include "runtime/placement.h"

namespace anywarp {

// place_model() on a card that is only described: by an architecture, as for precompile(), and its memory. It reads
// only the config. Of a stage's ranks, it is the first.
struct PlannedModel {
  // Without a `plan` it is the first stage, and makes one if the options ask for a pipeline.
  PlannedModel(const fs::path& path, const std::string& architecture, const LoadOptions& options,
               const Memories& memories, std::optional<StagePlan> plan = {}, int stage = 0);

  ModelShare model;
  const std::unique_ptr<Device> card;
  const std::vector<std::unique_ptr<Peers>> peers;
  const std::unique_ptr<ops::Collectives> collectives;
  std::optional<StagePlan> stage_plan;
  std::unique_ptr<PlacedModel> placed;
};

// One for each stage, on equal cards. The stages divide the host's memory.
std::vector<std::unique_ptr<PlannedModel>> plan_model(const fs::path& path, const std::string& architecture,
                                                      const LoadOptions& options, Memories memories);

}  // namespace anywarp
