// Runs a function of kernels/shared/team.h on either kind of device.
#pragma once

#include "kernels/cpu/team.h"
#include "ops/dispatch.h"

namespace anywarp::ops {

struct TeamLaunch {
  std::string_view file;  // as Kernel takes them
  std::string_view entry;
  Grid grid;
  int64_t cost;  // about how many elements a team handles
  DType dtype = DType::kFloat32;
  int threads = kBlockThreads;
};

template <class Arguments>
void run_teams(Device& device, const TeamLaunch& launch, const Arguments& arguments,
               void (*work)(const Arguments&, const cpu::Team&)) {
  if (GpuDevice* gpu = gpu_of(device))
    return gpu->launch(Kernel(launch.file, launch.threads, launch.entry).type("Element", launch.dtype), launch.grid,
                       arguments);
  constexpr int kScalarCost = 8;  // beside the vector loops that for_pieces() reckons with
  const int64_t across = launch.grid.y;
  for_pieces(device, launch.grid.x * across, kScalarCost * launch.cost, [&](int64_t first, int64_t count) {
    float scratch[kTeamFloats];
    for (int64_t team = first; team < first + count; ++team)
      work(arguments, {static_cast<int>(team / across), static_cast<int>(team % across), launch.dtype, scratch});
  });
}

}  // namespace anywarp::ops
