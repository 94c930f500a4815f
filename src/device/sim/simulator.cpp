#include "device/sim/simulator.h"

#include "core/error.h"
#include "device/sim/simulated_driver.h"
#include "device/sim/toolchain.h"
#include "device/vendors/vendors.h"

namespace anywarp::sim {
namespace {

// Few cores, so that small tests already fill the card and reach the paths that large models take.
constexpr int kCores = 8;

std::unique_ptr<GpuDevice> device_over(const Profile& profile, std::unique_ptr<SimulatedDriver> driver) {
  const std::string& architecture = profile.architecture;
  const std::string full_name = profile.vendor + ':' + architecture;
  Target target = target_for(full_name);
  if (target.warp_size != profile.lanes || target.shared_bytes > profile.shared_bytes)
    throw Error(Status::kInternal, "anywarp gives {} {} lanes and {} of shared memory, but it has {} and {}.",
                architecture, target.warp_size, Bytes(target.shared_bytes), profile.lanes, Bytes(profile.shared_bytes));
  target.cores = kCores;
  target.needs_tuning = false;
  target.features = chosen_features(target.features, nominal_cards(full_name)[0].vendor->features_on_request);
  return std::make_unique<GpuDevice>("sim:" + architecture, "simulated " + architecture, target,
                                     host_toolchain(profile), std::move(driver));
}

}  // namespace

std::unique_ptr<GpuDevice> open_simulator(const std::string& architecture, int threads) {
  const Profile profile = profile_of(architecture);
  return device_over(profile, std::make_unique<SimulatedDriver>(profile, threads));
}

// This profile has the most shared memory.
HostSimulator::HostSimulator(int threads) {
  const Profile profile = profile_of("sm_90");
  auto driver = std::make_unique<SimulatedDriver>(profile, threads);
  driver_ = driver.get();
  gpu_ = device_over(profile, std::move(driver));
}

void HostSimulator::run(std::vector<Range> memory, const std::function<void()>& queue) {
  driver_->borrow(std::move(memory));
  queue();
  driver_->synchronize();
}

}  // namespace anywarp::sim
