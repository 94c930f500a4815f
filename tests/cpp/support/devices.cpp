#include "support/devices.h"

#include "device/discovery.h"
#include "device/sim/profiles.h"

namespace anywarp::test {

std::vector<DeviceCase> device_cases() {
  const std::string everything = "all";
  std::vector<DeviceCase> cases = {
      {"cpu", "cpu", ""}, {"card", "", ""}, {"card_without_blas", "", "blas"}, {"card_plain", "", everything}};
  for (const sim::Profile& profile : sim::profiles()) {
    const std::string& architecture = profile.target.architecture;
    cases.push_back({"sim_" + architecture, "sim:" + architecture, ""});
    if (profile.target.features.blas)
      cases.push_back({"sim_" + architecture + "_without_blas", "sim:" + architecture, "blas"});
    if (environment("ANYWARP_TEST_FULL"))
      cases.push_back({"sim_" + architecture + "_plain", "sim:" + architecture, everything});
  }
  return cases;
}

std::optional<std::string> device_name(const DeviceCase& which) {
  return which.device.empty() ? environment("ANYWARP_TEST_DEVICE") : which.device;
}

void OnEachDevice::SetUp() {
  const std::optional<std::string> name = device_name(GetParam());
  if (!name) GTEST_SKIP() << "needs a GPU: run `make test-gpu`";
  disabled_.emplace("ANYWARP_DISABLE", GetParam().disabled);
  // A card's context lives while some device holds it, and making one takes most of a second.
  if (GetParam().device.empty()) [[maybe_unused]]
    static const auto* const keeper = new OpenedDevice(open_device(*name));
  device_ = open_device(*name).device;
}

void OnEachDevice::run(const std::function<void(Workspace&)>& work) {
  Workspace workspace(device());
  device().rehearse([&] { work(workspace); });
  device().prepare_kernels([&] { workspace.allocate(); });
  work(workspace);
  device().synchronize();
}

std::vector<DType> OnEachDevice::dtypes() {
  if (!GetParam().device.starts_with("sim:") || environment("ANYWARP_TEST_FULL"))
    return {std::begin(kFloatTypes), std::end(kFloatTypes)};
  return {kFloatTypes[turn_++ % std::size(kFloatTypes)]};
}

}  // namespace anywarp::test
