#include "device/sim/profiles.h"

namespace anywarp::sim {

// Few cores, so that small tests already fill the card and reach the paths that large models take.
constexpr int kCores = 8;

std::vector<Profile> profiles() {
  return {
      {.target = {.vendor = "nvidia",
                  .architecture = "sm_90",
                  .prelude = "kernels/gpu/prelude/nvidia.h",
                  .warp_size = 32,
                  .cores = kCores,
                  .shared_bytes = 227 << 10,
                  .features = {.matrix = true, .async_copy = true, .early_launch = true, .graphs = true, .blas = true}},
       .builtins = "device/sim/builtins/nvidia.h"},
      {.target = {.vendor = "hygon",
                  .architecture = "gfx928",
                  .prelude = "kernels/gpu/prelude/hygon.h",
                  .warp_size = 64,
                  .cores = kCores,
                  .shared_bytes = 64 << 10,
                  .features = {.matrix = true}},
       .builtins = "device/sim/builtins/hygon.h"}};
}

}  // namespace anywarp::sim
