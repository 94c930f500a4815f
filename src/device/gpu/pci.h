// The cards on the bus, which show even when their driver is missing.
#pragma once

#include <vector>

#include "core/system.h"

namespace anywarp {

struct PciCard {
  std::string bus;            // "0000:3b:00.0"
  std::string id;             // "10de:2330"; empty if there is no such card
  std::string kernel_driver;  // empty if none has taken it
};

// `root` stands for "/", so that tests can supply their own /sys.
std::vector<PciCard> pci_cards(const fs::path& root = "/");
PciCard pci_card_at(std::string bus, const fs::path& root = "/");

}  // namespace anywarp
