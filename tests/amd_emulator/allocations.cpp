#include "allocations.h"

#include <string>

#include "fault.h"

namespace amd_emulator {

void Allocations::look_up(u64 address, size_t bytes) {
  if (const auto next = ranges_.upper_bound(address); next != ranges_.begin()) latest_ = std::prev(next)->second;
  if (in_latest(address, bytes)) return;
  throw Fault("an access outside every allocation: " + std::to_string(bytes) + " bytes at offset " +
              std::to_string(static_cast<i64>(address - address_of(latest_.data()))) + " from one of " +
              std::to_string(latest_.size()));
}

}  // namespace amd_emulator
