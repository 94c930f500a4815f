#pragma once

#include "support/values.h"
#include "tensor/workspace.h"

namespace anywarp::test {

struct DeviceCase {
  std::string label;
  std::string device;    // empty: the card that ANYWARP_TEST_DEVICE names
  std::string disabled;  // fast paths
};

inline std::ostream& operator<<(std::ostream& out, const DeviceCase& which) { return out << which.label; }

// The CPU, the real card with and without its fast paths, and a covering set of the simulator's profiles; all of them
// with ANYWARP_TEST_ALL_PROFILES or ANYWARP_TEST_FULL.
std::vector<DeviceCase> device_cases();

// The device's name, or nothing if it is a card and none was named.
std::optional<std::string> device_name(const DeviceCase& which);

class OnEachDevice : public testing::TestWithParam<DeviceCase> {
 protected:
  void SetUp() override;

  Device& device() { return *device_; }

  // Runs `work` after a dry run, as the engine does, so it gets just the scratch that it said it needs.
  void run(const std::function<void(Workspace&)>& work);

  // All three types; on a simulator, where each costs a compilation, one in turn.
  // With ANYWARP_TEST_FULL, the covering set of profiles gets all three too.
  std::vector<DType> dtypes();

  // An AMD chip runs the op tests twice, simulated and emulated. In the covering set each takes every second case.
  template <class Case>
  std::vector<Case> own_share(const std::vector<Case>& cases) const {
    const std::optional<size_t> parity = parity_of_share();
    std::vector<Case> own;
    for (size_t i = parity.value_or(0); i < cases.size(); i += parity ? 2 : 1) own.push_back(cases[i]);
    return own;
  }

 private:
  static std::optional<size_t> parity_of_share();

  std::optional<ScopedVariable> disabled_;
  std::unique_ptr<Device> device_;
  size_t turn_ = 0;
};

#define AW_TEST_ON_EACH_DEVICE(Suite)                                                   \
  using Suite = anywarp::test::OnEachDevice;                                            \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(anywarp::test::device_cases()), \
                           [](const auto& which) { return which.param.label; })

}  // namespace anywarp::test
