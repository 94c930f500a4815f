#include "runtime/loaded_model.h"

#include <cmath>
#include <set>

#include "core/log.h"
#include "runtime/parallel/local_rank.h"
#include "runtime/parallel/other_cards.h"
#include "runtime/tune/tuned_placement.h"

namespace anywarp {
namespace {

std::string describe_rotation(const ModelConfig& config) {
  std::set<std::string> tables;
  const auto note = [&](const auto& attention) {
    if constexpr (requires { attention.rotary; }) tables.insert(attention.rotary.description);
  };
  for (const LayerSpec& layer : config.layers) std::visit(note, layer.attention);
  return join(tables, "; ");
}

// On one device, whose machine may have more.
std::unique_ptr<PlacedModel> place_alone(ModelShare& share, Device& device, const LoadOptions& options,
                                         double& progress) {
  std::unique_ptr<PlacedModel> placed;
  try {
    placed = place_tuned_model(share, device, options, memories_for(device, options), progress);
  } catch (const Error& error) {
    if (error.status() != Status::kOutOfMemory) throw;
    throw Error(error.status(), "{}{}", error.what(), advice_on_other_cards(device, options));
  }
  if (!placed->host || options.experts == "cpu") return placed;
  if (const std::string advice = advice_on_other_cards(device, options); !advice.empty())
    log(LogLevel::kWarning, "A part of the model is on the host, as {} has no room for it.{}", device.id(), advice);
  return placed;
}

void start_moving(PlacedModel& model, const ModelShare& share, bool is_pinned) {
  ExpertMover* const mover = model.offload ? model.offload->mover() : nullptr;
  if (mover == nullptr) return;
  const Checkpoint& files = *share.checkpoint;
  const fs::path path = fs::weakly_canonical(files.file().empty() ? files.folder() : files.file());
  mover->start(format("{} in {}, from layer {}, rank {} of {}", share.config.model_type, path.string(),
                      model.pipeline.first_layer(), share.sharding.rank, share.sharding.ranks),
               share.config.first<MoeSpec>()->routing.chosen, !is_pinned);
}

}  // namespace

LoadedModel::LoadedModel(const fs::path& path, const LoadOptions& options)
    : share(open_share(path, options)),
      opened(open_device(options.device, options.threads)),
      placed(place_alone(share, device(), options, tuning_progress)) {
  load(options);
}

LoadedModel::LoadedModel(ModelShare own_share, OpenedDevice own, const LoadOptions& options, const Memories& memories)
    : share(std::move(own_share)),
      opened(std::move(own)),
      placed(place_tuned_model(share, device(), options, memories, tuning_progress)) {}

void LoadedModel::load(const LoadOptions& options) {
  log(LogLevel::kInfo, "{} in {} on {}: weights {}, cache {} for {} tokens, scratch {}. Rotary: {}.",
      config().model_type, weights.dtype(), device().id(), Bytes(placed->weight_bytes()), Bytes(placed->cache_bytes()),
      limits.cache_tokens(), Bytes(placed->scratch_bytes()), describe_rotation(config()));
  device().prepare_kernels([&] {
    placed->caches.allocate(limits);
    runner.allocate(limits);
    const auto load_after = [&](Weights& part, int64_t before) {
      part.load([&](int64_t done, int64_t /*total*/) {
        const int64_t total = placed->weight_bytes();
        options.progress(total - std::llround((1 - tuning_progress) * static_cast<double>(total - before - done)),
                         total);
      });
    };
    load_after(weights, 0);
    if (placed->draft_network) load_after(placed->draft_network->weights(), weights.bytes());
    if (placed->vision) load_after(placed->vision->weights(), placed->weight_bytes() - placed->tower_bytes());
    streaming = start_streaming(*placed, config());
  });
  start_moving(*placed, share, /*is_pinned=*/streaming.has_value());
  load_seconds = clock.seconds();
}

}  // namespace anywarp
