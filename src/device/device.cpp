#include "device/device.h"

namespace anywarp {

void Device::dry_run(const std::function<void()>& work) {
  in_dry_run_ = true;
  try {
    work();
  } catch (...) {
    in_dry_run_ = false;
    throw;
  }
  in_dry_run_ = false;
}

}  // namespace anywarp
