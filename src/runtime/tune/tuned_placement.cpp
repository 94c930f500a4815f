#include "runtime/tune/tuned_placement.h"

#include <algorithm>
#include <cmath>

#include "runtime/tune/tuner.h"

namespace anywarp {

std::unique_ptr<PlacedModel> place_tuned_model(ModelShare& share, Device& device, const LoadOptions& options,
                                               Memories memories, double& progress) {
  constexpr double kFirstLoadSeconds = 50;  // compilers that are still running then end within the minute
  constexpr double kShareOfProgress = 0.9;
  const std::string mode = environment("ANYWARP_TUNE").value_or("auto");
  require(mode == "auto" || mode == "off" || mode == "full", "ANYWARP_TUNE is '{}'. Choose from auto, off, full.",
          mode);
  const std::string start = environment("ANYWARP_TUNE_FROM").value_or("default");
  require(start == "default" || start == "poor", "ANYWARP_TUNE_FROM is '{}'. Choose from default, poor.", start);
  GpuDevice* const gpu = mode == "off" ? nullptr : ops::gpu_of(device);
  if (gpu != nullptr) gpu->use_plans(std::make_shared<ops::PlanBook>(*gpu));

  std::unique_ptr<PlacedModel> placed = place_model(share, device, options, memories);
  const bool thorough = mode == "full";
  const TuningGoal goal{.seconds = thorough ? INFINITY : kFirstLoadSeconds,
                        .least_bytes = thorough ? 0 : 1 << 20,
                        .thorough = thorough,
                        .from_poor_plans = start == "poor"};
  if (gpu == nullptr || !(gpu->target().needs_tuning || thorough || goal.from_poor_plans)) return placed;

  const int64_t bytes = placed->weight_bytes();
  const int64_t available = device.memory().available;
  const bool tuned = tune(*gpu, goal, [&](double done) {
    progress = kShareOfProgress * done;
    options.progress(std::llround(progress * static_cast<double>(bytes)), bytes);
  });
  if (!tuned) return placed;
  placed.reset();
  gpu->forget_noted_kernels();
  // A driver keeps the memory that it took for kernels that spill.
  memories.device.available -= std::clamp<int64_t>(available - device.memory().available, 0, memories.device.available);
  return place_model(share, device, options, memories);
}

}  // namespace anywarp
