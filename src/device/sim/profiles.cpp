#include "device/sim/profiles.h"

#include "core/error.h"

namespace anywarp::sim {
namespace {

Profile nvidia_profile(int capability, int shared_kib) {
  return {.vendor = "nvidia",
          .architecture = format("sm_{}", capability),
          .lanes = 32,
          .shared_bytes = shared_kib << 10,
          .macros = {"__CUDACC__ 1", format("__CUDA_ARCH__ {}0", capability)},
          .predefined = {"nvidia.h"}};
}

// As under hipRTC, which needs no headers and finds none.
Profile hip_profile(const std::string& vendor, const std::string& architecture, int generation) {
  return {.vendor = vendor,
          .architecture = architecture,
          .lanes = generation == 9 ? 64 : 32,
          .shared_bytes = 64 << 10,
          .default_thread_bound = vendor == "hygon" ? 256 : 1024,
          .grid_in_threads = true,
          .macros = {"__HIP__ 1", "__HIP_DEVICE_COMPILE__ 1", "__AMDGCN__ 1", format("__GFX{}__ 1", generation),
                     format("__{}__ 1", architecture)},
          .predefined = {vendor + ".h", "hip_runtime.h", "half.h"}};
}

Profile metax_profile(int number) {
  return {.vendor = "metax",
          .architecture = format("xcore{}", number),
          .lanes = 64,
          .shared_bytes = 64 << 10,
          .default_thread_bound = 512,
          .macros = {format("__MACA_ARCH__ {}", number)},
          .predefined = {"metax.h"},
          .headers = {{"maca_fp16.h", "half.h"}}};
}

Profile iluvatar_profile(int generation, int max_threads) {
  return {.vendor = "iluvatar",
          .architecture = format("ivcore{}", generation),
          .lanes = 64,
          .shared_bytes = 128 << 10,
          .max_threads = max_threads,
          .macros = {"__ILUVATAR__ 1", "__CUDA_ARCH__ 300", format("AW_SIM_IVCORE {}", generation)},
          .predefined = {"iluvatar.h"},
          .headers = {{"cuda_fp16.h", "half.h"}}};
}

// An mp_22 reports warps of 128, but shuffles in groups of 32.
Profile mthreads_profile(int capability, int shared_kib) {
  return {.vendor = "mthreads",
          .architecture = format("mp_{}", capability),
          .lanes = 32,
          .shared_bytes = shared_kib << 10,
          .macros = {"__MUSACC__ 1", format("__MUSA_ARCH__ {}0", capability)},
          .predefined = {"mthreads.h"},
          .headers = {{"musa_fp16.h", "half.h"}}};
}

}  // namespace

// The thread limits of ivcore11 and of Moore Threads' chips are not published; 1024 is assumed.
std::vector<Profile> profiles() {
  return {nvidia_profile(70, 96),
          nvidia_profile(75, 64),
          nvidia_profile(90, 227),
          hip_profile("amd", "gfx906", 9),
          hip_profile("amd", "gfx90a", 9),
          hip_profile("amd", "gfx942", 9),
          hip_profile("amd", "gfx1100", 11),
          hip_profile("amd", "gfx1201", 12),
          hip_profile("hygon", "gfx926", 9),
          hip_profile("hygon", "gfx928", 9),
          hip_profile("hygon", "gfx936", 9),
          metax_profile(1000),
          iluvatar_profile(10, 4096),
          iluvatar_profile(11, 1024),
          mthreads_profile(22, 72),
          mthreads_profile(31, 192)};
}

Profile profile_of(const std::string& architecture) {
  std::vector<std::string> known;
  for (const Profile& profile : profiles()) {
    if (profile.architecture == architecture) return profile;
    known.push_back("sim:" + profile.architecture);
  }
  throw Error(Status::kInvalidArgument, "The simulator has no architecture '{}'. Choose from {}.", architecture,
              join(known));
}

}  // namespace anywarp::sim
