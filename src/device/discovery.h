// From a device's name to a device.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/device.h"
#include "device/gpu/card.h"

namespace anywarp {

struct AbsentVendor {
  std::string vendor;
  std::string reason;
};

struct Inventory {
  std::vector<Card> cards;
  std::vector<AbsentVendor> absent;
};

// Of one vendor, or of all if `vendor` is empty. No further vendor is asked once there is a card at `last_wanted`.
Inventory take_inventory(const std::string& vendor = {}, size_t last_wanted = SIZE_MAX);

// The cards that "auto" may take, best first: the discrete ones, then those integrated ones that beat a CPU.
std::vector<Card> cards_for_auto(std::vector<Card> cards);

struct OpenedDevice {
  std::unique_ptr<Device> device;
  std::string reason;  // why this one
};

// `name` is "auto", "cpu", "gpu[:N]", "cuda[:N]", "<vendor>[:N]" or "sim:ARCH". Only "auto" ever falls back.
// `threads` of 0 means the default. With `prove_again`, a card's cached verdict is ignored.
OpenedDevice open_device(const std::string& name, int threads = 0, bool prove_again = false);

}  // namespace anywarp
