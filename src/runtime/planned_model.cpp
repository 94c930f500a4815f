#include "runtime/planned_model.h"

#include "device/gpu/gpu_device.h"
#include "device/vendors/vendors.h"

namespace anywarp {
namespace {

ModelShare open_config(const fs::path& path, LoadOptions options) {
  options.random_weights = true;
  return open_share(path, options);
}

std::unique_ptr<Device> described_card(const std::string& architecture) {
  const NominalCard card = nominal_cards(architecture).at(0);
  const Target target = card.vendor->target(card.facts);
  return std::make_unique<GpuDevice>("the card", target.architecture, target, Toolchain{}, nullptr);
}

}  // namespace

PlannedModel::PlannedModel(const fs::path& path, const std::string& architecture, const LoadOptions& options,
                           const Memories& memories, std::optional<StagePlan> plan, int stage)
    : model(open_config(path, options)),
      card(described_card(architecture)),
      peers(thread_peers(options.tensor_parallel_size)),
      collectives(peers.size() > 1 ? std::make_unique<ops::Collectives>(*card, *peers[0]) : nullptr),
      stage_plan(std::move(plan)) {
  model.sharding.collectives = collectives.get();
  if (!stage_plan && options.pipeline_parallel_size > 1)
    stage_plan = plan_stages(model, options, std::vector(options.ranks(), StageDevice{memories.device}));
  if (stage_plan) stage_plan->apply(model, stage, options);
  placed = place_model(model, *card, options, memories);
}

std::vector<std::unique_ptr<PlannedModel>> plan_model(const fs::path& path, const std::string& architecture,
                                                      const LoadOptions& options, Memories memories) {
  const int count = options.pipeline_parallel_size;
  memories.host = {memories.host.total / count, memories.host.available / count};
  std::vector<std::unique_ptr<PlannedModel>> stages;
  stages.reserve(count);
  for (int stage = 0; stage < count; ++stage)
    stages.push_back(std::make_unique<PlannedModel>(path, architecture, options, memories,
                                                    stage > 0 ? stages[0]->stage_plan : std::nullopt, stage));
  return stages;
}

}  // namespace anywarp
