#include "device/device.h"

namespace anywarp {

void Device::rehearse(const std::function<void()>& work) {
  rehearsing_ = true;
  try {
    work();
  } catch (...) {
    rehearsing_ = false;
    throw;
  }
  rehearsing_ = false;
}

}  // namespace anywarp
