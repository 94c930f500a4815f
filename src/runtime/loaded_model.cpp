#include "runtime/loaded_model.h"

#include "core/log.h"

namespace anywarp {

LoadedModel::LoadedModel(const fs::path& path, const LoadOptions& options)
    : checkpoint(check_and_open(path, options)),
      opened(open_device(options.device, options.threads)),
      placed(place_model(*checkpoint, device(), options, {device().memory(), host_memory()})) {
  load(options);
}

LoadedModel::LoadedModel(std::unique_ptr<Checkpoint> share, OpenedDevice own, const LoadOptions& options,
                         const Memories& memories)
    : checkpoint(std::move(share)),
      opened(std::move(own)),
      placed(place_model(*checkpoint, device(), options, memories)) {}

void LoadedModel::load(const LoadOptions& options) {
  log(LogLevel::kInfo, "{} in {} on {}: weights {}, cache {} for {} tokens, scratch {}. Rotary: {}.",
      config().model_type, weights.dtype(), device().id(), Bytes(weights.bytes()), Bytes(placed->cache_bytes()),
      limits.pages * kPageTokens, Bytes(runner.scratch_bytes()), config().rotary.description);
  device().prepare_kernels([&] {
    runner.allocate(limits);
    weights.load(options.progress);
    streaming = start_streaming(*placed, config().mixture.routing);
  });
  load_seconds = clock.seconds();
}

}  // namespace anywarp
