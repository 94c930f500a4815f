#include "support/devices.h"

#include <algorithm>
#include <set>

#include "device/discovery.h"
#include "device/sim/profiles.h"

namespace anywarp::test {
namespace {

// One profile for each combination of warp size and matrix layout. MetaX's layout is gfx942's.
bool in_covering_set(const std::string& architecture) {
  const std::set<std::string> covering = {"mp_22",   "gfx906",  "sm_90",  "gfx942",
                                          "gfx1100", "gfx1201", "gfx928", "ivcore11"};
  return covering.contains(architecture);
}

constexpr std::string_view kEmulated = "emulated_";

// A process has one HIP runtime, so the emulator's tests start this program once for each chip, and filter by label.
// A kernel costs as much there as on the simulator, so these cases have the tests choose the simulator's sizes.
std::vector<DeviceCase> emulated_cases() {
  std::vector<DeviceCase> cases;
  for (const std::string chip : {"gfx906", "gfx942", "gfx1100", "gfx1201", "gfx908", "gfx90a", "gfx1030"})
    cases.push_back({std::string(kEmulated) + chip, "sim:" + chip, "blas"});
  return cases;
}

}  // namespace

std::vector<DeviceCase> device_cases() {
  if (environment("AMD_EMULATOR_CHIP")) return emulated_cases();
  const bool full = environment("ANYWARP_TEST_FULL").has_value();
  std::vector<DeviceCase> cases = {{"cpu", "cpu", ""},
                                   {"card", "", ""},
                                   {"card_without_blas", "", "blas"},
                                   {"card_plain", "", "all"},
                                   {"sim_sm_90_with_blas", "sim:sm_90", ""}};
  // The simulator's BLAS is the same host code for every profile, and would keep long prompts from their kernels.
  for (const sim::Profile& profile : sim::profiles()) {
    if (full || environment("ANYWARP_TEST_ALL_PROFILES") || in_covering_set(profile.architecture))
      cases.push_back({"sim_" + profile.architecture, "sim:" + profile.architecture, "blas"});
  }
  if (full) {
    cases.push_back({"sim_sm_90_plain", "sim:sm_90", "all"});
    cases.push_back({"sim_gfx928_plain", "sim:gfx928", "all"});
  }
  return cases;
}

std::optional<std::string> device_name(const DeviceCase& which) {
  if (which.label.starts_with(kEmulated)) return "amd";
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
  device().dry_run([&] { work(workspace); });
  device().prepare_kernels([&] { workspace.allocate(); });
  work(workspace);
  device().synchronize();
}

std::optional<size_t> OnEachDevice::parity_of_share() {
  const std::string chips[] = {"sim:gfx906", "sim:gfx942", "sim:gfx1100", "sim:gfx1201"};
  const auto* const chip = std::ranges::find(chips, GetParam().device);
  if (chip == std::end(chips) || environment("ANYWARP_TEST_FULL") || environment("ANYWARP_TEST_ALL_PROFILES"))
    return std::nullopt;
  return (chip - chips + (GetParam().label.starts_with(kEmulated) ? 1 : 0)) % 2;
}

std::vector<DType> OnEachDevice::dtypes() {
  const std::string& name = GetParam().device;
  const bool thorough = environment("ANYWARP_TEST_FULL") && !GetParam().label.starts_with(kEmulated);
  if (!name.starts_with("sim:") || (thorough && in_covering_set(name.substr(4))))
    return {std::begin(kFloatTypes), std::end(kFloatTypes)};
  return {kFloatTypes[turn_++ % std::size(kFloatTypes)]};
}

}  // namespace anywarp::test
