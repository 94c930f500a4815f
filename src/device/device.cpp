#include "device/device.h"

#include <utility>

namespace anywarp {

void Device::dry_run(const std::function<void()>& work) {
  const bool outer = std::exchange(in_dry_run_, true);
  try {
    work();
  } catch (...) {
    in_dry_run_ = outer;
    throw;
  }
  in_dry_run_ = outer;
}

}  // namespace anywarp
